"""The first program in a sandbox: it opens the ways out, starts the services, and becomes the job.

Its argument is the socket on which the watchdog tells it what to do. In a container it is run by the image's
Python, which may be as old as 3.8 and has none of our packages.
"""

from __future__ import annotations

import array
import fcntl
import json
import os
import resource
import signal
import socket
import sys
import termios
import time
from contextlib import suppress

SERVICE_SECONDS = 120


def hand_out(channel: socket.socket, ports: list[int], folders: list[str]) -> None:
    """Listen on our own loopback, for the watchdog to accept outside; and let it measure our temp folders."""
    descriptors = [socket.create_server(("127.0.0.1", port), backlog=128).detach() for port in ports]
    descriptors += [os.open(folder, os.O_RDONLY) for folder in folders if os.path.isdir(folder)]
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))] if descriptors else []
    channel.sendmsg([b"%d" % os.getpid()], rights)
    for descriptor in descriptors:
        os.close(descriptor)
    if not channel.recv(1):
        sys.exit("the watchdog is gone")


def shut_abstract_sockets() -> None:
    """These come with the machine's network, and have no file to hide. Needs Landlock of Linux 6.12."""
    import ctypes

    call, create_ruleset, restrict_self = ctypes.CDLL(None).syscall, 444, 446
    scoped_to_abstract_sockets = (ctypes.c_uint64 * 3)(0, 0, 1)
    if (ruleset := call(create_ruleset, scoped_to_abstract_sockets, ctypes.c_size_t(24), 0)) >= 0:
        call(restrict_self, ruleset, 0)


def yield_to_the_machine(most_tasks: int) -> None:
    """For what happens faster than the watchdog looks: the kernel stops a fork bomb, and kills us first."""
    hard = resource.getrlimit(resource.RLIMIT_NPROC)[1]
    if hard == resource.RLIM_INFINITY or hard > most_tasks:
        resource.setrlimit(resource.RLIMIT_NPROC, (most_tasks, most_tasks))
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")


def be_init(channel: socket.socket) -> None:
    """A container's first process must reap orphans and pass signals on. Returns in its child."""
    import threading

    if not (child := os.fork()):
        return

    def die_with_watchdog() -> None:
        with suppress(OSError):
            channel.recv(1)
        os._exit(1)

    threading.Thread(target=die_with_watchdog, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda number, _: os.kill(child, number))
    # A terminal's Ctrl-C reaches the child by itself.
    signal.signal(signal.SIGINT, signal.SIG_IGN if os.isatty(0) else signal.getsignal(signal.SIGTERM))
    while (ended := os.wait())[0] != child:
        pass
    os._exit(os.WEXITSTATUS(ended[1]) if os.WIFEXITED(ended[1]) else 128 + os.WTERMSIG(ended[1]))


def is_open(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("localhost", port), 1):
        return True
    return False


def start_service(name: str, command: str, port: int, ready: str, env: dict[str, str]) -> str | None:
    """Returns what went wrong, which its log ends with too."""
    import subprocess

    os.makedirs(folder := os.path.join(env["TMPDIR"], "services"), exist_ok=True)
    deadline = time.monotonic() + SERVICE_SECONDS
    with open(os.path.join(folder, f"{name}.log"), "a+", errors="replace") as log:

        def start(script: str) -> subprocess.Popen[bytes]:
            argv = ["/bin/sh", "-ec", script]
            return subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env)

        def is_ready() -> bool:
            with suppress(subprocess.TimeoutExpired):
                return not ready or start(ready).wait(deadline - time.monotonic()) == 0
            return False

        def failed(how: str) -> str:
            log.seek(0)
            output = log.read()[-2000:]
            print(problem := f"The service {name} {how}.", file=log)
            return f"{problem}\n{output}"

        if is_open(port):  # the tests would run against someone else's data
            return failed(f"was not started, since port {port} is in use")
        service = start(command)
        while not ((has_port := is_open(port)) and is_ready()):
            # With status 0 it may have left a daemon.
            if (status := service.poll()) or time.monotonic() > deadline:
                what = "pass its `ready` command" if has_port else f"open port {port}"
                why = f"exited with status {status}" if status else f"took over {SERVICE_SECONDS} seconds"
                return failed(f"did not {what}: it {why}")
            time.sleep(0.05)
    return None


def main() -> None:
    channel = socket.socket(socket.AF_UNIX)
    channel.connect(sys.argv[1])
    with channel.makefile("rb") as reader:
        order = json.loads(reader.readline())
    hand_out(channel, order["ports"], order["temp"])
    if order["most_tasks"]:
        yield_to_the_machine(order["most_tasks"])
    if order["shares_network"]:
        shut_abstract_sockets()
    if os.getpid() == 1:
        be_init(channel)
    elif os.isatty(0):  # the sandbox's own terminal
        with suppress(OSError):
            os.setsid()
        with suppress(OSError):
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # An image brings variables of its own, and Docker adds the operator's proxies.
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    env.update(order["env"])
    argv = order["argv"]
    for name, command, port, ready in order["services"]:
        if problem := start_service(name, command, port, ready, env):
            if order["needs_services"]:
                argv = [*order["announce"], "/bin/sh", "-c", 'printf "%s\\n" "$0" >&2; exit 1', problem]
                break
            print(problem, file=sys.stderr, flush=True)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvpe(argv[0], argv, {**env, **order["gateway_env"]})


if __name__ == "__main__":
    main()
