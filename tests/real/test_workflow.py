"""The whole workflow, with Claude Code as the author and Codex as its critic."""

from tests.real.model import Model, Run, Say
from tests.support.loop import replies
from tests.support.workflow_agent import STEPS, in_spec, phase_of


def script(conversation):
    assignment = next(prompt for prompt in reversed(conversation.prompts) if "## " in prompt)
    phase = phase_of(assignment)
    if phase == "critic":
        return conversation.play(Run("touch scribble"), Say("<findings>\n- greeting.txt: curt\n</findings>"))
    command, message = STEPS[phase]
    if phase == "design" and "design.md is missing" not in conversation.text:
        return Say("I am done, really.")
    if phase == "implementation" and "lacks-42" not in assignment:
        command = command.replace("hello", "hi")
    return conversation.play(Run(in_spec(command)), Say(message))


def test_a_bare_ticket_goes_from_start_to_complete(loop, hub, repo, issue):
    check = "grep hello greeting.txt || { echo lacks-$((6*7)); exit 1; }"
    repo.commit(
        "main", {".the-loop/harness-config.yaml": f'checks: ["{check}"]\nreviews: {{critics: [codex]}}\n'}
    )
    issue.label("bug")
    labels = []

    def watch_labels(request, stage):
        ours = [label for label in issue.labels if label.startswith("loop:")]
        if stage == "after" and "git-upload-pack" in str(request.query) and ours not in labels[-1:]:
            labels.append(ours)

    hub.on_request = watch_labels
    with Model(script) as model:
        agent = model.agent("claude") | {"others": {"codex": model.agent("codex")}}
        loop.configure(agent=agent, sandbox={"enabled": True})
        loop.env |= model.login("claude", loop.home) | model.login("codex", loop.home)
        for body in (
            "the-loop start",
            "the-loop execute",
            "Please revise the design.",
            *["the-loop execute"] * 2,
        ):
            issue.comment(body)
            loop.poll()

    assert sorted(issue.labels) == ["bug", "loop:complete", "the-loop: auto-execute"]
    assert [label.removeprefix("loop:") for (label,) in labels[1:]] == [
        *("phase-selection", "requirements-definition", "design", "test-planning", "design-approval"),
        *("test-planning", "design-approval", "tasks-breakdown", "implementation", "verification"),
        *("self-review", "critic-review", "security-review", "needs-review"),
    ]
    (pull,) = repo.pulls
    assert repo.git("show", f"{pull.branch}:greeting.txt").split() == ["hello", "polite"]
    assert repo.git("ls-tree", pull.branch, "scribble") == "" and "round 1 by codex" in replies(pull)[0]
    failures = [fact for fact in loop.record(issue)["graph"]["facts"] if fact["kind"] == "failed"]
    assert [fact["node"] for fact in failures] == ["implementation"]  # the Stop hook saved the design's gate
    assert "gate of design would fail" in model.requests[-1].text
    assert "stands at the phase requirements-definition" in model.requests[0].text
