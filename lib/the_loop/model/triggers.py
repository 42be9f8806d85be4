"""Starts, phase changes and failed checks go into the same queue as comments, with ids like `kind:detail`."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal, NamedTuple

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

    def among(self, input_ids: Iterable[str]) -> list[str]:
        return [id for id in input_ids if trigger_of(id) is self]


class ParsedInput(NamedTuple):
    trigger: Trigger | None  # None for a comment
    detail: str  # for a comment, and for the trigger that a command has queued, the comment's id


_TRIGGERS = {trigger.value: trigger for trigger in Trigger}


def parse_input(input_id: str) -> ParsedInput:
    kind, _, detail = input_id.partition(":")
    return ParsedInput(_TRIGGERS[kind], detail) if kind in _TRIGGERS else ParsedInput(None, input_id)


def trigger_of(input_id: str) -> Trigger | None:
    return parse_input(input_id).trigger


def comes_from_forge(input_id: str) -> bool:
    """Such input has text to keep, and may be seen again, so it is remembered once resolved."""
    return trigger_of(input_id) in (None, Trigger.CHECK)


def check_id(check: Check) -> str:
    """By name and commit, so that running a failed check again does not wake the agent again."""
    return Trigger.CHECK.id(f"{check.sha[:12]}:{digest(check.name)[:8]}")


def merge_id(side: Literal["branch", "base"], sha: str | None) -> str:
    """Asks the agent to merge the forge's copy of its branch, or of the base, as of `sha`."""
    return Trigger.MERGE.id(f"{side}:{(sha or '')[:12]}")


def merge_side(input_id: str) -> str:
    return parse_input(input_id).detail.partition(":")[0]
