"""Ids for input that is no comment. They wait in `poll.pending` like any other, as `kind:detail`."""

from enum import StrEnum

from the_loop.model.forge_objects import Check
from the_loop.text.sanitize_incoming import digest


class Cue(StrEnum):
    START = "start"
    RESUME = "resume"
    MERGE = "merge"
    CHECK = "check"
    PHASE = "phase"
    EXECUTE = "execute"  # for the gate; never part of a turn

    def id(self, detail: str) -> str:
        return f"{self}:{detail}"


_CUES = {cue.value: cue for cue in Cue}


def cue_of(input_id: str) -> Cue | None:
    return _CUES.get(input_id.partition(":")[0])


def comes_from_forge(input_id: str) -> bool:
    """Such input has text to keep, and may be seen again, so it is remembered once resolved."""
    return cue_of(input_id) in (None, Cue.CHECK)


def check_id(check: Check) -> str:
    """By name and commit, so that running a failed check again does not wake the agent again."""
    return Cue.CHECK.id(f"{check.sha[:12]}:{digest(check.name)[:8]}")
