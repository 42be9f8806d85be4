# `the-loop start`. In an assignment, $spec is the item's spec folder and $tdd the repository's rule on tests.
name: full
nodes:
  phase-selection:
    actor: human
    entry: [checklist]
    edges: {passed: requirements-definition}

  requirements-definition:
    actor: agent
    summary: write down what is wanted
    optional: true
    assignment: >-
      Work out what is wanted from the ticket, the thread and the code. For a bug, reproduce it and write
      $spec/bugfix.md; otherwise write $spec/requirements.md. Make each acceptance criterion one that a test
      could check, and say what is out of scope. Write no code yet.
    artifacts:
      requirements.md: [Problem, Acceptance criteria]
      bugfix.md: [Reproduction, Cause, Acceptance criteria]
    exit: [artifacts]
    edges: {passed: design}

  design:
    actor: agent
    summary: decide how to build it
    optional: true
    assignment: >-
      Write $spec/design.md: the smallest change that meets the requirements, the files that it touches, what
      else you weighed, and what could go wrong. A maintainer should be able to judge it in five minutes.
      Write no code yet.
    artifacts:
      design.md: [Approach, Alternatives, Risks]
    exit: [artifacts]
    edges: {passed: test-planning}

  test-planning:
    actor: agent
    summary: plan the tests
    optional: true
    assignment: >-
      Write $spec/testing-plan.md, or bring it into line with the design: a test for each acceptance
      criterion, the awkward cases, and the commands that run them. Write no code yet.
    artifacts:
      testing-plan.md: [Test cases, How to run]
    exit: [artifacts]
    edges: {passed: design-approval}

  design-approval:
    actor: human
    summary: you approve the plan before any code is written
    optional: true
    approves: [requirements-definition, design, test-planning]
    assignment: >-
      The plan in $spec waits for approval. Answer the feedback, and revise the documents where it asks for a
      change. Write no code yet.
    exit: [artifacts]
    edges: {passed: tasks-breakdown, changed: test-planning}

  tasks-breakdown:
    actor: agent
    summary: split the work into tasks
    optional: true
    assignment: >-
      Write $spec/tasks.md: the work as a checklist (`- [ ] task`) of small steps, in order, each of which
      leaves the tests passing. Write no code yet.
    artifacts:
      tasks.md: [Tasks]
    exit: [artifacts]
    edges: {passed: implementation}

  implementation:
    actor: agent
    summary: make the change
    assignment: >-
      Make the change, following whatever plan $spec holds. $tdd Commit in small steps. If there is a
      $spec/tasks.md, tick each task as you finish it. Changing an approved document sends it back for approval.
    exit: [changes, tasks-ticked, checks]
    edges: {passed: verification}

  verification:
    actor: agent
    summary: try it out
    optional: true
    assignment: >-
      Use the change as its users would, and carry out the testing plan if there is one. Fix what fails. In
      $spec/verification.md, record each command that you ran with what you saw, and what you could not try.
    artifacts:
      verification.md: [Results]
    exit: [artifacts, checks]
    edges: {passed: self-review}

  self-review:
    actor: agent
    summary: the agent reviews its own work
    optional: true
    assignment: >-
      Read `git diff forge/base...HEAD` as a stranger would. Look for wrong results, missed cases, missing
      tests and needless code. Fix what you find.
    exit: [findings, checks]
    edges: {passed: critic-review}

  critic-review:
    actor: agent
    summary: a second agent reviews it
    optional: true
    assignment: >-
      Another agent has reviewed your change. Weigh each of its findings: fix it, or say why it is wrong.
    entry: [critics]
    exit: [checks]
    edges: {passed: security-review}

  security-review:
    actor: agent
    summary: check it for security, and rate its risk
    optional: true
    assignment: |-
      Review `git diff forge/base...HEAD` against this checklist, fix what fails, and write
      $spec/security-review.md with a sentence on each point.

      - Input: whatever crosses a trust boundary is validated, and bounded in size.
      - Injection: no outside text is run as a command, query, path, template or markup.
      - Access: each new action checks who is asking, and fails closed.
      - Secrets: none is in code, logs, errors or URLs.
      - Data: nothing personal is exposed, and nothing can be lost.
      - Dependencies: each new one is needed, kept up and pinned as the repository pins.

      Under the heading "Risk tier", begin with one digit: 1 docs or tests alone, 2 a contained change,
      3 shared behaviour or a new dependency, 4 authentication, secrets, payments or migrations, 5 harm that
      could not be undone.
    artifacts:
      security-review.md: [Checklist, Risk tier]
    exit: [artifacts, checks, risk-tier]
    edges: {passed: needs-review}

  needs-review:
    actor: human
    summary: you review the pull request
    assignment: The change waits for review. Answer the feedback, and make the changes that it asks for.
    entry: [briefing]
    exit: [checks]
    edges: {passed: complete}

  complete:
    actor: nobody
