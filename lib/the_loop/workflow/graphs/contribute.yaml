# `the-loop contribute`: join existing work, under a stated goal and success criteria.
name: contribute
nodes:
  phase-selection:
    actor: human
    entry: [checklist]
    edges: {passed: goal-definition}

  goal-definition:
    actor: human
    summary: you state the goal and the success criteria
    entry: [goal]
    edges: {passed: planning}

  planning:
    actor: agent
    summary: plan the contribution in one file
    assignment: >-
      You are joining work that others have begun, so read what is there first and stay within the stated
      goal. Write $spec/contribution.md: the goal and the success criteria as stated, your approach, and your
      tasks as a checklist (`- [ ] task`). Write no code yet.
    artifacts:
      contribution.md: [Goal, Success criteria, Approach, Tasks]
    exit: [artifacts]
    edges: {passed: plan-approval}

  plan-approval:
    actor: human
    summary: you approve the plan before any code is written
    optional: true
    approves: [planning]
    assignment: >-
      $spec/contribution.md waits for approval. Answer the feedback, and revise it where that asks for a
      change. Write no code yet.
    exit: [artifacts]
    edges: {passed: implementation}

  implementation:
    actor: agent
    summary: make the change
    assignment: >-
      Carry out $spec/contribution.md, ticking each task as you finish it. $tdd Any other change to that file
      sends it back for approval.
    exit: [changes, tasks-ticked, checks]
    edges: {passed: verification}

  verification:
    actor: agent
    summary: verify each criterion
    assignment: >-
      Verify each success criterion by running something. In $spec/verification.md, under "Results", give each
      a line in the stated order: `- [x] the criterion: what you ran and saw`. Tick only what holds.
    artifacts:
      verification.md: [Results]
    exit: [artifacts, criteria-verified, checks]
    edges: {passed: needs-review}

  needs-review:
    actor: human
    summary: you review the result
    assignment: The change waits for review. Answer the feedback, and make the changes that it asks for.
    entry: [briefing]
    exit: [checks]
    edges: {passed: complete}

  complete:
    actor: nobody
