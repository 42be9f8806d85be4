"""How the last cycle went."""

from datetime import timedelta

from the_loop.base.structs import JsonStruct, Time


class PollStatus(JsonStruct, frozen=True):
    last_cycle_at: Time
    interval_seconds: int | None = None  # since the cycle before
    earlier_interval_seconds: int | None = None  # the one before that
    errors: tuple[str, ...] = ()
    # With these two, a quiet cycle need not open the poll state, which grows with the number of items.
    sweep_at: dict[str, Time] = {}
    clocks_stamp: int = 0

    @property
    def pace(self) -> timedelta:
        """The interval between cycles: the shorter of the last two gaps, since one may be an outage."""
        seconds = min(self.interval_seconds or 0, self.earlier_interval_seconds or 0, 86400)
        return timedelta(seconds=max(seconds, 0))


class RecordScanStamp(JsonStruct, frozen=True):
    """When `dispatch` last looked for records that something else has changed, such as `git pull`."""

    version: str
    folder_stamp: int
    looked_at: int
