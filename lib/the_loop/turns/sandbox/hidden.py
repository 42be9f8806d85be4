"""What a confined program may not read, as real paths."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from the_loop.config.model import Config
from the_loop.turns.sandbox.bubblewrap import within
from the_loop.turns.sandbox.environment import search_path
from the_loop.turns.sandbox.places import SECRETS, SYSTEM, TOOL_SETTINGS, entries, expand

SECRETS_IN_HOME = re.compile(
    r"\.(bash|zsh|zprofile|zlogin|profile|t?cshrc|kshrc|env|gitconfig|git-credential|claude|.*history|viminfo)"
)
SECRETS_BY_VARIABLE = (
    *("GH_CONFIG_DIR", "GIT_CONFIG_GLOBAL", "NETRC", "GNUPGHOME", "SSH_AUTH_SOCK", "HISTFILE", "XAUTHORITY"),
    *("AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "KUBECONFIG", "DOCKER_CONFIG"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME"),
)
SETTINGS_IN_PREFIX = ("etc/npmrc", ".condarc", "pip.conf")
LOGIN = re.compile(
    rb"\w:[^\s/]+@|//[^\s/]+@|auth(?!or\b)|token|passw|secret|key|BUNDLE_\w+__(COM|IO|ORG|NET)|\[env\]", re.I
)


def private_areas() -> set[str]:
    """The home folder, wherever it is, and every top-level folder that is not the system's."""
    system = [*map(os.path.realpath, SYSTEM.split())]
    names = str(Path.home()), *(f"/{name}" for name in os.listdir("/"))
    paths = {os.path.realpath(name) for name in names if os.path.exists(name)}
    return {path for path in paths if not any(within(folder, (path,)) for folder in system)}


def state(config: Config) -> set[str]:
    """Our state root, whose parts may be links to other disks; and the default one, another instance's."""
    root, home = os.path.realpath(config.root), os.path.realpath(Path.home())
    names = [f"{home}/.the-loop", *(f"{root}/{part}" for part in ("local", "logs", "portable"))]
    # Such a root holds much else, and is closed already.
    if not within(home, (root,)) and root != os.path.realpath("/tmp"):
        names.append(root)
    return {os.path.realpath(name) for name in names if os.path.exists(name)}


def secrets(config: Config) -> Iterator[str]:
    home = str(Path.home())
    names = [str(config.file), config.forge.token_file, *map(os.environ.get, SECRETS_BY_VARIABLE)]
    names += expand(SECRETS)
    for folder in {home, os.environ.get("ZDOTDIR", home)}:
        with suppress(OSError):
            names += [f"{folder}/{name}" for name in os.listdir(folder) if SECRETS_IN_HOME.match(name)]
    prefixes = map(os.path.dirname, search_path().split(os.pathsep))
    installed = (f"{prefix}/{rest}" for prefix in prefixes for rest in SETTINGS_IN_PREFIX)
    for name in (*expand(TOOL_SETTINGS), *installed):
        with suppress(OSError), open(name, "rb") as file:
            if name not in config.sandbox.readable and LOGIN.search(file.read()):
                names.append(name)
    for path in (os.path.realpath(name) for name in names if name and os.access(name, os.R_OK)):
        # People keep their dotfiles elsewhere, and link to them one by one.
        linked = [os.path.realpath(link) for link in entries(path, links=True) if os.path.isfile(link)]
        yield from (each for each in (path, *linked) if not within(each, ("/dev", "/usr/lib", "/usr/share")))
