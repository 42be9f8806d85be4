"""The process that stands between us and a program, so that the program never outlives us.

It reads a job from a pipe, which then serves as a lifeline: when that closes, because we want the program
ended or because we were killed, it ends everything below it. It does the same when the program exits.
Under a launcher there are two: one here that keeps the launcher, and one on the node that keeps the program.
A launcher that dies can leave the node's pipe open, so its watchdog also watches a shared file.

Every import here delays every turn, so all that can wait comes after the program has been started.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import sys

from the_loop.sandbox.runtimes import bubblewrap
from the_loop.sandbox.runtimes.bubblewrap import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable

    from psutil import Process

    from the_loop.sandbox.process.supervise import Job

PYTHON = [sys.executable, "-I", "-S"]
GRACE_SECONDS = 2
NODE_SECONDS = 2 * GRACE_SECONDS + 1  # for a node's watchdog to notice, and to end its program
PROXY_PORT = 61080  # in the sandbox's own network, above the ports that Linux hands out
PR_SET_CHILD_SUBREAPER = 36
MARK = "THE_LOOP_RUN"  # in the environment of all that a run starts
# The last line from a node. A launcher's own status proves nothing: srun exits 0 when its node has died.
ENDED = "the-loop: ended "
ENDING_SIGNALS = (_signal.SIGTERM, _signal.SIGHUP)


def main() -> None:
    lifeline = int(sys.argv[-1])
    os.set_inheritable(lifeline, False)
    with open(lifeline, "rb", closefd=False) as pipe:
        size = pipe.readline() or sys.exit("the launcher must pass its stdin on, and keep it open")
        job: Job = marshal.loads(pipe.read(int(size)))
    sys.path += job["modules"]
    if job["lease"] and not os.path.exists(job["lease"]):
        sys.exit(f"{os.uname().nodename} does not see {job['lease']}; the state root must be shared with it")
    if sys.platform == "linux":
        import ctypes

        # Orphans become our children, so nothing escapes by forking twice.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _signal.pthread_sigmask(_signal.SIG_BLOCK, ENDING_SIGNALS)
    argv, proxy = _confine(job)
    prompt, feed = os.pipe()
    try:
        # bubblewrap enters the checkout itself, once that is safe.
        os.chdir("/" if argv[0] == "bwrap" else job["cwd"])
        child = os.posix_spawnp(
            argv[0],
            argv,
            {name: os.environ[name] for name in job["inherit"] if name in os.environ} | job["env"],
            file_actions=[] if job["stdin"] is None else [(os.POSIX_SPAWN_DUP2, prompt, 0)],
            setsid=job["stdin"] is not None,
            setsigmask=(),
            setsigdef=(_signal.SIGPIPE, _signal.SIGXFSZ),
        )
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}")
    os.close(prompt)
    # Without a clean-up, which would wait for the threads.
    os._exit(_keep(job, child, lifeline, feed, proxy))


def _confine(job: "Job") -> tuple[list[str], _socket.socket | None]:
    """The whole argv, and the socket from which the proxy gets its connections."""
    cell, proxy = job["cell"], None
    if cell is None:
        return job["argv"], None
    if sys.platform == "linux":
        port, prefix = PROXY_PORT, bubblewrap.command(cell, job["cwd"])
        enter = [
            *PYTHON,
            os.path.join(os.path.dirname(bubblewrap.__file__), "bubblewrap_entry.py"),
            cell["network"],
        ]
        if cell["network"] == "allowed":
            proxy, inside = _socket.socketpair()
            os.set_inheritable(inside.fileno(), True)
            enter += [str(inside.detach()), str(port)]
        prefix += [] if cell["network"] == "none" else [*enter, "--"]
    else:
        from the_loop.sandbox.runtimes import seatbelt

        port = 0
        if cell["network"] == "allowed":
            proxy = _socket.socket()
            proxy.bind(("127.0.0.1", 0))
            proxy.listen(128)
            port = proxy.getsockname()[1]
        prefix = seatbelt.command(cell)
    if proxy:
        # Loopback is the sandbox's own, for its test servers, unless the operator has opened ours to it.
        listed = {entry.partition(":")[0] for entry in cell["domains"]}
        direct = ",".join(name for name in ("localhost", "127.0.0.1", "::1") if name not in listed)
        address = f"http://127.0.0.1:{port}"
        for name, value in (("http_proxy", address), ("https_proxy", address), ("no_proxy", direct)):
            job["env"] |= {name: value, name.upper(): value, "NODE_USE_ENV_PROXY": "1"}
    return [*prefix, *job["argv"]], proxy


def _keep(job: "Job", child: int, lifeline: int, feed: int, proxy: _socket.socket | None) -> int:
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)  # Ctrl-C at a terminal is meant for the program
    import threading
    from contextlib import suppress

    over, exited, cut_off, exit_code = threading.Event(), threading.Event(), threading.Event(), 1

    def reap() -> None:
        nonlocal exit_code
        while True:
            pid, status = os.wait()
            if pid == child:
                exit_code = os.waitstatus_to_exitcode(status)
                exited.set()
                over.set()

    def write() -> None:
        with open(feed, "wb", closefd=not job["hold_stdin"]) as pipe:
            pipe.write(job["stdin"] or b"")

    def watch_lease() -> None:
        while not cut_off.wait(0.2):
            os.close(os.open(job["lease"], os.O_RDONLY))  # NFS may answer a mere stat from its cache

    def cut() -> None:
        cut_off.set()
        over.set()

    def start(work: "Callable[[], object]", then: "Callable[[], None]" = lambda: None) -> threading.Thread:
        def run() -> None:
            with suppress(OSError):  # no child is left, or a pipe has closed
                work()
            then()

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    reaper = start(reap)
    start(write)
    start(lambda: os.read(lifeline, 1), then=cut)
    start(lambda: _signal.sigwait(ENDING_SIGNALS), then=cut)
    if job["lease"]:
        start(watch_lease, then=cut)
    if proxy and (cell := job["cell"]):
        start(lambda: _serve(proxy, cell["domains"]))
    over.wait()
    # Only Linux gives us the orphans, so elsewhere note the descendants while their parents are alive.
    known = [] if sys.platform == "linux" else _family(child)
    if job["hold_stdin"]:
        # The node's watchdog goes first: on a signal, srun has the job killed outright and does not wait.
        os.close(feed)
        exited.wait(NODE_SECONDS)
    elif job["interrupt"] and not exited.is_set():
        with suppress(ProcessLookupError):
            os.kill(child, _signal.SIGINT)
        exited.wait(GRACE_SECONDS)
    reaper.join(0.02)
    if sys.platform != "linux":
        end(lambda: list(dict.fromkeys((*known, *_family(child), *marked(os.environ[MARK])))))
    elif reaper.is_alive():
        import psutil

        end(lambda: psutil.Process().children(recursive=True))
    reaper.join(0.2)
    status = exit_code if exit_code >= 0 else 128 - exit_code
    if cut_off.is_set():
        return status or 128 + int(_signal.SIGTERM)  # a program that bows out politely has not finished
    if job["lease"]:
        with suppress(OSError):
            os.write(1, f"{ENDED}{job['env'][MARK]} {status}\n".encode())
    return status


def _serve(proxy: _socket.socket, domains: list[str]) -> None:
    import select

    listener = proxy.fileno()
    if sys.platform == "linux":
        if not (sent := proxy.recvmsg(1, _socket.CMSG_LEN(4))[1]):
            return
        listener = int.from_bytes(sent[0][2], sys.byteorder)
    select.select([listener], [], [])  # most runs never call on the proxy, and need not load it
    from the_loop.sandbox.egress_proxy import serve

    serve(listener, domains)


def _family(child: int) -> "list[Process]":
    """Our descendants, and those in the child's session. macOS hides the mark of its own programs."""
    from contextlib import suppress

    import psutil

    found = psutil.Process().children(recursive=True)
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if os.getsid(pid) == child:
                process = psutil.Process(pid)
                found += [process, *process.children(recursive=True)]
    return found


def marked(prefix: str) -> "list[Process]":
    """The processes whose mark begins so, and their descendants, which may have dropped it."""
    import psutil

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


def end(find: "Callable[[], list[Process]]") -> None:
    """SIGTERM, on which agents and launchers end their own children; then SIGKILL.

    psutil checks a process's start time before each signal, so a pid that has been reused is left alone.
    """
    import time
    from contextlib import suppress

    import psutil

    def alive(process: "Process") -> bool:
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
