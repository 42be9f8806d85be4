"""The queue of forge writes."""

from collections.abc import Sequence
from pathlib import Path

from the_loop.model.outbox_entry import IN_ORDER, Parcel, queue_of, supersedes
from the_loop.model.refs import Ref
from the_loop.model.writes import Write
from the_loop.state.files import now
from the_loop.state.path_kind import JsonPlace
from the_loop.state.paths import OUTBOX, PARKED
from the_loop.text.sanitize_incoming import digest


def parcel_key(ref: Ref, write: Write) -> str:
    return f"{ref.slug}.{digest(write.key)}"


def enqueue(root: Path, ref: Ref, writes: Sequence[Write]) -> None:
    if not writes:
        return
    last = max((parcel.order for parcel in parcels(root, ref) + parcels(root, ref, PARKED)), default=0)
    for order, write in enumerate(writes, last + 1):
        key = parcel_key(ref, write)
        # A repeat must not wipe out the mark that the first was attempted.
        if not (OUTBOX.path(root, key).exists() or PARKED.path(root, key).exists()):
            OUTBOX.write(root, Parcel(ref, order, write, now()), key)


def waiting_items(root: Path) -> list[Ref]:
    return Ref.from_slugs({key.rpartition(".")[0] for key in [*OUTBOX.keys(root), *PARKED.keys(root)]})


def parcels(root: Path, ref: Ref, place: JsonPlace[Parcel] = OUTBOX) -> list[Parcel]:
    found = (place.read(root, key) for key in place.keys(root) if key.rpartition(".")[0] == ref.slug)
    return sorted(filter(None, found), key=lambda parcel: parcel.order)


def unpark(root: Path, ref: Ref) -> None:
    """Copy parked writes back to the outbox when one is due, or when a new reply would overtake them."""
    if not (parked := parcels(root, ref, PARKED)):
        return
    new = [each for each in parcels(root, ref) if each.retry is None and isinstance(each.write, IN_ORDER)]
    due = {queue_of(each.write) for each in parked + new if each.is_due(now())}
    for parcel in parked:
        key = parcel_key(ref, parcel.write)
        if queue_of(parcel.write) in due and not OUTBOX.path(root, key).exists():
            OUTBOX.write(root, parcel, key)


def drop_parked(root: Path, parcel: Parcel) -> None:
    """Its own parked copy, and those that would undo it if they were sent later."""
    for old in parcels(root, parcel.ref, PARKED):
        if old.write == parcel.write or (old.order < parcel.order and supersedes(parcel.write, old.write)):
            PARKED.remove(root, parcel_key(parcel.ref, old.write))
