"""Which files that `.gitignore` covers stay in place while the checks run.

The others are hidden like uncommitted work, since a fresh clone would lack them.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

_TOOL_FOLDERS = ("node_modules", "__pycache__", ".gradle", ".tox", ".nox")
# A virtual environment, and a cache by https://bford.info/cachedir/, such as Cargo's `target`.
_TOOL_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")


def outermost(listing: bytes) -> list[str]:
    """The paths of a NUL-separated listing, without those inside a folder that it also has."""
    paths = {os.fsdecode(entry).removesuffix("/") for entry in listing.split(b"\0") if entry}
    return sorted(path for path in paths if paths.isdisjoint(_parents(path)))


def is_within(path: str, places: Collection[str]) -> bool:
    return any(each in places for each in (path.removesuffix("/"), *_parents(path)))


def to_hide(checkout: Path, ignored: Iterable[str], from_setup: Collection[str]) -> list[str]:
    """All but what `setup` made, installed dependencies and caches."""
    around_setup = {parent for path in from_setup for parent in _parents(path)}
    return [
        path
        for path in ignored
        if not (path in around_setup or is_within(path, from_setup) or _belongs_to_a_tool(checkout / path))
    ]


def _belongs_to_a_tool(path: Path) -> bool:
    return path.name in _TOOL_FOLDERS or any(os.path.lexists(path / marker) for marker in _TOOL_MARKERS)


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
