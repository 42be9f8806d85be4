"""Start a program, hold it to its limits, and see to it that nothing of it is left."""

import hashlib
import marshal
import math
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal, TypedDict

import the_loop
from the_loop.base.errors import LoopError
from the_loop.base.tail_buffer import TailBuffer
from the_loop.model.ending import Ending
from the_loop.sandbox.policy.environment import Token, search_path
from the_loop.sandbox.process import watchdog
from the_loop.sandbox.process.pipes import follow
from the_loop.sandbox.runtimes import bubblewrap
from the_loop.sandbox.workspace import Workspace
from the_loop.state.files import make_folder

Network = Literal["none", "allowed", "open"]
Sink = Callable[[str], None]

WATCHDOG = [
    *watchdog.PYTHON,
    "-c",
    "import sys; sys.path.append(sys.argv[1]); from the_loop.sandbox.process.watchdog import main; main()",
    str(Path(the_loop.__file__).parent.parent),
]
# The last step before the program, past any queue and sandbox. What fails before it is not the program.
STARTED, MISSING = "the-loop: started\n", "the-loop: missing\n"
ANNOUNCE = [
    "/bin/sh",
    "-c",
    # For a name that is also a builtin, such as `echo`, `command -v` gives no path.
    'if found=$(command -v "$1") && { [ -x "$found" ] || [ "$found" = "${found#*/}" ]; }; '
    f'then printf "{STARTED}"; exec "$@"; fi; printf "{MISSING}"',
    "the-loop",
]


class Cell(TypedDict):
    """The policy in plain types, which the watchdog can read without importing anything."""

    writable: list[str]
    readable: list[str]
    hidden: list[str]
    links: list[str]  # to make again where their folder is replaced
    empty: str  # a file to show in place of a hidden one
    network: Network
    domains: list[str]


class Job(TypedDict):
    argv: list[str]
    cwd: str
    env: dict[str, str]
    inherit: list[str]  # further variables, from wherever the watchdog runs
    stdin: bytes | None  # None for our terminal
    hold_stdin: bool  # as the lifeline of another watchdog
    interrupt: bool  # to end it, try SIGINT first
    lease: str  # on a node: a file that exists for as long as the program may run
    cell: Cell | None
    modules: list[str]  # where the watchdog finds psutil


class NotStarted(LoopError):
    """The launcher or the sandbox failed. The message is what it said."""


class Lost(LoopError):
    """The launcher ended before its program did."""


class Missing(LoopError):
    """There is no such program."""


def supervise(
    space: Workspace,
    job: Job,
    launched: bool,
    out: Sink,
    err: Sink,
    should_stop: Callable[[], bool],
    stall: float,
) -> tuple[int, Ending | None]:
    """Run the job, and pass on its output in whole lines. Returns its exit code, and what cut it short."""
    settings, cell = space.config.agent, job["cell"]
    launched = launched and bool(settings.launcher)
    # Where bubblewrap has no proxy it needs no watchdog, which saves starting Python for each git call.
    direct = sys.platform == "linux" and not launched and cell is not None and cell["network"] == "none"
    # The monotonic clock stands still while the machine sleeps.
    began = heard = math.inf if launched else time.monotonic()
    program, job["argv"] = job["argv"][0], [*ANNOUNCE, *job["argv"]]
    announced, launcher_said = "", TailBuffer(2000)
    status: int | None = None  # as the node's watchdog gives it
    cut: Ending | None = None
    with _marked_run(space, job) as (env, note):
        find = partial(watchdog.marked, env[watchdog.MARK])
        if direct and cell:
            argv, env, data = bubblewrap.command(cell, job["cwd"]) + job["argv"], job["env"], job["stdin"]
        else:
            argv, data = [*WATCHDOG, "0"], _pack(_under_launcher(space, job, env, note) if launched else job)
        with _started(argv, env) as process:
            for stream, lines in follow(process, data or b"", hold_stdin=not direct):
                now = time.monotonic()
                if stream == "out" and launched:
                    lines, status = _before_end(lines, env[watchdog.MARK]) if status is None else ("", status)
                if stream == "out" and not announced:
                    before, announced, lines = lines.partition(MISSING if MISSING in lines else STARTED)
                    launcher_said.add(before)
                    began = now if announced else began
                elif stream == "err":
                    launcher_said.add(lines)
                if lines:
                    (out if stream == "out" else err)(lines)
                if stream:
                    heard = now if announced else heard
                elif cut is None:
                    if now - began > settings.turn_minutes * 60:
                        cut = Ending.TIMED_OUT
                    elif now - heard > stall:
                        cut = Ending.STALLED
                    elif should_stop():
                        cut = Ending.STOPPED
                    if cut and direct:
                        watchdog.end(find)
                    elif cut and process.stdin:
                        process.stdin.close()
        if process.returncode < 0:  # the watchdog was killed
            watchdog.end(find)
    if announced == MISSING:
        raise Missing(f"{program} was not found, or cannot be run")
    if not announced and cut is None:
        raise NotStarted(str(launcher_said).strip() or f"exit status {process.returncode}")
    if launched and status is None and cut is None:
        said = str(launcher_said).strip()
        raise Lost(f"agent.launcher lost the job, as when a node fails or a job is cancelled. {said}".strip())
    return process.returncode if status is None else status, cut


def _before_end(lines: str, mark: str) -> tuple[str, int | None]:
    """The program's part of the output, and its exit code if the node's last line is here."""
    end = re.search(rf"{watchdog.ENDED}{mark} (\d+)", lines)
    return (lines[: end.start()], int(end[1])) if end else (lines, None)


def attend(space: Workspace, job: Job) -> int:
    """Run the job on our terminal."""
    theirs, ours = os.pipe()
    with _marked_run(space, job) as (env, _), open(ours, "wb") as lifeline:
        process = subprocess.Popen([*WATCHDOG, str(theirs)], env=env, pass_fds=[theirs])
        os.close(theirs)
        lifeline.write(_pack(job))
        lifeline.flush()
        interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            return process.wait()
        finally:
            signal.signal(signal.SIGINT, interrupt)


def end_survivors(space: Workspace) -> None:
    """End all that earlier, killed runs of this item left running. Call it under the item's turn lock."""
    if notes := list(space.scratch.glob("running-*")):
        watchdog.end(lambda: watchdog.marked(_item_mark(space)))
        for note in notes:
            note.unlink(missing_ok=True)
        if space.config.agent.launcher:
            time.sleep(watchdog.NODE_SECONDS)  # a node is out of our reach, but sees that its note is gone


def _item_mark(space: Workspace) -> str:
    return hashlib.sha256(os.fsencode(f"{space.config.root.resolve()} {space.ref}")).hexdigest()[:24]


@contextmanager
def _marked_run(space: Workspace, job: Job) -> Iterator[tuple[dict[str, str], Path]]:
    """Mark the job, and leave a note until it has surely ended. Yields the watchdog's variables too."""
    mark = _item_mark(space) + os.urandom(6).hex()
    note = space.scratch / f"running-{mark[-12:]}"
    make_folder(space.scratch)
    note.touch()
    job["env"][watchdog.MARK] = mark
    yield Token(space.config).without(os.environ) | {"PATH": search_path(), watchdog.MARK: mark}, note
    note.unlink(missing_ok=True)


def _under_launcher(space: Workspace, job: Job, env: dict[str, str], note: Path) -> Job:
    """The job travels on the launcher's stdin, so that no queue's records hold its prompt or variables."""
    words = (word.replace("{ref}", space.ref) for word in space.config.agent.launcher)
    argv = [*(word.replace("{checkout}", str(space.checkout)) for word in words), *WATCHDOG, "0"]
    # Not in the checkout, since a launcher runs outside the sandbox.
    cwd = str(space.config.file.parent)
    return {
        **job,
        "argv": argv,
        "cwd": cwd,
        "env": env,
        "stdin": _pack({**job, "lease": str(note)}),
        "hold_stdin": True,
        "interrupt": False,
        "cell": None,
    }


def _pack(job: Job) -> bytes:
    data = marshal.dumps(dict(job))
    return b"%d\n%b" % (len(data), data)


@contextmanager
def _started(argv: list[str], env: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    pipe = subprocess.PIPE
    try:
        # In its own session, to outlast a kill of our process group.
        process = subprocess.Popen(
            argv, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd="/", start_new_session=True
        )
    except OSError as error:
        raise NotStarted(f"{argv[0]}: {error.strerror}") from None
    with process:
        try:
            yield process
        except BaseException:
            process.terminate()
            raise
