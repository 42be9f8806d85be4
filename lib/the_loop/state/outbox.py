"""The queue of forge writes."""

from collections.abc import Sequence
from pathlib import Path

from the_loop.rules.outbox import Parcel
from the_loop.rules.quoting import digest
from the_loop.rules.refs import Ref
from the_loop.rules.writes import Write
from the_loop.state.files import now
from the_loop.state.paths import OUTBOX


def parcel_key(ref: Ref, write: Write) -> str:
    return f"{ref.slug}.{digest(write.key)}"


def enqueue(root: Path, ref: Ref, writes: Sequence[Write]) -> None:
    last = max((parcel.order for parcel in parcels(root, ref)), default=0) if writes else 0
    for order, write in enumerate(writes, last + 1):
        key = parcel_key(ref, write)
        # A repeat must not wipe out the mark that the first was attempted.
        if not OUTBOX.path(root, key).exists():
            OUTBOX.write(root, Parcel(ref, order, write, now()), key)


def waiting_items(root: Path) -> list[Ref]:
    return Ref.from_slugs({key.rpartition(".")[0] for key in OUTBOX.keys(root)})


def parcels(root: Path, ref: Ref) -> list[Parcel]:
    found = (OUTBOX.read(root, key) for key in OUTBOX.keys(root) if key.rpartition(".")[0] == ref.slug)
    return sorted(filter(None, found), key=lambda parcel: parcel.order)
