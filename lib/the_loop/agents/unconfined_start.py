"""Claude Code and Codex confine their tools, but run outside the sandbox themselves.

So nothing that those tools can write may have a say in how they start: not a cache, the temp folder or the
checkout. The variables that name the item's caches go to the tools alone.
"""

import json
import os
import shlex
import shutil
from pathlib import Path

from the_loop.agents.protocol import Invocation
from the_loop.base.errors import LoopError
from the_loop.config.settings import AgentSpec
from the_loop.sandbox.policy.environment import scratch_variables, search_path
from the_loop.sandbox.policy.sandbox_policy import SandboxPolicy
from the_loop.sandbox.workspace import Workspace
from the_loop.state.files import make_folder, write_whole

# Each takes the program, or the place to fetch it from, from files in the working folder.
RUNNERS = {
    "npx",
    "npm",
    "pnpx",
    "pnpm",
    "yarn",
    "bunx",
    "bun",
    "mise",
    "asdf",
    "volta",
    "direnv",
    "nix-shell",
}


def start_outside(
    space: Workspace, spec: AgentSpec, policy: SandboxPolicy, invocation: Invocation
) -> tuple[Invocation, Path]:
    """The invocation as it is safe to run, and the folder to run it in."""
    own = space.scratch / "own"  # beside the tools' folders, and hidden from them
    make_folder(own)
    for_tools, argv = scratch_variables(space), invocation.argv
    env, checkout = {"TMPDIR": str(own), **invocation.env}, space.checkout.resolve()
    command = spec.command or (spec.kind,)
    if spec.kind == "codex":
        pairs = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in for_tools.items())
        options = f"--cd={checkout}", *(f"--config=shell_environment_policy.set.{pair}" for pair in pairs)
        at = len(command) + 1  # after the subcommand
        return Invocation((*argv[:at], *options, *argv[at:]), invocation.stdin, env), own
    # Claude Code works where it is started, and gives its shell a TMPDIR itself.
    _refuse_runner(command)
    del for_tools["TMPDIR"]
    lines = [f"export {name}={shlex.quote(value)}\n" for name, value in for_tools.items()]
    # Each command gets empty folders of its own in place of the hidden ones.
    for link in policy.links:
        folder, target, name = (shlex.quote(str(path)) for path in (link.parent, link.readlink(), link))
        lines.append(
            f"[ -e {name} ] || {{ mkdir -p {folder} && ln -s -- {target} {name}; }} 2>/dev/null || :\n"
        )
    write_whole(own / "tools.sh", os.fsencode("".join(lines)), durable=False)
    return Invocation(argv, invocation.stdin, env | {"CLAUDE_ENV_FILE": str(own / "tools.sh")}), checkout


def _refuse_runner(command: tuple[str, ...]) -> None:
    for word in command:
        program = Path(shutil.which(word, path=search_path()) or word)
        if program.name in RUNNERS or program.parent.name == "shims":
            raise LoopError(
                f"{program} lets files in the checkout choose what it runs, and Claude Code runs outside the "
                "sandbox: install Claude Code, and give the program's own full path in agent.command"
            )
