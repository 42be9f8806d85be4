"""The Unix sockets that programs of this machine listen on. Linux only."""

import os

from the_loop.sandbox.policy.sandbox_policy import within


def machine_sockets(but_in: list[str]) -> list[str]:
    """A read-only mount does not keep a program from connecting to a socket on it."""
    with open("/proc/net/unix", "rb") as table:
        names = {os.fsdecode(row[row.index(b" /") + 1 : -1]) for row in table if b" /" in row}
    paths = (os.path.realpath(name) for name in names if not name.startswith(("/run/", "/dev/")))
    return [p for p in paths if not (within(p, but_in) or os.path.isfile(p) or os.path.isdir(p))]
