"""The event log: append-only JSON Lines, rotated by size."""

import os
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

from the_loop.rules.decision import Decision, Level
from the_loop.rules.shape import encode
from the_loop.rules.vocabulary import Log
from the_loop.state.files import lock, make_folder, now
from the_loop.state.paths import EVENT_LOG, LOCK

ROTATE_BYTES = 16 * 2**20
OLD_FILES = 4


def log_files(root: Path) -> list[Path]:
    """Oldest first; some may not exist."""
    return [EVENT_LOG.path(root, f".{age}" if age else "") for age in range(OLD_FILES, -1, -1)]


def append(root: Path, decisions: Sequence[Decision]) -> None:
    if not decisions:
        return
    path = EVENT_LOG.path(root)
    make_folder(path.parent)
    with lock(LOCK.path(root, "log")), path.open("a+b") as file:
        # A line that a crash tore must not swallow the next one.
        torn = file.tell() > 0 and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
        file.write(b"\n" * torn + b"".join(encode(decision) + b"\n" for decision in decisions))
        if file.tell() > ROTATE_BYTES:
            file.flush()
            files = log_files(root)
            for older, newer in pairwise(files):
                if newer.exists():
                    newer.replace(older)


def note(root: Path, event: Log, level: Level = "info", **fields: Any) -> None:
    append(root, [Decision(now(), event, level, **fields)])


class Tail:
    """Reads the lines that are added to the log, across rotations."""

    def __init__(self, root: Path, *, from_start: bool = False) -> None:
        self._path = EVENT_LOG.path(root)
        self._file = self._open()
        if self._file and not from_start:
            self._file.seek(0, os.SEEK_END)

    def _open(self) -> BinaryIO | None:
        try:
            return self._path.open("rb")
        except FileNotFoundError:
            return None

    def lines(self) -> Iterator[bytes]:
        """The whole lines that have come since the last call."""
        while True:
            newest = self._open()
            for line in self._file or ():
                if line.endswith(b"\n"):
                    yield line
                elif self._file:
                    self._file.seek(-len(line), os.SEEK_CUR)
                    break
            if newest is None:
                return
            if self._file and os.path.sameopenfile(self._file.fileno(), newest.fileno()):
                newest.close()
                return
            if self._file:
                self._file.close()
            self._file = newest
