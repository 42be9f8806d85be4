"""Searching the event log, in bounded memory."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime
from fnmatch import fnmatchcase
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, get_args

import msgspec

from the_loop.base.errors import InputError
from the_loop.base.structs import Time, decode
from the_loop.model.log_entry import Decision, Level
from the_loop.model.outcomes import Log
from the_loop.model.refs import Ref
from the_loop.state.items import owner_of
from the_loop.state.log import Tail

LEVELS: tuple[Level, ...] = get_args(Level)
_BLOCK = 2**16
_LONGEST_LINE = 2**20


class _FilterFields(msgspec.Struct, gc=False):
    """What the filters need, which is several times quicker to decode than the whole line."""

    ts: Time
    event: str
    level: str
    ref: str | None = None


def search(
    root: Path,
    *,
    ref: Ref | None = None,
    event: str | None = None,
    level: Level | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: int | None = None,
    follow: bool = False,
) -> Iterator[Decision]:
    """The lines that match, oldest first. Incomplete lines are skipped.

    `event` is a name or a pattern such as `turn.*`, and `level` the lowest that counts. `limit` keeps the
    newest lines, and reads no further back than needed. With `follow`, it keeps yielding new lines.
    The ref of a pull request stands for the item that it delivers.
    """
    ref = ref and owner_of(root, ref)
    names, levels = _names(event), LEVELS[LEVELS.index(level or "debug") :]
    glance_at = msgspec.json.Decoder(_FilterFields).decode

    def matching(lines: Iterable[bytes]) -> Iterator[Decision]:
        for line in lines:
            try:
                it = glance_at(line)
                in_time = (not since or since <= it.ts) and (not until or it.ts <= until)
                if in_time and (not ref or it.ref == ref) and it.event in names and it.level in levels:
                    yield decode(line, Decision)
            except (ValueError, RecursionError):
                continue

    # The search ends exactly where the tail begins, so no line is missed or repeated.
    with closing(Tail(root)) as tail:
        files, needle = list(tail.files.values()), f'{ref or ""}"'.encode()
        if limit is None:
            yield from matching(chain.from_iterable(_lines(file, needle, 1) for file in files))
        else:
            newest_first = chain.from_iterable(_lines(file, needle, -1) for file in reversed(files))
            yield from reversed(list(islice(matching(newest_first), limit)))
        while follow:
            yield from matching(tail.lines())
            time.sleep(0.1)


def _names(pattern: str | None) -> set[str]:
    names = {name.value for name in Log if fnmatchcase(name, (pattern or "*").strip().lower())}
    if not names:
        raise InputError(f"no event is called {str(pattern)[:80]!r}. The names are {', '.join(Log)}")
    return names


def _lines(file: BinaryIO, needle: bytes, direction: int) -> Iterator[bytes]:
    """The lines before the file's position, which is unchanged. Blocks without the needle are skipped."""
    end, rest = file.tell(), b""
    for start in range(0, end, _BLOCK)[::direction]:
        block = os.pread(file.fileno(), min(_BLOCK, end - start), start)
        if direction > 0:
            whole, _, rest = (rest + block).rpartition(b"\n")
        else:
            rest, _, whole = (block + rest).partition(b"\n")
        rest = rest[:_LONGEST_LINE]
        if needle in whole:
            yield from whole.split(b"\n")[::direction]
    yield rest
