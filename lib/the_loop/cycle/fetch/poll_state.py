"""When each item was last asked about, and which are due for the sweep."""

import heapq
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from the_loop.model.events import Checkpoint, ItemPollState
from the_loop.model.poll_status import PollStatus
from the_loop.model.refs import ProjectRef, Ref
from the_loop.state.files import now
from the_loop.state.items import owner_of, read_record
from the_loop.state.path_kind import Unreadable
from the_loop.state.paths import CLOCKS, POLL_STATUS

SWEEP_SIZE = 20


def _checked_at(clock: ItemPollState) -> datetime:
    return max(clock.last_polled_at, clock.closure_checked_at or clock.last_polled_at)


def _due_at(clock: ItemPollState) -> datetime:
    return _checked_at(clock) + (timedelta(hours=1) if clock.running else timedelta(days=1))


class PollStateStore:
    """Opens the file only if the cycle needs it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._status = POLL_STATUS.read(root)
        self._unchanged = self._status is not None and self._status.clocks_stamp == self._stamp()

    def _stamp(self) -> int:
        path = CLOCKS.path(self._root)
        return path.stat().st_mtime_ns if path.exists() else 0

    @cached_property
    def _stored(self) -> dict[Ref, ItemPollState] | None:
        return CLOCKS.read(self._root)

    @property
    def all(self) -> Mapping[Ref, ItemPollState]:
        return self._stored or {}

    @property
    def are_lost(self) -> bool:
        return not self._unchanged and self._stored is None

    def due(self, project: ProjectRef, at: datetime) -> list[Ref]:
        """The items to ask about, longest unchecked first."""
        if self._unchanged and self._status and self._status.sweep_at.get(project.path, at) >= at:
            return []
        overdue = (ref for ref, clock in self.all.items() if _due_at(clock) < at and ref.path == project.path)
        return heapq.nsmallest(SWEEP_SIZE, overdue, key=lambda ref: _checked_at(self.all[ref]))

    def commit(self, checkpoint: Checkpoint, errors: tuple[str, ...]) -> None:
        status = self._status or PollStatus(now())
        if checkpoint.clocks or not self._unchanged:
            changed = {
                ref: clock and self._with_running(ref, clock) for ref, clock in checkpoint.clocks.items()
            }
            clocks = {ref: clock for ref, clock in {**self.all, **changed}.items() if clock}
            CLOCKS.write(self._root, clocks)
            sweep_at: dict[str, datetime] = {}
            for ref, clock in clocks.items():
                due = _due_at(clock)
                sweep_at[ref.path] = min(due, sweep_at.get(ref.path, due))
            status = replace(status, sweep_at=sweep_at, clocks_stamp=self._stamp())
        interval = int((now() - status.last_cycle_at).total_seconds()) if self._status else None
        status = replace(status, interval_seconds=interval, earlier_interval_seconds=status.interval_seconds)
        POLL_STATUS.write(self._root, replace(status, last_cycle_at=now(), errors=errors))

    def _with_running(self, ref: Ref, clock: ItemPollState) -> ItemPollState:
        try:
            record = read_record(self._root, owner_of(self._root, ref))
        except Unreadable:
            return clock
        return replace(clock, running=record is not None and record.is_running)
