"""Ids for input that is no comment. They wait in `poll.pending` like any other, as `kind:detail`."""

from enum import StrEnum

from the_loop.model.forge_objects import Check
from the_loop.text.sanitize_incoming import digest


class Trigger(StrEnum):
    START = "start"
    RESUME = "resume"
    MERGE = "merge"
    CHECK = "check"
    PHASE = "phase"
    EXECUTE = "execute"  # for the gate; never part of a turn

    def id(self, detail: str) -> str:
        return f"{self}:{detail}"


_TRIGGERS = {trigger.value: trigger for trigger in Trigger}


def trigger_of(input_id: str) -> Trigger | None:
    return _TRIGGERS.get(input_id.partition(":")[0])


def comes_from_forge(input_id: str) -> bool:
    """Such input has text to keep, and may be seen again, so it is remembered once resolved."""
    return trigger_of(input_id) in (None, Trigger.CHECK)


def check_id(check: Check) -> str:
    """By name and commit, so that running a failed check again does not wake the agent again."""
    return Trigger.CHECK.id(f"{check.sha[:12]}:{digest(check.name)[:8]}")
