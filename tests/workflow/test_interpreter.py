"""From a position in a shipped workflow and what happened there, to the next position."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace
from the_loop.config.repo_config import Reviews
from the_loop.model.workflow_position import ApprovalRequest, Position
from the_loop.workflow.gates import Problem
from the_loop.workflow.interpreter import Interpreter, InterpreterSettings

from tests.support.graphs import CONTRIBUTE, FULL

NOW = datetime(2026, 1, 1, tzinfo=UTC)
ASKED = ApprovalRequest(NOW, "key", "c" * 40, "digest")
OPTIONAL = [name for name, node in FULL.nodes.items() if node.optional]


def at(node, graph=FULL, skipped=(), **setting):
    """Just entered. A human gate has asked its question."""
    run = Interpreter(
        graph, Position(graph.name, node, "working", skipped), InterpreterSettings(NOW, **setting)
    )
    run.enter(node)
    return asked(run)


def asked(run):
    if run.position.needs_person:
        run.position = replace(run.position, request=ASKED)
    return run


def place(run):
    return run.position.node, run.position.status


def logged(run, kind):
    return [entry.text for entry in run.position.log if entry.kind == kind]


def passes(run, findings=(), tier=None, changed=False):
    run.succeed(findings, tier, changed=changed)
    return asked(run)


def all_but(*names):
    return [name for name in OPTIONAL if name not in names]


@pytest.mark.parametrize(
    ("unticked", "nodes"),
    [
        ([], list(FULL.nodes)[1:]),
        (OPTIONAL, ["implementation", "needs-review", "complete"]),
        (list(FULL.nodes), ["implementation", "needs-review", "complete"]),
        (all_but("design-approval"), ["implementation", "needs-review", "complete"]),
        (all_but("design"), ["design", "implementation", "needs-review", "complete"]),
        (
            all_but("design", "design-approval"),
            ["design", "design-approval", "implementation", "needs-review", "complete"],
        ),
    ],
)
def test_only_optional_phases_are_left_out_and_with_them_a_gate_that_has_nothing_to_show(unticked, nodes):
    run = at("phase-selection", critics=("other",))
    run.choose(unticked, "alice")
    seen = [run.position.node]
    for _ in nodes[1:]:
        if asked(run).position.needs_person:
            run.approve("alice", "files")
        elif run.position.critic:
            run.take_critic_review([], "")
        else:
            passes(run)
        seen.append(run.position.node)
    assert (seen, run.position.status) == (nodes, "done")
    assert len(logged(run, "deviation")) == bool(unticked)


@pytest.mark.parametrize(
    ("node", "status", "asks", "ends_at"),
    [
        ("phase-selection", "waiting", True, None),
        ("design", "working", False, None),
        ("design-approval", "waiting", True, None),
        ("needs-review", "waiting", True, "complete"),
        ("complete", "done", False, None),
    ],
)
def test_a_node_s_actor_decides_what_is_due_there(node, status, asks, ends_at):
    run = at(node)
    assert (place(run), run.asks, run.position.ends_at, run.entered) == ((node, status), asks, ends_at, True)


@pytest.mark.parametrize(
    ("retries", "failures", "status"),
    [(3, 3, "working"), (3, 4, "escalated"), (3, 5, "working"), (0, 1, "escalated"), (1, 2, "escalated")],
)
def test_a_gate_that_keeps_failing_goes_to_a_person_whose_feedback_buys_new_attempts(
    retries, failures, status
):
    run = at("design", retries=retries)
    for _ in range(failures):
        run.fail(Problem("design.md is missing", "long output"))
    assert (place(run), run.asks) == (("design", status), status == "escalated")
    assert logged(run, "failed") == ["design.md is missing"] * failures


def test_each_node_has_its_own_attempts():
    run = at("design", retries=1)
    run.fail(Problem("one"))
    passes(run).fail(Problem("two"))
    assert place(run) == ("test-planning", "working")


def test_an_approval_is_of_what_was_shown_and_names_who_gave_it():
    run = at("design-approval")
    run.approve("alice", "files")
    assert place(run) == ("tasks-breakdown", "working") and run.position.request is None
    assert run.position.approvals == {"design-approval": "digest"}
    assert logged(run, "approved") == [f"approved by alice at {'c' * 12}"]


@pytest.mark.parametrize(
    ("node", "following"),
    [("implementation", ("verification", "working")), ("needs-review", ("needs-review", "waiting"))],
)
def test_letting_a_failed_gate_through_is_a_deviation_and_no_approval(node, following):
    run = at(node, retries=0)
    run.fail(Problem("the checks failed"))
    run.approve("alice", "files")
    assert (place(run), run.position.approvals, run.position.checked) == (following, {}, "files")
    assert "alice let it through" in logged(run, "deviation")[0] and not logged(run, "approved")


def test_an_approval_of_work_that_has_changed_does_not_count():
    run = at("design-approval")
    run.asks = False
    run.ask_again()
    assert (place(run), run.asks, run.position.approvals) == (("design-approval", "waiting"), True, {})


@pytest.mark.parametrize(
    ("gate", "changed", "following", "deviations"),
    [
        ("design-approval", True, ("test-planning", "working"), 0),
        ("needs-review", False, ("needs-review", "waiting"), 0),
        ("needs-review", True, ("needs-review", "waiting"), 1),
    ],
)
def test_feedback_never_passes_a_human_gate(gate, changed, following, deviations):
    run = passes(at(gate), changed=changed)
    assert (place(run), len(logged(run, "deviation")), run.position.approvals) == (following, deviations, {})


@pytest.mark.parametrize(
    ("node", "lapsed", "kept", "following"),
    [
        ("verification", ["design-approval"], ["needs-review"], "verification"),
        ("complete", ["needs-review"], ["design-approval"], "complete"),
        ("complete", ["design-approval", "needs-review"], [], "tasks-breakdown"),
    ],
)
def test_after_one_lapsed_approval_the_work_goes_on_and_after_several_it_is_done_again(
    node, lapsed, kept, following
):
    run = at(node)
    run.position = replace(run.position, approvals={"design-approval": "old", "needs-review": "old"})
    run.lapse_changed(lambda gate: "new" if gate in lapsed else "old")
    assert (run.position.node, list(run.position.approvals)) == (lapsed[0], kept)
    assert place(passes(run)) == (lapsed[0], "waiting")
    run.approve("alice", "files")
    assert (run.position.node, run.position.back_to) == (following, None)


ON = ("security-review", "working")


@pytest.mark.parametrize(
    ("reviews", "rounds", "following"),
    [
        ({}, [[]], ON),
        ({}, [["a"]], ("self-review", "working")),
        ({}, [["a"], ["b"]], ON),
        ({}, [["Too  slow"], ["b", "too slow"]], ("self-review", "escalated")),
        ({"self_review_count": 0}, [], ON),
        ({"self_review_count": 5}, [["a"], ["b"], []], ON),
        ({"self_review_count": 5}, [["a"], ["b"], ["a"]], ("self-review", "escalated")),
        ({"self_review_count": 5, "escalate_on_repeat_finding": False}, [["a"], ["a"]], ON),
        ({"stop_on_no_new_findings": False}, [[]], ("self-review", "working")),
        ({"stop_on_no_new_findings": False}, [[], []], ON),
    ],
)
def test_self_review_goes_round_until_nothing_is_new_and_a_repeat_escalates(reviews, rounds, following):
    run = at("self-review", skipped=("critic-review",), reviews=Reviews(**reviews))
    for findings in rounds:
        assert place(run) == ("self-review", "working")
        passes(run, findings)
    assert place(run) == following and len(logged(run, "review")) == len(rounds)


@pytest.mark.parametrize(
    ("rounds", "turns", "following"),
    [
        ([[]], ["one"], ON),
        ([["a"], []], ["one", "author", "two"], ON),
        ([["a"], ["b"], ["c"]], ["one", "author", "two", "author", "one", "author"], ON),
        ([None, []], ["one", "two"], ON),
        ([None, None, None], ["one", "two", "one"], ON),
        ([["a"], ["A"]], ["one", "author", "two"], ("critic-review", "escalated")),
    ],
)
def test_critics_take_turns_and_the_author_answers_each_finding(rounds, turns, following):
    """None is a critic that could not run."""
    run = at("critic-review", critics=("one", "two"), reviews=Reviews(critic_review_count=3))
    reviews, taken = iter(rounds), []
    for _ in turns:
        taken.append(run.position.critic or "author")
        run.take_critic_review(next(reviews), "it crashed") if run.position.critic else passes(run)
    assert (taken, place(run), run.position.critic) == (turns, following, None)
    assert len(logged(run, "deviation")) == rounds.count(None)


@pytest.mark.parametrize(
    ("setting", "why"),
    [({}, "No critic"), ({"critics": ("one",), "reviews": Reviews(critic_review_count=0)}, "no round")],
)
def test_a_review_that_cannot_run_is_passed_over_and_the_log_says_why(setting, why):
    run = at("critic-review", **setting)
    assert place(run) == ON and why in logged(run, "deviation")[0]


@pytest.mark.parametrize(
    ("threshold", "ratings", "unsigned"),
    [(4, [3], None), (4, [4], 4), (2, [2], 2), (4, [5, 1], 5), (4, [5, 4], 5), (4, [4, 5], 5)],
)
def test_a_high_risk_needs_a_sign_off_which_no_later_rating_avoids(threshold, ratings, unsigned):
    run = at("security-review", reviews=Reviews(human_sign_off_min_tier=threshold))
    for tier in ratings:
        passes(run, tier=tier)
    assert (run.position.unsigned_tier, run.position.signing_off) == (unsigned, bool(unsigned))
    if unsigned:
        run.approve("alice", "files")
        assert "security sign-off by alice" in logged(run, "approved")[0]
    assert (place(run), run.position.unsigned_tier) == (("needs-review", "waiting"), None)


def test_letting_a_failed_gate_through_is_no_sign_off():
    run = passes(at("security-review", retries=0), tier=5)
    run.fail(Problem("the checks failed"))
    run.approve("alice", "files")
    assert run.position.signing_off and not logged(run, "approved")


@pytest.mark.parametrize(
    ("criteria", "following"), [(0, ("goal-definition", "waiting")), (2, ("planning", "working"))]
)
def test_a_contribution_waits_for_success_criteria(criteria, following):
    stated_early = at("goal-definition", CONTRIBUTE, criteria=criteria)
    waiting = at("goal-definition", CONTRIBUTE).position
    stated_late = Interpreter(CONTRIBUTE, waiting, InterpreterSettings(NOW, criteria=criteria))
    stated_late.read_goal()
    for run in (stated_early, stated_late):
        assert (place(run), run.position.criteria) == (following, criteria)


def test_a_log_entry_is_one_line_of_bounded_length():
    run = at("design")
    run.fail(Problem("a\n b " * 1000))
    (text,) = logged(run, "failed")
    assert text.startswith("a b a b") and len(text) == 1500


@pytest.mark.parametrize(
    ("problem", "checked", "entry"),
    [
        (None, "files", "passed at abc: make; lint"),
        (Problem("lint failed"), "", "FAILED at abc: lint failed"),
    ],
)
def test_only_checks_that_passed_are_spared_on_the_same_files(problem, checked, entry):
    run = at("implementation")
    run.record_checks("abc", "files", ["make", "lint"], problem)
    assert (run.position.checked, logged(run, "checks")) == (checked, [entry])


def test_a_waiver_at_the_security_review_asks_for_no_sign_off_if_none_is_owed():
    run = at("security-review", retries=0)
    run.fail(Problem("the checks failed"))
    run.approve("alice", "files")
    assert place(run) == ("needs-review", "waiting")
