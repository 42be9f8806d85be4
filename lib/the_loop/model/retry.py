"""When to try again what keeps failing."""

from datetime import datetime, timedelta

from the_loop.base.structs import JsonStruct, Time

MINUTE = timedelta(minutes=1)
LONGEST_WAIT = timedelta(minutes=15)


class Retry(JsonStruct, frozen=True):
    since: Time  # the first failure
    at: Time  # the next attempt
    error: str = ""

    def is_due(self, now: datetime) -> bool:
        return not now < self.at <= now + LONGEST_WAIT  # a clock that was set back must not stretch the wait


def retry_after(last: Retry | None, now: datetime, error: str) -> Retry:
    """The wait is a tenth of the time that the fault has lasted, in whole minutes: at first, none."""
    since = min(last.since, now) if last else now
    return Retry(since, now + min((now - since) // 10 // MINUTE * MINUTE, LONGEST_WAIT), error)
