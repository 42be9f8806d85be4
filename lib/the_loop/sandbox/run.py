"""Run agents, checks and git in an item's checkout: confined, limited in time, and leaving nothing behind."""

import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from the_loop.agents.known_secrets import redactor
from the_loop.agents.protocol import Answer, Invocation, Request, SandboxPolicy
from the_loop.agents.registry import adapter
from the_loop.agents.unconfined_start import start_outside
from the_loop.base.errors import LoopError
from the_loop.base.structs import JsonStruct
from the_loop.base.tail_buffer import TailBuffer
from the_loop.config.settings import AgentSpec
from the_loop.model.ending import Ending
from the_loop.sandbox.policy.build import build_policy, own_folders
from the_loop.sandbox.policy.environment import PROXIES, Token, environment, scratch_variables
from the_loop.sandbox.process.supervise import (
    Cell,
    Job,
    Lost,
    Missing,
    Network,
    NotStarted,
    attend,
    supervise,
)
from the_loop.sandbox.workspace import NoSandbox, Workspace
from the_loop.state.files import make_folder

OUTPUT_LIMIT = 8_000_000
TRANSCRIPT_LIMIT = 20_000_000
GET_A_SANDBOX = (
    "Install bubblewrap (`apt install bubblewrap`, `dnf install bubblewrap`) and allow it user namespaces: "
    "on Ubuntu 24.04 by an AppArmor profile for bwrap, in a container by that container's options."
    if sys.platform == "linux"
    else "It needs /usr/bin/sandbox-exec, which does not work inside another sandbox."
) + " On a machine that holds nothing of value, `sandbox.enabled: false` does without."


class Finished(JsonStruct, frozen=True):
    exit_code: int
    stdout: str  # of more than OUTPUT_LIMIT characters, the end, under a line that says so
    stderr: str
    cut_short: Ending | None = None  # TIMED_OUT, STALLED or STOPPED


def run_confined(
    space: Workspace,
    argv: Sequence[str],
    *,
    stdin: str = "",
    network: Network = "none",
    launched: bool = False,
    read_only: bool = False,
    should_stop: Callable[[], bool] = lambda: False,
) -> Finished:
    """Run a program that the checkout has a say in. Raises NoSandbox if the sandbox or launcher fails."""
    cell = None
    if space.config.sandbox.enabled:
        cell = _cell(space, build_policy(space, argv[:1], read_only), network)
    job = _job(space, Invocation(tuple(argv), stdin), cell)
    out, err = TailBuffer(OUTPUT_LIMIT), TailBuffer(OUTPUT_LIMIT)
    try:
        exit_code, cut_short = supervise(space, job, launched, out.add, err.add, should_stop, math.inf)
    except Missing as missing:
        return Finished(127, "", f"{missing}\n")
    except NotStarted as error:
        raise NoSandbox(_explain(space, error, launched, cell)) from None
    except Lost as lost:
        raise NoSandbox(str(lost)) from None  # the check has neither passed nor failed
    return Finished(exit_code, str(out), str(err), cut_short)


def run_agent(
    space: Workspace,
    spec: AgentSpec,
    request: Request,
    transcript: Path,
    *,
    on_conversation: Callable[[str], None],
    should_stop: Callable[[], bool],
    environ: Mapping[str, str] = os.environ,
) -> Answer:
    """One headless run. Its output, without secrets, is appended to `transcript` as it comes.

    The agent's login is picked from `environ`.
    """
    agent, token, limits = adapter(spec), Token(space.config), space.config.agent
    walls, cell = _protections(space, spec, agent.confines_itself, request.read_only)
    try:
        job = _job(space, agent.headless(request, walls, token.without(environ)), cell, spec, walls)
    except LoopError as error:  # the agent is set up wrongly
        return Answer(Ending.UNAVAILABLE, str(error))
    listener, stderr, told = agent.listener(request, environ), TailBuffer(100_000), None
    secrets = redactor(space.config)
    make_folder(transcript.parent)
    with transcript.open("ab", buffering=0) as file:

        def record(lines: str) -> str:
            if (room := TRANSCRIPT_LIMIT - file.tell()) > 0:
                data = secrets.redact(lines).removesuffix("\n").encode() + b"\n"
                file.write(data if len(data) < room else data[:room] + b"\n[the transcript is full]\n")
            return secrets.redact_values(lines)

        def hear(lines: str) -> None:
            nonlocal told
            for line in record(lines).removesuffix("\n").split("\n"):
                listener.hear(line)
                if listener.conversation and listener.conversation != told:
                    on_conversation(told := listener.conversation)

        try:
            exit_code, cut_short = supervise(
                space,
                job,
                True,
                hear,
                lambda lines: stderr.add(record(lines)),
                lambda: listener.must_end or should_stop(),
                limits.stall_minutes * 60,
            )
        except Missing as missing:
            return Answer(
                Ending.UNAVAILABLE, f"{missing}: install it, or give its full path in agent.command"
            )
        except NotStarted as error:
            return Answer(Ending.UNAVAILABLE, _explain(space, error, True, cell))
        except Lost as lost:
            # It spends an attempt, or a job that outgrows its limits would be paid for without end.
            return Answer(Ending.FAILED, str(lost), listener.answer(1, "").usage)
    answer = listener.answer(exit_code, str(stderr))
    if cut_short is None or listener.must_end:
        return answer
    why = {
        Ending.TIMED_OUT: f"the turn reached agent.turnMinutes ({limits.turn_minutes:g})",
        Ending.STALLED: f"the agent was silent for agent.stallMinutes ({limits.stall_minutes:g})",
        Ending.STOPPED: "the turn was stopped",
    }
    return Answer(cut_short, why[cut_short], answer.usage)


def run_interactive(space: Workspace, spec: AgentSpec, conversation: str) -> int:
    """Hand the conversation to the person at our terminal, on this machine. Returns the agent's exit code."""
    agent = adapter(spec)
    walls, cell = _protections(space, spec, agent.confines_itself, read_only=False)
    invocation = agent.interactive(conversation, walls, Token(space.config).without(os.environ))
    return attend(space, {**_job(space, invocation, cell, spec, walls), "stdin": None})


def sandbox_problem(space: Workspace) -> str | None:
    """Try the sandbox on this machine, even if it is switched off: None if it confines, else what to do."""
    cell = _cell(space, build_policy(space, (), read_only=False), "allowed")
    # The scratch folder itself lies outside the walls; only two folders in it are within.
    outside, canary = (space.scratch / f"{name}-{os.getpid()}" for name in ("probe", "canary"))
    script, out = 'read -r line < "$1" && echo "$line"; : > "$0"', TailBuffer(100)
    job = _job(space, Invocation(("/bin/sh", "-c", script, str(outside), str(canary))), cell)
    try:
        canary.write_text("canary\n")
        supervise(space, job, False, out.add, TailBuffer(0).add, lambda: False, math.inf)
        breach = "write outside it" if outside.exists() else "read local/" if "canary" in str(out) else None
    except NotStarted as error:
        return _explain(space, error, False, cell)
    finally:
        for path in (outside, canary):
            path.unlink(missing_ok=True)
    return breach and f"the sandbox let a program {breach}. {GET_A_SANDBOX}"


def _protections(
    space: Workspace, spec: AgentSpec, confines_itself: bool, read_only: bool
) -> tuple[SandboxPolicy | None, Cell | None]:
    if not space.config.sandbox.enabled:
        return None, None
    walls = build_policy(space, spec.command or (spec.kind,), read_only)
    return walls, None if confines_itself else _cell(space, walls, "allowed")


def _cell(space: Workspace, walls: SandboxPolicy, network: Network) -> Cell:
    empty = space.scratch.resolve() / "empty"
    if not empty.exists():
        empty.touch()
    return Cell(
        writable=[*map(str, walls.writable)],
        readable=[*map(str, walls.readable)],
        hidden=[*map(str, walls.hidden)],
        links=[*map(str, walls.links)],
        empty=str(empty),
        network=network,
        domains=[*walls.domains],
    )


def _job(
    space: Workspace,
    invocation: Invocation,
    cell: Cell | None,
    spec: AgentSpec | None = None,
    walls: SandboxPolicy | None = None,
) -> Job:
    token, names = Token(space.config), spec.env if spec else ()
    cwd, scratch = Path(own_folders(space)[0]), scratch_variables(space)
    if spec and walls and cell is None:
        (invocation, cwd), scratch = start_outside(space, spec, walls, invocation), {}
    proxies = PROXIES if cell is None or cell["network"] == "open" else ()
    env = {**scratch, **environment(space, (*proxies, *names)), **invocation.env}
    return Job(
        argv=[*invocation.argv],
        cwd=str(cwd),
        env=token.without(env),
        # What only a cluster's node can know.
        inherit=[name for name in (*names, "CUDA_VISIBLE_DEVICES") if name not in {*env, *token.names}],
        stdin=invocation.stdin.encode(errors="replace"),
        hold_stdin=False,
        interrupt=spec is not None and spec.kind == "claude",  # only then does it tell what the run cost
        lease="",
        cell=cell,
        modules=[*filter(os.path.isabs, sys.path)],
    )


def _explain(space: Workspace, error: NotStarted, launched: bool, cell: Cell | None) -> str:
    sandbox_spoke = "bwrap" in str(error) or "sandbox-exec" in str(error)
    if launched and space.config.agent.launcher and not sandbox_spoke:
        return f"agent.launcher did not start the program: {error}"
    return f"the sandbox cannot start ({error}). {GET_A_SANDBOX}" if cell else f"cannot start: {error}"
