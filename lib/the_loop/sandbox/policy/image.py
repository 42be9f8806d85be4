"""What changes when a container's image takes the place of the machine's files."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence

from the_loop.sandbox.policy.environment import CERTIFICATES, TOOL_HOMES, search_path
from the_loop.sandbox.policy.sandbox_policy import CONTAINERS, within
from the_loop.sandbox.workspace import Workspace

IMAGE_HOME = "/home/the-loop"
_OF_THE_MACHINE = {"PATH", "LD_LIBRARY_PATH", "SHELL", "PYENV_VERSION", *TOOL_HOMES, *CERTIFICATES}


def image_of(space: Workspace) -> str | None:
    """It takes both the repository's `image` and a runtime that the operator has chosen for it."""
    return space.repo.image if space.config.sandbox.runtime in CONTAINERS else None


def image_variables(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in _OF_THE_MACHINE} | {"HOME": IMAGE_HOME}


def bring_program(command: Sequence[str], *, search: bool) -> tuple[list[str], list[str]]:
    """The agent's command as it runs in the image, and the machine's files that it needs there.

    An interpreter, or a program of the system, is the image's. So is a bare name, unless we `search` for it.
    """
    words = [*command]
    if search:
        words[0] = shutil.which(words[0], path=search_path()) or words[0]
    at = int(len(words) > 1 and os.path.isabs(words[1]) and os.path.isfile(words[1]))
    if not (os.path.isabs(words[at]) and os.path.isfile(real := os.path.realpath(words[at]))):
        return words, []
    is_systems = within(real, ("/bin", "/sbin", "/usr/bin", "/usr/sbin"))
    if at or is_systems:
        words[0] = os.path.basename(words[0])
    if is_systems:
        return words, []
    words[at] = real
    # npm puts a program's binaries in other packages of its scope.
    package = re.match(r".*?/node_modules/[^/]+", real)
    return words, [package[0] if package else real]
