"""How the last cycle went."""

from the_loop.rules.shape import Shape, Time


class PollStatus(Shape, frozen=True):
    last_cycle_at: Time
    interval_seconds: int | None = None  # since the cycle before
    errors: tuple[str, ...] = ()
    # These two spare a quiet cycle from opening the clocks, whose size follows the number of items.
    sweep_at: dict[str, Time] = {}
    clocks_stamp: int = 0


class Census(Shape, frozen=True):
    """When `dispatch` last looked for records that something else has changed, such as `git pull`."""

    version: str
    folder_stamp: int
    looked_at: int
