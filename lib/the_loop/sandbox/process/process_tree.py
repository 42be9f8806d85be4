"""Find the processes of a run, and end them."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import psutil
from psutil import Process

from the_loop.sandbox.policy.sandbox_policy import MARK
from the_loop.sandbox.process.job import GRACE_SECONDS


def descendants() -> list[Process]:
    return Process().children(recursive=True)


def with_descendants(process: Process) -> list[Process]:
    with suppress(psutil.Error):
        if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            return [process, *process.children(recursive=True)]
    return []


def family(child: int) -> list[Process]:
    """Our descendants, and those in the child's session. macOS hides the mark of its own programs."""
    found = descendants()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if os.getsid(pid) == child:
                process = psutil.Process(pid)
                found += [process, *process.children(recursive=True)]
    return found


def marked(prefix: str) -> list[Process]:
    """The processes whose mark begins so, and their descendants, which may have dropped it."""
    found: dict[Process, None] = {}
    for pid in psutil.pids():
        try:
            process = psutil.Process(pid)
            if (
                pid != os.getpid()
                and process not in found
                and process.environ().get(MARK, "").startswith(prefix)
            ):
                found |= dict.fromkeys((process, *process.children(recursive=True)))
        except (psutil.Error, OSError):
            continue
    return list(found)


def end(find: Callable[[], list[Process]]) -> None:
    """SIGTERM, on which agents and launchers end their own children; then SIGKILL.

    psutil checks a process's start time before each signal, so a pid that has been reused is left alone.
    """

    def alive(process: Process) -> bool:
        with suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    left = find()  # parents first, so that each hears of the end before its children vanish
    for process in left:
        with suppress(psutil.Error):
            # bubblewrap would die of it, and take the program along before that could tidy up.
            if process.name() != "bwrap":
                process.terminate()
    began = time.monotonic()
    # The second limit is for a process that not even SIGKILL ends, such as one stuck on a dead disk.
    while left and (waited := time.monotonic() - began) < 3 * GRACE_SECONDS:
        if waited > GRACE_SECONDS:
            for process in {*left, *find()}:
                with suppress(psutil.Error):
                    process.kill()
        time.sleep(0.01)
        left = [*filter(alive, left)] or [*filter(alive, find())]
