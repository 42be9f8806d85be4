"""An item's timeline, and the error that stands beside its advice."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace
from the_loop.admin.log_text import CommentOutcome, last_error, timeline
from the_loop.model.log_entry import Decision
from the_loop.model.outcomes import Log, Notice, Outcome, Wait
from the_loop.model.record import Control, Poll, Record
from the_loop.model.refs import Ref
from the_loop.text.keywords import Command

AT = datetime(2026, 1, 1, tzinfo=UTC)
COMMENT = CommentOutcome("IC_1", AT, "alice", None, "Use {French}.", "delivered", "")
RUNNING = Record(Ref("github:octo/repo#1"), control=Control(Command.DO, "comment", "alice", AT))
FAILED = replace(RUNNING, poll=Poll(gave_up={"start:IC_1": "1"}))


def line(event, **fields):
    return Decision(AT, event, "info", **fields)


@pytest.mark.parametrize(
    ("event", "told"),
    [
        (
            line(Log.COMMENT_DELIVERED, comment_id="IC_1"),
            [("the agent has answered alice's comment", "Use {French}.")],
        ),
        (line(Log.NOTICE, reason="over-budget"), [("The budget is spent", "")]),
        (line(Log.PHASE, reason="working", detail="design"), [("reached `design`", "")]),
        (line(Log.PHASE, reason="waiting", detail="a"), [("reached `a`, which waits for a person", "")]),
        (line(Log.PUSHED, detail="0123456789ab" + "c" * 28), [("pushed 0123456789ab", "")]),
        (line(Log.COMMENT_FAILED, comment_id="IC_2"), [("gave up on a comment", "")]),
        (line(Log.COMMENT_FAILED, comment_id="start:IC_1"), [("gave up on the start", "")]),
        (line(Log.COMMENT_QUEUED, comment_id="check:abc:def"), [("a failed check waits for a turn", "")]),
        (
            line(Log.COMMAND_RUN, reason="do", actor="alice", detail="comment", comment_id="IC_1"),
            [("alice said `do`", "Use {French}.")],
        ),
        (
            line(Log.COMMAND_RUN, reason="stop", actor="bob", detail="cli"),
            [("`stop` was given by bob in a shell", "")],
        ),
        (
            line(Log.COMMAND_RUN, reason="stop", actor="api", detail="cli"),
            [("`stop` was given on the dashboard or API", "")],
        ),
        (
            line(Log.TURN_ENDED, reason="failed", detail="No\n\x1b[2Jdisk"),
            [("the turn is over: failed", "No disk")],
        ),
        (line(Log.COMMENT_SETTLED, comment_id="IC_1", outcome=Outcome.CONTROL_EXECUTED), []),
        (line(Log.TURN_WAITING, reason=Wait.BACKING_OFF, detail="No disk"), []),
    ],
)
def test_the_timeline_says_each_thing_once_and_without_ids(event, told):
    assert [(each.text, each.excerpt) for each in timeline([event], [COMMENT])] == told


@pytest.mark.parametrize(
    ("record", "error"),
    [
        (RUNNING, ""),
        (FAILED, "No disk"),
        (replace(FAILED, poll=replace(FAILED.poll, pending=("IC_2",))), ""),
        (replace(FAILED, control=replace(FAILED.control, command=Command.STOP)), ""),
        (replace(RUNNING, notice=Notice.PUSH_REFUSED), "protected branch"),
        (replace(RUNNING, notice=Notice.TIMED_OUT), ""),
    ],
)
def test_an_error_is_shown_only_while_it_holds_the_item_up(record, error):
    events = [
        line(Log.TURN_ENDED, reason="failed", detail="An older error"),
        line(Log.NOTICE, reason=Notice.PUSH_REFUSED, detail="```\nprotected branch\n```"),
        line(Log.TURN_ENDED, reason="failed", detail="No disk"),
    ]
    assert last_error(record, events) == error
