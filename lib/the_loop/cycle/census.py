"""Finds records that a hand-off or `git pull` has changed, or that an upgrade gives a new chance."""

import os
import time

from the_loop import __version__
from the_loop.config.model import Config
from the_loop.rules.health import Census
from the_loop.rules.inputs import Cue
from the_loop.rules.refs import Ref
from the_loop.state.items import ask_reread, change, index_pulls, wake
from the_loop.state.paths import CENSUS, RECORD
from the_loop.state.place import Unreadable
from the_loop.state.sessions import read_session

# File times come from a clock that is coarser than ours.
_GRAIN_NS = 20_000_000


def take_census(config: Config) -> list[str]:
    """One `stat` when no record was added or replaced. Returns errors."""
    root = config.root
    folder = RECORD.path(root).parent
    if not folder.is_dir():
        return []
    old = CENSUS.read(root)
    census = Census(__version__, folder.stat().st_mtime_ns, time.time_ns() - _GRAIN_NS)
    if old and (old.version, old.folder_stamp) == (census.version, census.folder_stamp):
        return []
    since = old.looked_at if old and old.version == census.version and old.looked_at < census.looked_at else 0
    with os.scandir(folder) as entries:
        changed = [
            each.name for each in entries if each.name.endswith(".json") and each.stat().st_ctime_ns >= since
        ]
    errors = []
    for ref in Ref.from_slugs(name.removesuffix(".json") for name in changed):
        try:
            if ref.forge == config.forge.kind and ref.repo in config.repositories:
                _count(config, ref)
        except Unreadable as error:
            ask_reread(root, ref)
            errors.append(f"{ref}: {error}")
    CENSUS.write(root, census)
    return errors


def _count(config: Config, ref: Ref) -> None:
    root = config.root
    with change(config, ref) as ledger:
        index_pulls(root, ledger.facts)
        if ledger.is_active and ledger.item is None:
            ask_reread(root, ref)
        if ledger.is_running:
            ledger.rearm(
                [id for id, version in ledger.gave_up.items() if version != __version__], "new-version"
            )
            if not (ledger.facts.turns or ledger.pending or ledger.gave_up or read_session(root, ref)):
                ledger.queue(Cue.START.id(ledger.facts.run.id))  # armed elsewhere, and never worked on
        if ledger.facts.control:
            wake(root, ref)
