"""Finds the long-running faults that block an item."""

from datetime import datetime, timedelta
from pathlib import Path

from the_loop.base.structs import JsonStruct
from the_loop.model.outbox_entry import IN_ORDER
from the_loop.model.refs import Ref
from the_loop.state.files import now
from the_loop.state.items import forge_now
from the_loop.state.outbox import entries
from the_loop.state.paths import CURSOR, WAKE

LONG_WAIT = timedelta(minutes=15)


class Fault(JsonStruct, frozen=True):
    since: datetime
    what: str  # safe to post: it omits the error, which may contain local paths

    @property
    def key(self) -> str:
        return f"waiting-{self.since:%Y%m%dT%H%M%S}"

    @property
    def notice(self) -> str:
        return (
            f"The work has been held up since {self.since:%Y-%m-%d %H:%M} UTC. {self.what} "
            "It goes on by itself once that passes; `the-loop status` on its machine names the cause."
        )


def long_fault(root: Path, ref: Ref) -> Fault | None:
    """The oldest fault that has lasted at least LONG_WAIT."""
    faults = []
    wake = WAKE.read(root, ref.slug)
    if wake and wake.waiting and wake.failing_since and now() - wake.failing_since >= LONG_WAIT:
        faults.append(Fault(wake.failing_since, wake.waiting.meaning))
    for entry in entries(root, ref):
        if entry.retry and isinstance(entry.write, IN_ORDER) and now() - entry.retry.since >= LONG_WAIT:
            faults.append(Fault(entry.retry.since, "The forge does not accept a reply or the pull request."))
    cursor = CURSOR.read(root, ref.project.slug)
    retry = cursor.urgent.get(str(ref.key)) if cursor else None
    if retry and retry.error and forge_now(root) - retry.since >= LONG_WAIT:
        faults.append(Fault(retry.since, "This thread cannot be read."))
    return min(faults, key=lambda fault: fault.since, default=None)
