"""Run an agent in an item's checkout, and keep its transcript."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from the_loop.agents.known_secrets import redactor
from the_loop.agents.protocol import Answer, Invocation, Request
from the_loop.agents.registry import adapter
from the_loop.agents.unconfined_start import start_outside
from the_loop.base.errors import LoopError
from the_loop.base.tail_buffer import TailBuffer
from the_loop.config.settings import AgentSpec
from the_loop.model.ending import Ending
from the_loop.sandbox.policy.build import build_policy
from the_loop.sandbox.policy.environment import Token, scratch_variables
from the_loop.sandbox.policy.sandbox_policy import SandboxPolicy
from the_loop.sandbox.process.supervise import Cell, Job, Lost, Missing, NotStarted, attend, supervise
from the_loop.sandbox.run import cell_of, explain, new_job
from the_loop.sandbox.workspace import Workspace
from the_loop.state.files import make_folder

TRANSCRIPT_LIMIT = 20_000_000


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
    policy, cell = _protections(space, spec, agent.confines_itself, request.read_only)
    try:
        job = _job(space, agent.headless(request, policy, token.without(environ)), cell, spec, policy)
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

        def read_line(lines: str) -> None:
            nonlocal told
            for line in record(lines).removesuffix("\n").split("\n"):
                listener.read_line(line)
                if listener.conversation and listener.conversation != told:
                    on_conversation(told := listener.conversation)

        try:
            exit_code, cut_short = supervise(
                space,
                job,
                True,
                read_line,
                lambda lines: stderr.add(record(lines)),
                lambda: listener.must_end or should_stop(),
                limits.stall_minutes * 60,
            )
        except Missing as missing:
            return Answer(
                Ending.UNAVAILABLE, f"{missing}: install it, or give its full path in agent.command"
            )
        except NotStarted as error:
            return Answer(Ending.UNAVAILABLE, explain(space, error, True, cell))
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
    policy, cell = _protections(space, spec, agent.confines_itself, read_only=False)
    invocation = agent.interactive(conversation, policy, Token(space.config).without(os.environ))
    return attend(space, {**_job(space, invocation, cell, spec, policy), "stdin": None})


def _protections(
    space: Workspace, spec: AgentSpec, confines_itself: bool, read_only: bool
) -> tuple[SandboxPolicy | None, Cell | None]:
    if not space.config.sandbox.enabled:
        return None, None
    policy = build_policy(space, spec.command or (spec.kind,), read_only)
    return policy, None if confines_itself else cell_of(space, policy, "allowed")


def _job(
    space: Workspace, invocation: Invocation, cell: Cell | None, spec: AgentSpec, policy: SandboxPolicy | None
) -> Job:
    job = new_job(space, invocation.argv, invocation.stdin, cell, spec.env)
    if policy and cell is None:
        invocation, cwd = start_outside(space, spec, policy, invocation)
        job["argv"], job["cwd"] = [*invocation.argv], str(cwd)
        for name in scratch_variables(space):
            del job["env"][name]
    job["env"] |= Token(space.config).without(invocation.env)
    job["interrupt"] = spec.kind == "claude"  # only then does it tell what the run cost
    return job
