"""One line of the event log, and of `route-events`' output."""

from typing import Literal, TypedDict

from the_loop.base.structs import JsonStruct, Time
from the_loop.model.outcomes import Log, Outcome
from the_loop.model.refs import Ref
from the_loop.model.usage import Usage

Level = Literal["debug", "info", "warning", "error"]


class Decision(JsonStruct, frozen=True):
    ts: Time
    event: Log
    level: Level
    ref: Ref | None = None
    reason: str | None = None
    comment_id: str | None = None
    outcome: Outcome | None = None
    actor: str | None = None
    turn: str | None = None
    usage: Usage | None = None
    detail: str | None = None


class LogFields(TypedDict, total=False):
    """What a caller may add to a line of the log."""

    reason: str | None
    comment_id: str | None
    outcome: Outcome | None
    actor: str | None
    turn: str | None
    usage: Usage | None
    detail: str | None
