"""How much memory, temp space and how many processes one sandbox may take.

They are measured, since only root or a systemd session can make the kernel enforce them.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress

import psutil

MOST_PROCESSES = 2048
MOST_TASKS = 16384  # threads too; the kernel enforces it
MEBIBYTE = 1 << 20
_SHARED_MEMORY = ("/dev/zero", "/memfd:", "/SYSV")  # as Linux names such mappings


def memory_limit(configured: int | None) -> int:
    return configured or psutil.virtual_memory().total * 3 // 4


class Limits:
    def __init__(self, memory: int | None, temp_folders: Sequence[int]) -> None:
        """`temp_folders` are descriptors of file systems that are the sandbox's own, and lie in memory."""
        self._memory = memory_limit(memory)
        self._temp = {os.fstat(folder).st_dev: folder for folder in temp_folders}.values()

    def exceeded(self, processes: Sequence[psutil.Process]) -> str | None:
        if len(processes) > MOST_PROCESSES:
            return f"it ran more than {MOST_PROCESSES} processes at once"
        sizes = [*map(os.fstatvfs, self._temp)]
        temp = sum((size.f_blocks - size.f_bfree) * size.f_frsize for size in sizes)
        if temp > self._memory // 2 or not all(size.f_bfree for size in sizes):
            return f"its temp files took {temp // MEBIBYTE} MB, and may take half of sandbox.memory"
        # Each measure is closer than the one before it, and far slower to read.
        measures = _resident, _own_share, *[_without_files] * psutil.LINUX
        if all(temp + _total(processes, measure) > self._memory for measure in measures):
            return f"it used more than {self._memory // MEBIBYTE} MB of memory (sandbox.memory)"
        return None


def _total(processes: Sequence[psutil.Process], measure: Callable[[psutil.Process], int]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += measure(process)
    return total


def _resident(process: psutil.Process) -> int:
    return process.memory_info().rss


def _own_share(process: psutil.Process) -> int:
    try:
        info = process.memory_full_info()
    except psutil.AccessDenied:
        return _resident(process)
    return getattr(info, "pss", info.uss)


def _without_files(process: psutil.Process) -> int:
    """A mapped temp file is counted already, and the kernel can drop the pages of one on disk."""
    try:
        mappings = process.memory_maps()
    except psutil.AccessDenied:
        return _resident(process)
    total = 0
    for each in mappings:
        is_file = each.path.startswith("/") and not each.path.startswith(_SHARED_MEMORY)
        total += min(each.pss, each.anonymous) if is_file else each.pss
    return total
