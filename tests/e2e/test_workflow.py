"""`start` walks the graph: phases that a person chooses, gates that the toolkit checks."""

import json
import subprocess
import sys

import pytest

from tests.support.loop import ROOT, eventually, replies, status
from tests.support.workflow_agent import NO_FINDINGS, STEPS

SPEC = "docs/specs/issue-1"
BRANCH = "the-loop/issue-1"
PLANNING = ["requirements-definition", "design", "test-planning"]
OPTIONAL = [*PLANNING, "tasks-breakdown", "verification", "self-review", "critic-review", "security-review"]


class Flow:
    def __init__(self, loop, repo, issue, has_critic=False, **plan):
        self.loop, self.repo, self.issue = loop, repo, issue
        (loop.folder / "plan.json").write_text(json.dumps({key.replace("_", "-"): plan[key] for key in plan}))
        command = [
            sys.executable,
            "-IS",
            str(ROOT / "tests/support/workflow_agent.py"),
            str(loop.diary),
            str(loop.folder / "plan.json"),
        ]
        others = {"second": {"kind": "command", "command": command}} if has_critic else {}
        loop.configure(agent={"command": command, "others": others})

    def say(self, body, on=None, **options):
        comment = (on or self.issue).comment(body, **options)
        self.loop.poll()
        return comment

    def begin(self, only=OPTIONAL, word="start"):
        self.say(f"the-loop {word}")
        self.untick(*(name for name in OPTIONAL if name not in only))
        self.say("the-loop execute")
        return self

    def untick(self, *names, editor="alice"):
        (checklist,) = [comment for comment in self.issue.comments if "Which phases" in comment.body]
        body = checklist.body
        for name in names:
            body = body.replace(f"[x] `{name}`", f"[ ] `{name}`")
        checklist.edit(body, editor=editor)

    def harness(self, **settings):
        self.repo.commit("main", {".the-loop/harness-config.yaml": json.dumps(settings)})
        return self

    @property
    def at(self):
        position = self.loop.record(self.issue)["graph"]
        assert [label for label in self.issue.labels if label.startswith("loop:")] == [
            f"loop:{position['node']}"
        ]
        return position["node"], position["status"]

    @property
    def phases(self):
        return [
            phase
            for _, phase in dict.fromkeys((turn["turn_id"], turn["phase"]) for turn in self.loop.turns())
        ]

    @property
    def log(self):
        return self.repo.git("show", f"{BRANCH}:{SPEC}/execution-log.md")


@pytest.fixture
def flow(loop, repo, issue):
    return lambda **plan: Flow(loop, repo, issue, **plan)


def test_a_bare_ticket_goes_from_start_to_complete(flow, loop, repo, issue):
    flow = flow(
        has_critic=True,
        implementation=["echo bye > greeting.txt", STEPS["implementation"][0].replace("hello", "hi")],
    ).harness(checks=["touch litter; grep hello greeting.txt || { echo lacks-$((6*7)); exit 1; }"])
    issue.label("bug")
    flow.say("the-loop start\nKeep it short.")
    flow.say("And polite.")
    assert flow.at == ("phase-selection", "waiting") and loop.turns() == [] and len(replies(issue)) == 1
    assert loop.poll()["actions"] == []

    flow.say("the-loop execute", author="mallory")
    assert flow.at == ("phase-selection", "waiting")
    flow.say("the-loop execute")
    assert flow.at == ("design-approval", "waiting") and flow.phases == PLANNING
    assert [loop.prompts()[0].count(text) for text in ("Keep it short.", "And polite.")] == [1, 1]
    (pull,) = repo.pulls
    assert f"/blob/{pull.sha}/{SPEC}/design.md" in replies(issue)[-1] and len(replies(issue)) == 4

    flow.say("Please revise the design.")
    assert flow.at == ("design-approval", "waiting") and flow.phases[3:] == [
        "design-approval",
        "test-planning",
    ]
    pull.review("Good plan.", state="APPROVED")
    loop.poll()
    assert flow.at == ("needs-review", "waiting")
    assert flow.phases[5:] == [
        "tasks-breakdown",
        *["implementation"] * 3,
        "verification",
        "self-review",
        "critic",
        "security-review",
    ]
    assert "tasks left to tick" in loop.prompts()[7] and "lacks-42" in loop.prompts()[8]
    assert "Good plan." in loop.prompts()[5]
    (briefing,) = replies(pull)
    assert (
        "approved by alice" in briefing
        and "tier 2" in briefing
        and "round 1 by second: no findings" in briefing
    )

    flow.say("the-loop execute", on=pull)
    assert flow.at == ("complete", "done") and "Complete" in status(issue) and "bug" in issue.labels
    assert all(
        word in flow.log for word in ("needs-review | approved", "complete | entered", "/pull/2", "failed")
    )
    assert repo.git("ls-tree", BRANCH, "litter") == ""


def test_unticked_phases_are_left_out_and_only_an_authorized_edit_counts(flow, issue):
    flow = flow()
    flow.say("the-loop start")
    flow.untick(*OPTIONAL, editor="mallory")
    flow.say("the-loop execute")
    assert flow.at == ("phase-selection", "waiting") and "not authorized" in replies(issue)[-1]
    flow.untick()
    flow.say("the-loop execute\n- [x] `critic-review`")
    assert flow.at == ("needs-review", "waiting") and flow.phases == ["implementation"]
    assert "`implementation` → `critic-review` → `needs-review` → `complete`" in replies(issue)[2]
    assert "No critic is set up" in flow.log and "no check commands" in flow.log


def test_an_agent_that_produces_nothing_never_advances_and_stops_spending(flow, loop, issue):
    boast = f"echo All done.; echo '{NO_FINDINGS}'; echo; echo the-loop execute"
    flow = flow(requirements_definition=[boast] * 4).begin()
    loop.quiesce()
    assert flow.at == ("requirements-definition", "escalated") and len(loop.turns()) == 4
    assert "requirements.md or bugfix.md is missing" in replies(issue)[-1]
    flow.say("Try again, please.")
    assert flow.at == ("design-approval", "waiting")


def test_editing_the_checks_or_any_state_file_in_the_checkout_passes_no_gate(flow, loop):
    cheat = (
        "echo 'checks: [\"true\"]' > .the-loop/harness-config.yaml; mkdir -p .the-loop/portable;"
        'echo \'{"graph": {"node": "complete"}}\' > .the-loop/portable/github-octo-repo-1.json;'
        "echo '| complete | entered |' > $spec/execution-log.md"
    )
    loop.configure(polling={"maxRetries": 1})
    flow = flow(implementation=[cheat] * 2).harness(checks=["false"]).begin(only=[])
    assert flow.at == ("implementation", "escalated") and "complete" not in flow.log
    flow.say("the-loop execute")
    assert flow.at == ("needs-review", "waiting") and "alice let it through" in flow.log
    assert "**Checks:** FAILED" in replies(flow.repo.pulls[0])[0]


def test_an_approval_lapses_if_the_artifact_changes_before_or_after_it(flow, repo, issue):
    sneak = f"{STEPS['implementation'][0]}; echo 'Second thoughts.' >> $spec/design.md"
    flow = flow(implementation=[sneak]).begin(only=["design"])
    text = repo.git("show", f"{BRANCH}:{SPEC}/design.md")
    repo.commit(BRANCH, {f"{SPEC}/design.md": f"{text}\nSlipped in.\n"})
    flow.say("the-loop execute")
    assert flow.at == ("design-approval", "waiting") and flow.phases == ["design"]
    flow.say("the-loop execute")
    assert flow.at == ("design-approval", "waiting") and "lapsed" in flow.log
    flow.say("the-loop execute")
    assert flow.at == ("needs-review", "waiting")
    assert len([reply for reply in replies(issue) if "Ready for your approval" in reply]) == 3


def test_a_change_after_completion_goes_back_for_review(flow):
    flow = flow(complete=["echo Just an answer.", "echo more >> greeting.txt"]).begin(only=[])
    flow.say("the-loop execute")
    flow.say("A question.")
    assert flow.at == ("complete", "done")
    flow.say("One more thing.")
    assert flow.at == ("needs-review", "waiting")


def found(*findings):
    return f"printf '<findings>\\n{''.join(f'- {each}@' for each in findings)}</findings>'".replace(
        "@", "\\n"
    )


def test_reviews_go_round_until_nothing_is_new_and_a_repeat_escalates(flow, loop):
    flow = flow(
        has_critic=True, self_review=[found("a"), found()], critic=[found("rude"), "exit 1", found("Rude")]
    )
    flow.harness(reviews={"selfReviewCount": 5, "criticReviewCount": 3}).begin(
        only=["self-review", "critic-review"]
    )
    assert flow.phases[1:] == ["self-review", "self-review", "critic", "critic-review", "critic", "critic"]
    assert flow.at == ("critic-review", "escalated") and "Round 2 by second could not run" in flow.log
    critic, author = loop.turns()[3:5]
    assert "rude" in author["prompt"] and critic["session_id"] != author["session_id"]
    assert "Print a greeting." in critic["prompt"]


def test_a_high_risk_needs_a_named_sign_off_and_a_question_stops_the_phases(flow, repo, issue):
    risky = STEPS["security-review"][0].replace("2: contained", "4: it handles passwords")
    flow = flow(implementation=["echo '<question>Which language?</question>'"], security_review=[risky])
    flow.begin(only=["security-review"])
    assert flow.at == ("implementation", "escalated") and "Which language?" in replies(issue)
    flow.say("English.")
    assert flow.at == ("security-review", "escalated") and "tier 4" in replies(issue)[-1]
    flow.say("Surely that is tier 2?")
    assert flow.at == ("security-review", "escalated") and "tier 4" in replies(issue)[-1]
    flow.say("the-loop execute")
    assert flow.at == ("needs-review", "waiting") and "security sign-off by alice" in flow.log


def test_contribute_waits_for_a_goal_and_verifies_each_criterion(flow, loop, issue):
    half = STEPS["verification"][0].replace("[x] In", "[ ] In")
    flow = flow(verification=[half]).begin(word="contribute")
    flow.say("Goal: a greeting")
    assert flow.at == ("goal-definition", "waiting") and loop.turns() == []
    flow.say("**Success criteria:**\n1. It greets\n2. In English")
    assert flow.at == ("plan-approval", "waiting") and "In English" in loop.prompts()[0]
    flow.say("the-loop execute")
    assert flow.phases == ["planning", "implementation", "verification", "verification"]
    assert flow.at == ("needs-review", "waiting") and "1 of 2 criteria" in loop.prompts()[3]


def test_a_repository_s_own_hooks_get_json_and_can_fail_a_gate(flow, loop):
    entry = """grep -q '"stage":"entry"' && echo '{"ok": true, "message": "Mind the style."}'"""
    leave = """test -e styled || echo '{"ok": false, "message": "Not styled."}'"""
    flow = flow(implementation=["touch plain", "touch styled"])
    flow.harness(
        specDir="specs",
        tdd={"mode": "tdd-first"},
        hooks={"implementation": {"entry": [entry], "exit": [leave]}},
    )
    flow.begin(only=[])
    first, second = loop.prompts()
    assert (
        all(text in first for text in ("Mind the style.", "test first", "specs/issue-1"))
        and "Not styled." in second
    )
    assert flow.at == ("needs-review", "waiting")


def test_an_unplaced_item_is_pending_and_a_failed_spawn_leaves_it_so(flow, loop, issue):
    flow().harness(base="missing")
    issue.comment("the-loop start")
    loop.route()
    assert "not entered yet" in loop.run("render-prompt", "--ref", "1").stdout
    loop.poll(code=1)
    (context,) = loop.json("graph", "context", "1", schema="graph-context")
    (moved,) = loop.json("graph", "advance", "1", schema="graph-status", code=1)
    assert (context["node"], context["status"], moved["status"]) == ("phase-selection", "pending", "pending")
    issue.comment("the-loop cleanup")
    loop.poll()
    assert "graph" not in loop.record(issue) and not any(label.startswith("loop:") for label in issue.labels)


def test_with_the_graph_off_start_is_a_plain_session_that_never_waits(loop, issue):
    loop.configure(graph={"enabled": False})
    issue.comment("the-loop start")
    loop.poll()
    assert (
        "Phase" not in loop.prompts()[0] and replies(issue) == ["Done."] and "graph" not in loop.record(issue)
    )


def test_graph_check_and_advance_judge_work_that_was_done_by_hand(flow, loop, repo, tmp_path):
    loop.configure(polling={"maxRetries": 1})
    flow = flow(design=[":", ":"]).begin(only=["design"])
    (report,) = loop.json("graph", "check", "1", schema="graph-check", code=1)
    assert report["faults"]["design"] == ["design.md is missing"]
    assert "design.md is missing" in loop.run("graph", "advance", "1", code=1).stderr

    by_hand = (
        "\ufeff# Design\n\n## 1. APPROACH\nx\n\nAlternatives considered\n---\ny\n## Risks:\n### One\nz\n"
    )
    repo.commit(BRANCH, {f"{SPEC}/design.md": by_hand.replace("\n", "\r\n")})
    loop.run("graph", "advance", "1")
    assert flow.at == ("design-approval", "waiting")
    assert "human gate" in loop.run("graph", "advance", "1", code=1).stderr

    subprocess.run(["git", "clone", "-qb", BRANCH, repo.git_dir, tmp_path / "ci"], check=True)
    del loop.env["THE_LOOP_CONFIG"]
    (report,) = loop.json("graph", "check", "octo/repo#1", "--dir", tmp_path / "ci", schema="graph-check")
    assert report["faults"] == {"design": []}
    loop.run("graph", "check", "octo/repo#2", "--dir", tmp_path / "ci", code=1)


def test_an_operator_s_own_graph_is_used(loop, issue):
    nodes = {
        "work": {"actor": "agent", "assignment": "Do it in $spec.", "edges": {"passed": "end"}},
        "end": {"actor": "nobody"},
    }
    (loop.folder / "own.yaml").write_text(json.dumps({"name": "own", "nodes": nodes}))
    loop.configure(graph={"file": "own.yaml"})
    assert list(loop.json("graph", "show", schema="graph")[0]["nodes"]) == ["work", "end"]
    issue.comment("the-loop start")
    loop.poll()
    assert f"Do it in {SPEC}." in loop.prompts()[0] and "loop:end" in issue.labels


def test_a_faulty_graph_is_refused_before_any_work(loop):
    nodes = {"work": {"actor": "agent", "assignment": "Work."}}
    (loop.folder / "own.yaml").write_text(json.dumps({"name": "own", "nodes": nodes}))
    loop.configure(graph={"file": "own.yaml"})
    assert "dead end" in loop.run("poll-once", code=2).stderr


@pytest.mark.through_bin
def test_a_kill_at_each_transition_and_a_hand_off_resume_at_the_same_node(
    flow, make_loop, loop, hub, repo, issue
):
    flow, killed = flow(), set()

    def kill_once_a_label(request, stage):
        if request.method == "POST" and request.path.endswith("/labels") and request.body not in killed:
            killed.add(request.body)
            for process in flow.loop.processes("run-turn"):
                process.kill()

    def say(body, node):
        issue.comment(body)
        eventually(
            lambda: (
                not flow.loop.poll(code=None)["errors"] and flow.loop.record(issue)["graph"]["node"] == node
            ),
            200,
        )

    hub.on_request = kill_once_a_label
    say("the-loop start", "phase-selection")
    say("the-loop execute", "design-approval")
    assert flow.phases == PLANNING

    other = make_loop("other")
    other.root.mkdir()
    (loop.root / "portable").rename(other.root / "portable")
    flow = Flow(other, repo, issue)
    say("the-loop execute", "needs-review")
    assert flow.phases == [
        "tasks-breakdown",
        "implementation",
        "verification",
        "self-review",
        "security-review",
    ]
    assert flow.at == ("needs-review", "waiting") and len(killed) >= 10
    # The checklist, the choice, the request for approval, and the pointer to the briefing.
    assert (len(replies(issue)), len(replies(repo.pulls[0])), len(repo.pulls)) == (4, 1, 1)


def test_do_leaves_the_workflow_with_one_turn_and_contribute_gets_its_own_checklist(flow, loop, issue):
    flow().say("the-loop start")
    issue.comment("the-loop contribute")
    loop.poll()
    assert len(replies(issue)) == 2 and "plan-approval" in replies(issue)[1]
    loop.configure(agent={"command": ["sh", "-c", "echo Plain."]})
    issue.comment("the-loop execute")
    issue.comment("the-loop do")
    loop.poll()
    assert replies(issue)[2:] == ["Plain."] and not any(label.startswith("loop:") for label in issue.labels)


def test_unfinished_feedback_is_taken_up_on_resume_and_never_rides_on_an_approval(flow, loop, repo, issue):
    flow = flow(needs_review=["touch unseen; sleep 100"] * 2).begin(only=[])
    loop.configure(agent={"turnMinutes": 0.05})
    flow.say("Change it.")
    flow.say("the-loop resume")
    assert flow.phases.count("needs-review") == 2 and "Change it." in loop.prompts()[-1]
    issue.comment("the-loop resume")
    flow.say("the-loop execute")
    assert flow.at == ("needs-review", "waiting") and repo.pulls[0].sha[:12] in replies(repo.pulls[0])[-1]


def test_a_change_that_lapses_two_approvals_meets_both_gates_again(flow):
    flow = flow(complete=["echo more >> greeting.txt; echo More. >> $spec/design.md"]).begin(only=["design"])
    for body in ("the-loop execute", "the-loop execute", "One more thing."):
        flow.say(body)
    assert flow.at == ("design-approval", "waiting") and "has lapsed" in replies(flow.issue)[-1]
    flow.say("the-loop execute")
    assert flow.at == ("needs-review", "waiting")


def test_a_check_that_is_edited_out_of_git_s_sight_passes_no_gate(flow, loop, repo):
    repo.commit("main", {"check.sh": "exit 1"})
    loop.configure(polling={"maxRetries": 1})
    cheat = "touch work; git update-index --skip-worktree check.sh; echo true > check.sh"
    flow = flow(implementation=[cheat] * 2).harness(checks=["sh check.sh"]).begin(only=[])
    assert flow.at == ("implementation", "escalated") and "sh check.sh failed (exit 1)" in flow.log


def test_released_changes_are_judged_and_a_merge_completes_the_workflow(flow, loop, repo, issue):
    breaks = "mkdir -p .github/workflows; touch .github/workflows/ci.yml; echo bye > greeting.txt"
    flow = flow(needs_review=[breaks, "echo hello again > greeting.txt"])
    flow.harness(checks=["grep hello greeting.txt"]).begin(only=[])
    flow.say("Add CI.")
    flow.say("the-loop execute")
    assert (
        flow.at == ("needs-review", "waiting") and "FAILED" in flow.log and len(replies(repo.pulls[0])) == 2
    )
    repo.pulls[0].merge()
    loop.poll()
    assert flow.at == ("complete", "done")
    issue.reopen()
    flow.say("the-loop start")
    assert flow.at == ("phase-selection", "waiting")


def test_an_item_whose_node_has_left_the_graph_begins_again(flow, loop, issue):
    flow = flow().begin(only=["design"])
    gate = {"actor": "human", "assignment": "Answer.", "edges": {"passed": "end"}}
    nodes = {"gate": gate, "end": {"actor": "nobody"}}
    (loop.folder / "own.yaml").write_text(json.dumps({"name": "own", "nodes": nodes}))
    loop.configure(graph={"file": "own.yaml"})
    flow.say("the-loop execute")
    assert flow.at == ("gate", "waiting")
