"""Atomic writes, and locks that die with their process."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path


def now() -> datetime:
    """To the second, as forges give it."""
    return datetime.now(UTC).replace(microsecond=0)


def make_folder(path: Path) -> None:
    """Private at every level that it creates, since state holds the text and code of private repositories."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_whole(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace the file in one step. A `durable` write also survives a power cut once this returns."""
    make_folder(path.parent)
    temporary = path.with_name(f"{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    if durable:
        sync_folder(path.parent)


@contextmanager
def lock(path: Path, *, patience: float | None = None, keep: bool = False) -> Iterator[bool]:
    """Hold the lock and yield True; or yield False once `patience` seconds have passed without it.

    Unless `keep` is set, the holder removes the file before unlocking.
    """
    with _locked_file(path, None if patience is None else time.monotonic() + patience) as descriptor:
        try:
            yield descriptor is not None
        finally:
            if descriptor is not None and not keep and _is_at(descriptor, path):
                path.unlink()


@contextmanager
def lock_descriptor(path: Path) -> Iterator[int]:
    """Wait for the lock. A child that is handed the descriptor keeps the lock, should we be killed."""
    with _locked_file(path, None) as descriptor:
        assert descriptor is not None, "there was no deadline"
        yield descriptor


@contextmanager
def _locked_file(path: Path, deadline: float | None) -> Iterator[int | None]:
    """The lock is the file currently at the path, and only its holder removes it.

    A waiter that locks a removed file starts over, or it and a newcomer would both hold the lock.
    """
    while True:
        make_folder(path.parent)
        with path.open("ab") as file:
            held = _flock(file.fileno(), deadline)
            if not held or _is_at(file.fileno(), path):
                yield file.fileno() if held else None
                return


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def _flock(descriptor: int, deadline: float | None) -> bool:
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if deadline is None else fcntl.LOCK_NB))
            return True
        except BlockingIOError:
            if time.monotonic() >= (deadline or 0):
                return False
            time.sleep(0.01)


def is_locked(path: Path) -> bool:
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return False
    with file:
        try:
            # Shared, so that two callers of this function do not see each other as the holder.
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def remove_tree(path: Path) -> None:
    """Follows no link, and copes with the read-only folders that some package managers leave."""
    if path.is_symlink():
        path.unlink()
    elif path.exists():
        import subprocess

        # shutil.rmtree overflows the stack in a deep tree, which any test in a checkout can leave.
        script = 'rm -rf "$0" 2>/dev/null || { chmod -R u+rwX "$0"; rm -rf "$0"; }'
        done = subprocess.run(["/bin/sh", "-c", script, path.absolute()], cwd="/", capture_output=True)
        if done.returncode:
            raise OSError(done.stderr.decode(errors="replace").strip()[-500:])
