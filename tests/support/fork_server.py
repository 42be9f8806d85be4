"""A process that imports the product once and forks for each command. Importing is half of a command's cost.

`running(module)` starts one. That module's `__main__` calls `serve` with what a child should do.
"""

import gc
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import traceback
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import the_loop

ROOT = Path(__file__).resolve().parents[2]
NOT_PRELOADED = (".web", ".admin", ".commands.", "__main__", "bubblewrap_entry")


@contextmanager
def running(module):
    """Yields a socket. Each message on it forks a child, which is given the message's descriptors."""
    ours, theirs = socket.socketpair()
    code = "import runpy, sys; sys.path.append(sys.argv[1]); runpy.run_module(sys.argv[2], None, '__main__')"
    argv = [sys.executable, "-I", "-c", code, ROOT, module]
    with subprocess.Popen(argv, env={}, cwd="/", stdin=theirs), ours:
        theirs.close()
        yield ours


def fork(server, *descriptors):
    socket.send_fds(server, [b"."], descriptors)


def serve(run):
    for module in pkgutil.walk_packages(the_loop.__path__, "the_loop."):
        if not any(part in module.name for part in NOT_PRELOADED):
            import_module(module.name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(0))
    while descriptors := socket.recv_fds(requests, 1, 8)[1]:
        if os.fork() == 0:
            try:
                requests.close()
                os.setsid()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                run(*descriptors)
            except SystemExit:
                pass
            except BaseException:
                traceback.print_exc()
            os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
