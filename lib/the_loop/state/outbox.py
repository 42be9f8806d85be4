"""The queue of forge writes."""

from collections.abc import Sequence
from pathlib import Path

from the_loop.model.outbox_entry import IN_ORDER, OutboxEntry, queue_of, supersedes
from the_loop.model.refs import Ref
from the_loop.model.writes import Write
from the_loop.state.files import now
from the_loop.state.path_kind import JsonStatePath
from the_loop.state.paths import OUTBOX, PARKED
from the_loop.text.sanitize_incoming import digest


def entry_key(ref: Ref, write: Write) -> str:
    return f"{ref.slug}.{digest(write.key)}"


def enqueue(root: Path, ref: Ref, writes: Sequence[Write]) -> None:
    if not writes:
        return
    last = max((entry.order for entry in entries(root, ref) + entries(root, ref, PARKED)), default=0)
    for order, write in enumerate(writes, last + 1):
        key = entry_key(ref, write)
        # Queueing a write again must not reset its attempted mark.
        if not (OUTBOX.path(root, key).exists() or PARKED.path(root, key).exists()):
            OUTBOX.write(root, OutboxEntry(ref, order, write, now()), key)


def waiting_items(root: Path) -> list[Ref]:
    return Ref.from_slugs({key.rpartition(".")[0] for key in [*OUTBOX.keys(root), *PARKED.keys(root)]})


def entries(root: Path, ref: Ref, folder: JsonStatePath[OutboxEntry] = OUTBOX) -> list[OutboxEntry]:
    found = (folder.read(root, key) for key in folder.keys(root) if key.rpartition(".")[0] == ref.slug)
    return sorted(filter(None, found), key=lambda entry: entry.order)


def unpark(root: Path, ref: Ref) -> None:
    """Copy parked writes back to the outbox when one is due, or when a new reply would overtake them."""
    if not (parked := entries(root, ref, PARKED)):
        return
    new = [each for each in entries(root, ref) if each.retry is None and isinstance(each.write, IN_ORDER)]
    due = {queue_of(each.write) for each in parked + new if each.is_due(now())}
    for entry in parked:
        key = entry_key(ref, entry.write)
        if queue_of(entry.write) in due and not OUTBOX.path(root, key).exists():
            OUTBOX.write(root, entry, key)


def drop_parked(root: Path, entry: OutboxEntry) -> None:
    """Drop this write's parked copy, and parked writes that would undo it if sent later."""
    for old in entries(root, entry.ref, PARKED):
        if old.write == entry.write or (old.order < entry.order and supersedes(entry.write, old.write)):
            PARKED.remove(root, entry_key(entry.ref, old.write))
