"""Run checks, `setup` and git in a checkout: confined, limited in time, and leaving nothing behind."""

import math
import os
import sys
from collections.abc import Callable, Sequence

from the_loop.base.structs import JsonStruct
from the_loop.base.tail_buffer import TailBuffer
from the_loop.model.ending import Ending
from the_loop.sandbox.policy.build import build_policy, own_folders
from the_loop.sandbox.policy.environment import PROXIES, Token, environment, scratch_variables
from the_loop.sandbox.policy.sandbox_policy import SandboxPolicy
from the_loop.sandbox.process.supervise import (
    Cell,
    Job,
    Lost,
    Missing,
    Network,
    NotStarted,
    supervise,
)
from the_loop.sandbox.workspace import NoSandbox, Workspace

OUTPUT_LIMIT = 8_000_000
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
    is_own_script: bool = False,
    should_stop: Callable[[], bool] = lambda: False,
) -> Finished:
    """Run a program that the checkout has a say in. Raises NoSandbox if the sandbox or launcher fails."""
    cell = None
    if space.config.sandbox.enabled:
        cell = cell_of(space, build_policy(space, argv[:1], read_only, reuse_scan=is_own_script), network)
    job = new_job(space, argv, stdin, cell)
    out, err = TailBuffer(OUTPUT_LIMIT), TailBuffer(OUTPUT_LIMIT)
    try:
        exit_code, cut_short = supervise(space, job, launched, out.add, err.add, should_stop, math.inf)
    except Missing as missing:
        return Finished(127, "", f"{missing}\n")
    except NotStarted as error:
        raise NoSandbox(explain(space, error, launched, cell)) from None
    except Lost as lost:
        raise NoSandbox(str(lost)) from None  # the check has neither passed nor failed
    return Finished(exit_code, str(out), str(err), cut_short)


def sandbox_problem(space: Workspace) -> str | None:
    """Try the sandbox on this machine, even if it is switched off: None if it confines, else what to do."""
    cell = cell_of(space, build_policy(space, (), read_only=False), "allowed")
    # The scratch folder itself lies outside the policy; only two folders in it are within.
    outside, canary = (space.scratch / f"{name}-{os.getpid()}" for name in ("probe", "canary"))
    script, out = 'read -r line < "$1" && echo "$line"; : > "$0"', TailBuffer(100)
    job = new_job(space, ("/bin/sh", "-c", script, str(outside), str(canary)), "", cell)
    try:
        canary.write_text("canary\n")
        supervise(space, job, False, out.add, TailBuffer(0).add, lambda: False, math.inf)
        breach = "write outside it" if outside.exists() else "read local/" if "canary" in str(out) else None
    except NotStarted as error:
        return explain(space, error, False, cell)
    finally:
        for path in (outside, canary):
            path.unlink(missing_ok=True)
    return breach and f"the sandbox let a program {breach}. {GET_A_SANDBOX}"


def cell_of(space: Workspace, policy: SandboxPolicy, network: Network) -> Cell:
    empty = space.scratch.resolve() / "empty"
    if not empty.exists():
        empty.touch()
    return Cell(
        writable=[*map(str, policy.writable)],
        readable=[*map(str, policy.readable)],
        hidden=[*map(str, policy.hidden)],
        links=[*map(str, policy.links)],
        empty=str(empty),
        network=network,
        domains=[*policy.domains],
    )


def new_job(
    space: Workspace, argv: Sequence[str], stdin: str, cell: Cell | None, names: Sequence[str] = ()
) -> Job:
    """`names` are those of our own variables that it gets too."""
    token = Token(space.config)
    proxies = PROXIES if cell is None or cell["network"] == "open" else ()
    env = {**scratch_variables(space), **environment(space, (*proxies, *names))}
    return Job(
        argv=[*argv],
        cwd=own_folders(space)[0],
        env=token.without(env),
        # What only a cluster's node can know.
        inherit=[name for name in (*names, "CUDA_VISIBLE_DEVICES") if name not in {*env, *token.names}],
        stdin=stdin.encode(errors="replace"),
        hold_stdin=False,
        interrupt=False,
        lease="",
        cell=cell,
        modules=[*filter(os.path.isabs, sys.path)],
    )


def explain(space: Workspace, error: NotStarted, launched: bool, cell: Cell | None) -> str:
    sandbox_spoke = "bwrap" in str(error) or "sandbox-exec" in str(error)
    if launched and space.config.agent.launcher and not sandbox_spoke:
        return f"agent.launcher did not start the program: {error}"
    return f"the sandbox cannot start ({error}). {GET_A_SANDBOX}" if cell else f"cannot start: {error}"
