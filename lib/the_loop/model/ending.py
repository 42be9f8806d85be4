"""How one run of an agent ended."""

from enum import StrEnum


class Ending(StrEnum):
    ANSWERED = "answered"
    FAILED = "failed"
    UNAVAILABLE = "unavailable"  # a usage limit, an expired login or no network: not the input's fault
    FORGOTTEN = "forgotten"  # the conversation cannot be resumed
    OVER_BUDGET = "over-budget"
    TIMED_OUT = "timed-out"
    STALLED = "stalled"
    STOPPED = "stopped"
