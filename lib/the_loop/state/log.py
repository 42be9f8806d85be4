"""The event log: append-only JSON Lines, rotated by size."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, Unpack

from the_loop.base.structs import encode
from the_loop.model.log_entry import Decision, Level, LogFields
from the_loop.model.outcomes import Log
from the_loop.model.refs import Ref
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
        # After a line that a crash cut short, start a new line.
        torn = file.tell() > 0 and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
        file.write(b"\n" * torn + b"".join(encode(decision) + b"\n" for decision in decisions))
        if file.tell() > ROTATE_BYTES:
            file.flush()
            files = log_files(root)
            for older, newer in pairwise(files):
                if newer.exists():
                    newer.replace(older)


def note(
    root: Path, event: Log, level: Level = "info", ref: Ref | None = None, **fields: Unpack[LogFields]
) -> None:
    append(root, [Decision(now(), event, level, ref, **fields)])


def open_files(root: Path) -> dict[int, BinaryIO]:
    """By inode, oldest first, each at its end: the log with no write or rotation half done."""
    files: dict[int, BinaryIO] = {}
    if EVENT_LOG.path(root).parent.is_dir():
        with lock(LOCK.path(root, "log")):
            for path in log_files(root):
                with suppress(FileNotFoundError):
                    file = path.open("rb")
                    file.seek(0, os.SEEK_END)
                    files[os.fstat(file.fileno()).st_ino] = file
    return files


class Tail:
    """Reads the lines that are added to the log, across any number of rotations.

    It keeps the old files open too, so that no new file can get the inode of one that it has read.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self.files = open_files(root)

    def lines(self) -> Iterator[bytes]:
        """The whole lines that have come since the last call."""
        current = open_files(self._root)
        for inode, file in current.items():
            if self.files.setdefault(inode, file) is file:
                file.seek(0)
            else:
                file.close()
        for inode, file in list(self.files.items()):
            if os.fstat(file.fileno()).st_size < file.tell():  # someone has emptied it
                file.seek(0)
            for line in file:
                if not line.endswith(b"\n"):
                    file.seek(-len(line), os.SEEK_CUR)
                    break
                yield line
            if inode not in current:
                self.files.pop(inode).close()

    def close(self) -> None:
        for file in self.files.values():
            file.close()
