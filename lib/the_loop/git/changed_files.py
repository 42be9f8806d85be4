"""A checkout's uncommitted files, from the listing that `files` in checkout.sh writes."""

import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from the_loop.base.structs import JsonStruct

_SUBMODULE_MODE = "160000"
_MOST_HASHED = 100_000_000  # bytes; a sparse file of any size costs its maker nothing


class ChangedFile(JsonStruct, frozen=True):
    path: str  # that of an untracked repository ends with a slash
    version: str
    tracked: bool = True
    is_submodule: bool = False
    only_line_ends: bool = False  # its bytes are the committed ones, which git would convert


def changed_files(checkout: Path, listing: bytes) -> list[ChangedFile]:
    # A path is listed twice after `git rm --cached`, and its first entry says more.
    found: dict[str, ChangedFile] = {}
    for file in _entries(checkout, listing):
        # git lists no path outside the checkout, but a filter that it runs can add one.
        if not (file.path.startswith("/") or ".." in file.path.split("/")):
            found.setdefault(file.path, file)
    return list(found.values())


def _entries(checkout: Path, listing: bytes) -> Iterator[ChangedFile]:
    for entry in map(os.fsdecode, listing.split(b"\0")):
        tag, _, rest = entry.partition(" ")
        if tag == "?":
            yield ChangedFile(rest, quick_version(checkout / rest), tracked=False)
        elif tag == "1":
            change, _, _, index_mode, file_mode, _, blob, path = rest.split(" ", 7)
            version = _content_version(checkout / path, len(blob))
            same = (change, index_mode, blob) == (".M", file_mode, version)
            is_submodule = _SUBMODULE_MODE in (index_mode, file_mode)
            yield ChangedFile(path, f"{file_mode} {version}", is_submodule=is_submodule, only_line_ends=same)
        elif tag == "u":
            path = rest.split(" ", 9)[-1]
            yield ChangedFile(path, _content_version(checkout / path))
        elif tag == "S" or tag.islower():
            yield ChangedFile(rest, _content_version(checkout / rest))


def quick_version(path: Path) -> str:
    """Without reading the file, since untracked ones may be many or huge."""
    try:
        status = path.lstat()
    except OSError:
        return "absent"
    return "folder" if stat.S_ISDIR(status.st_mode) else f"{status.st_size} {status.st_mtime_ns}"


def _content_version(path: Path, id_length: int = 40) -> str:
    """The id that git would give these very bytes."""
    # The agent may have made it a link or a pipe, and this runs outside the sandbox.
    if not path.is_file() or path.resolve() != path or (size := path.stat().st_size) > _MOST_HASHED:
        return quick_version(path)
    header = b"blob %d\0" % size
    try:
        with path.open("rb") as file:
            algorithm = "sha1" if id_length == 40 else "sha256"
            return hashlib.file_digest(file, lambda: hashlib.new(algorithm, header)).hexdigest()
    except PermissionError:
        return quick_version(path)
