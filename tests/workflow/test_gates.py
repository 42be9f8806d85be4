"""The verdict on a node, from the files in the spec folder and what else the turn left."""

from types import SimpleNamespace

import pytest
from the_loop.model.workflow_position import Position
from the_loop.workflow.gates import Problem, checks_caveat, gate_problem, shown_digest

from tests.support.graphs import CONTRIBUTE, FULL


def document(*titles, text="Some text."):
    return "".join(f"## {title}\n\n{text}\n\n" for title in titles)


DESIGN = document("Approach", "Alternatives", "Risks")
PLAN = {
    "requirements.md": document("Problem", "Acceptance criteria"),
    "design.md": DESIGN,
    "testing-plan.md": document("Test cases", "How to run"),
}
DONE = {"tasks.md": document("Tasks", text="- [x] One")}


def verdict(node, files, graph=FULL, findings=None, changes=True, checks=lambda: None, **position):
    evidence = SimpleNamespace(read=files.get, has_changes=lambda: changes)
    problem = gate_problem(
        graph, Position(graph.name, node, "working", **position), evidence, findings, checks
    )
    return problem and problem.summary


NO_RISKS = 'design.md has nothing under a heading "Risks"'
NO_TIER = 'the section "Risk tier" does not begin with a digit from 1 to 5'


@pytest.mark.parametrize(
    ("node", "files", "fault"),
    [
        ("requirements-definition", {}, "requirements.md or bugfix.md is missing"),
        ("requirements-definition", PLAN, None),
        (
            "requirements-definition",
            {"bugfix.md": document("Reproduction", "Cause", "Acceptance criteria")},
            None,
        ),
        (
            "requirements-definition",
            PLAN | {"bugfix.md": document("Reproduction", "Acceptance criteria")},
            'bugfix.md has nothing under a heading "Cause"',
        ),
        ("design", PLAN, None),
        ("design", {"design.md": document("Approach", "Alternatives")}, NO_RISKS),
        ("design", {"design.md": document("Approach", "Alternatives") + "## Risks\n"}, NO_RISKS),
        ("design-approval", PLAN, None),
        ("design-approval", PLAN | {"design.md": None}, "design.md is missing"),
        ("implementation", DONE, None),
        ("implementation", {}, "tasks.md lists no task"),
        (
            "implementation",
            {"tasks.md": document("Tasks", text="- [x] One\n- [ ] Two\n  - [ ] Three")},
            "tasks.md has 2 tasks left to tick",
        ),
        ("implementation", {"tasks.md": DONE["tasks.md"] + document("Later", text="- [ ] Two")}, None),
        ("security-review", {"security-review.md": document("Checklist", "Risk tier", text="2")}, None),
        ("security-review", {"security-review.md": document("Checklist", "Risk tier", text="Low")}, NO_TIER),
        ("security-review", {}, "security-review.md is missing"),
    ],
)
def test_a_gate_reads_the_documents(node, files, fault):
    assert verdict(node, files) == fault


@pytest.mark.parametrize(
    ("node", "skipped"),
    [
        ("design-approval", ("requirements-definition", "test-planning")),
        ("implementation", ("tasks-breakdown",)),
    ],
)
def test_a_phase_that_was_left_out_owes_no_document(node, skipped):
    assert verdict(node, {"design.md": DESIGN})
    assert verdict(node, {"design.md": DESIGN}, skipped=skipped) is None


@pytest.mark.parametrize(
    ("results", "stated", "fault"),
    [
        ("- [x] a\n- [x] b", 2, None),
        ("- [x] a\n- [ ] b", 2, "1 of 2 criteria are verified"),
        ("- [x] a", 3, "1 of 3 criteria are verified"),
        ("- [x] a\n- [ ] b", 1, "1 of 2 criteria are verified"),
        ("All is well.", 0, "0 of 1 criteria are verified"),
    ],
)
def test_each_stated_criterion_must_be_ticked(results, stated, fault):
    files = {"verification.md": document("Results", text=results)}
    assert verdict("verification", files, CONTRIBUTE, criteria=stated) == fault


@pytest.mark.parametrize(
    ("node", "evidence", "fault"),
    [
        ("implementation", {"changes": False}, "nothing has changed outside the spec folder"),
        ("self-review", {"changes": False, "findings": ()}, None),
        ("self-review", {"findings": ("a bug",)}, None),
        ("self-review", {"findings": None}, "the last message has no <findings> block"),
        ("implementation", {"checks": lambda: Problem("make failed")}, "make failed"),
        ("needs-review", {"checks": lambda: Problem("make failed")}, "make failed"),
        ("tasks-breakdown", {"checks": lambda: Problem("make failed")}, None),
    ],
)
def test_a_gate_weighs_the_changes_the_findings_and_the_checks(node, evidence, fault):
    assert verdict(node, DONE, **evidence) == fault


def test_all_faults_are_told_at_once_and_spare_the_checks():
    fault = verdict("implementation", {}, changes=False, checks=lambda: pytest.fail("the checks ran"))
    assert fault == "tasks.md lists no task; nothing has changed outside the spec folder"


@pytest.mark.parametrize(
    ("change", "skipped", "lapses"),
    [
        ({"design.md": DESIGN + "- [x] Step"}, (), False),
        ({"design.md": DESIGN + "- [ ] Other step"}, (), True),
        ({"design.md": None}, (), True),
        ({"bugfix.md": "New."}, (), True),
        ({"tasks.md": "New."}, (), False),
        ({"testing-plan.md": "New."}, ("test-planning",), False),
    ],
)
def test_an_approval_covers_the_documents_that_were_shown_but_not_their_ticks(change, skipped, lapses):
    shown = PLAN | {"design.md": DESIGN + "- [ ] Step"}
    before, now = (
        shown_digest(FULL, "design-approval", skipped, SimpleNamespace(read=each.get))
        for each in (shown, shown | change)
    )
    assert (before != now) == lapses


@pytest.mark.parametrize(
    ("commands", "caveat"),
    [
        ([], "The repository names no check commands, so none ran."),
        (["pytest"], None),
        (["make test"], "The change edits a file that a check names: Makefile"),
        (["sh ./check.sh"], "The change edits a file that a check names: check.sh"),
    ],
)
def test_a_person_is_told_when_passing_checks_prove_little(commands, caveat):
    assert checks_caveat(commands, ["Makefile", "check.sh", "app.py"]) == caveat
