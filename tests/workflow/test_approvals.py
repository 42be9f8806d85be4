"""What an `execute` or an approving review amounts to, and which input goes first at a gate."""

from datetime import timedelta

import pytest
from msgspec.structs import replace
from the_loop.model.forge_objects import Message
from the_loop.model.outcomes import Outcome
from the_loop.model.workflow_position import ApprovalRequest, Position
from the_loop.workflow.approvals import Approval, has_feedback, judge_approval, next_approval, unticked_phases
from the_loop.workflow.graph import Node

from tests.support.running_item import NOW, running_item

SECOND = timedelta(seconds=1)
GATE = Node("human", assignment="Revise it.")
WAITING = Position("full", "gate", "waiting", request=ApprovalRequest(NOW, "key", "shown", "digest"))
FAILED = replace(WAITING, status="escalated", failures=4)
SIGN_OFF = replace(WAITING, status="escalated", unsigned_tier=4)
EXECUTE = Message("c1", 1, 1, "url", "alice", NOW, NOW)
DIGESTS = {"shown": "digest", "log-added": "digest", "edited": "other"}


@pytest.mark.parametrize(
    ("position", "node", "message", "head", "expected"),
    [
        (WAITING, GATE, EXECUTE, "shown", Approval.VALID),
        (WAITING, GATE, EXECUTE, "log-added", Approval.VALID),
        (WAITING, GATE, EXECUTE, "edited", Approval.OUTDATED),
        (WAITING, GATE, replace(EXECUTE, commit="edited"), "shown", Approval.OUTDATED),
        (WAITING, GATE, replace(EXECUTE, commit="shown"), "edited", Approval.OUTDATED),
        (WAITING, GATE, replace(EXECUTE, commit="not-fetched"), "shown", Approval.OUTDATED),
        (WAITING, GATE, replace(EXECUTE, created_at=NOW - SECOND), "shown", Approval.TOO_EARLY),
        (replace(WAITING, status="working"), GATE, EXECUTE, "shown", Approval.NO_GATE),
        (replace(WAITING, request=None), GATE, EXECUTE, "shown", Approval.NO_GATE),
        (WAITING, Node("human", entry=("checklist",)), EXECUTE, "edited", Approval.CHOOSES_PHASES),
        (WAITING, Node("human", entry=("goal",)), EXECUTE, "edited", Approval.CONFIRMS_GOAL),
        (FAILED, Node("agent"), EXECUTE, "edited", Approval.WAIVES_GATE),
        (SIGN_OFF, Node("agent"), EXECUTE, "shown", Approval.VALID),
        (SIGN_OFF, Node("agent"), EXECUTE, "edited", Approval.OUTDATED),
    ],
)
def test_an_approval_counts_only_for_what_was_shown(position, node, message, head, expected):
    assert judge_approval(position, node, message, head, DIGESTS.get) is expected


@pytest.mark.parametrize(
    ("node", "waiting", "expected"),
    [
        (GATE, ["execute:a", "c1", "execute:b"], "execute:a"),
        (GATE, ["c1", "execute:a"], None),
        (GATE, ["merge:base:abc", "execute:a"], None),
        (GATE, ["resume:r", "execute:a"], "execute:a"),
        (Node("human"), ["c1", "execute:a"], "execute:a"),
        (GATE, [], None),
    ],
)
def test_feedback_is_answered_before_a_later_approval(node, waiting, expected):
    assert next_approval(WAITING, node, waiting) == expected


@pytest.mark.parametrize(
    ("outcome", "asked_at", "sent", "expected"),
    [
        (None, NOW + SECOND, (), True),
        (Outcome.SESSION_PAUSED, NOW, (), True),
        (Outcome.SESSION_PAUSED, NOW, ("c1",), False),
        (Outcome.SESSION_PAUSED, NOW + SECOND, (), False),
        (Outcome.CONTROL_EXECUTED, NOW, (), False),
    ],
)
def test_a_comment_that_a_pause_left_unanswered_is_still_feedback(outcome, asked_at, sent, expected):
    update, position = running_item(), replace(WAITING, request=replace(WAITING.request, at=asked_at))
    if outcome:
        update.settle("c1", outcome)
    assert has_feedback(update, position, sent) is expected


def test_the_command_s_own_lines_override_the_checklist():
    checklist = "- [ ] `design`: how\n- [x] `tasks`: steps\n- [ ] `review`"
    assert unticked_phases([checklist, "- [x] Design\n- [ ] **tasks**"]) == ["tasks", "review"]
