"""Which paths a program may write, and which it may not even read."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import the_loop
from the_loop.agents.protocol import Walls
from the_loop.rules.errors import LoopError
from the_loop.state.files import make_folder
from the_loop.turns.sandbox.bubblewrap import PRIVATE, within
from the_loop.turns.sandbox.environment import CERTIFICATES, search_path
from the_loop.turns.workspace import Workspace

# Logins, keys, and the files in which people export tokens. `~c` and `~d` are XDG's config and data folders.
SECRETS = """
    ~c/gh ~c/hub ~c/glab-cli ~c/tea ~c/git ~/.netrc ~/.authinfo ~/.cache/git /etc/gitconfig
    ~/.ssh ~/.gnupg ~/.password-store ~/.1password ~c/op ~c/sops ~d/keyrings ~d/python_keyring ~/.pki
    ~/.aws ~/.azure ~c/gcloud ~/.boto ~/.s3cfg ~/.oci ~c/doctl ~c/rclone ~/.kube ~/.docker ~c/containers
    ~/.terraform.d ~/.terraformrc ~/.vault-token ~/.pgpass ~/.my.cnf ~/.cache/huggingface/token
    ~/.pypirc ~/.cargo/credentials ~/.cargo/credentials.toml ~/.gem/credentials ~d/gem/credentials
    ~c/pypoetry/auth.toml ~d/uv/credentials ~c/composer/auth.json
    ~/.codex ~/.gemini ~/.copilot ~/.cursor ~c/github-copilot ~c/claude ~c/anthropic ~d/opencode
    ~c/fish ~d/fish ~d/atuin ~c/zsh ~c/environment.d ~c/systemd ~/.mozilla ~c/google-chrome ~c/chromium
    ~/Library/Keychains ~/Library/LaunchAgents ~/Library/Cookies /etc/shadow /etc/ssh /etc/ssl/private
    /var/spool/cron /var/at/tabs /etc/crontab /etc/cron.d /etc/environment
""".split()  # noqa: SIM905
SECRETS_IN_HOME = re.compile(
    r"\.(bash|zsh|zprofile|zlogin|profile|t?cshrc|kshrc|env|gitconfig|git-credential|claude|.*history|viminfo)"
)
SECRETS_BY_VARIABLE = (
    *("GH_CONFIG_DIR", "GIT_CONFIG_GLOBAL", "NETRC", "GNUPGHOME", "SSH_AUTH_SOCK", "HISTFILE", "XAUTHORITY"),
    *("AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "KUBECONFIG", "DOCKER_CONFIG"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME"),
)
# These also name a company's mirror, which builds need; so they are hidden only if they hold a login.
REGISTRY_SETTINGS = """
    ~/.npmrc ~/.yarnrc ~/.yarnrc.yml ~c/pip/pip.conf ~/.pip/pip.conf /etc/pip.conf ~c/uv/uv.toml ~/.condarc
    ~/.m2/settings.xml ~/.gradle/gradle.properties ~/.bundle/config ~/.cargo/config.toml
""".split()  # noqa: SIM905
LOGIN = re.compile(rb"\w:[^\s/]+@|//[^\s/]+@|auth|token|passw|secret|key|BUNDLE_\w+__(COM|IO|ORG|NET)", re.I)


def build_walls(space: Workspace, command: Sequence[str], read_only: bool) -> tuple[Walls, list[str]]:
    """The walls, with no link left in any path; and the names that must lead where they do outside."""
    own = checkout, *scratch = own_folders(space)
    secrets = set(_secrets(space))
    hidden = secrets | _state(space)
    names = [*map(str, (space.checkout, space.scratch / "tmp", space.scratch / "cache"))]
    readable = {checkout} if read_only else set()
    for name in dict.fromkeys((*map(str, space.readable), *_toolchains(), *_program(command, secrets))):
        real = os.path.realpath(name)
        if not os.path.exists(name) or real in hidden:
            continue
        # A name that passes through the agent's own folders could be bent towards a secret.
        if not any(within(step, own) for step in (real, *(links(name) if real != name else ()))):
            names.append(name)
            # `readable` wins over `hidden` and a private /tmp, so it must hold nothing hidden.
            if within(real, (*hidden, *PRIVATE)) and not any(within(path, (real,)) for path in hidden):
                readable.add(real)
    writable = tuple(map(Path, scratch if read_only else own))
    domains = space.config.sandbox.allowed_domains
    return Walls(Path(checkout), writable, _paths(readable), _paths(hidden), domains), names


def own_folders(space: Workspace) -> list[str]:
    """The checkout, temp and cache folders. A link in place of one is never followed."""
    if space.checkout.is_symlink() or not space.checkout.is_dir():
        raise LoopError(f"the checkout {space.checkout} is missing, or is not a plain folder")
    scratch = space.scratch / "tmp", space.scratch / "cache"
    for folder in scratch:
        if folder.is_symlink() or folder.is_file():
            folder.unlink()
        make_folder(folder)
    return [os.path.realpath(folder) for folder in (space.checkout, *scratch)]


def links(name: str) -> Iterator[str]:
    """Every symbolic link that is followed on the way to `name`, which must exist."""
    here = "/"
    for part in name.split("/"):
        step = os.path.normpath(os.path.join(here, part))
        if os.path.islink(step):
            yield step
            yield from links(os.path.join(here, os.readlink(step)))
            step = os.path.realpath(step)
        here = step


def _paths(paths: Iterable[str]) -> tuple[Path, ...]:
    return tuple(map(Path, sorted(paths)))


def _state(space: Workspace) -> set[str]:
    """Our state root, whose parts may be links to other disks; and the default one, another instance's."""
    root, home = os.path.realpath(space.config.root), os.path.realpath(Path.home())
    names = [f"{home}/.the-loop", *(f"{root}/{part}" for part in ("local", "logs", "portable"))]
    # Hiding all of a home folder would take the toolchains with it, and /tmp is private already.
    if not within(home, (root,)) and root != os.path.realpath("/tmp"):
        names.append(root)
    paths = {os.path.realpath(name) for name in names if os.path.exists(name)}
    return {path for path in paths if not within(path, paths - {path})}


def _secrets(space: Workspace) -> Iterator[str]:
    home = str(Path.home())
    names = [str(space.config.file), space.config.forge.token_file, *map(os.environ.get, SECRETS_BY_VARIABLE)]
    names += _expand(SECRETS, home)
    for folder in {home, os.environ.get("ZDOTDIR", home)}:
        with suppress(OSError):
            names += [f"{folder}/{name}" for name in os.listdir(folder) if SECRETS_IN_HOME.match(name)]
    for name in _expand(REGISTRY_SETTINGS, home):
        with suppress(OSError), open(name, "rb") as file:
            if LOGIN.search(file.read()):
                names.append(name)
    for path in (os.path.realpath(name) for name in names if name and os.access(name, os.R_OK)):
        # People keep their dotfiles elsewhere, and link to them one by one.
        linked = [os.path.realpath(link) for link in _links_in(path) if os.path.isfile(link)]
        yield from (each for each in (path, *linked) if not within(each, ("/dev", "/usr/lib", "/usr/share")))


def _links_in(folder: str) -> list[str]:
    try:
        return [entry.path for entry in os.scandir(folder) if entry.is_symlink()]
    except OSError:
        return []


def _expand(patterns: Sequence[str], home: str) -> list[str]:
    folders = {
        "": {""},
        "~": {home},
        "~c": {f"{home}/.config", os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"},
        "~d": {f"{home}/.local/share", os.environ.get("XDG_DATA_HOME") or f"{home}/.local/share"},
    }
    parts = (pattern.partition("/") for pattern in patterns)
    return [f"{folder}/{rest}" for start, _, rest in parts for folder in folders[start]]


def _toolchains() -> list[str]:
    ours = sys.executable, sys.prefix, sys.base_prefix, os.path.dirname(the_loop.__file__)
    certificates = (os.environ.get(name, "") for name in CERTIFICATES)
    names = str(Path.home()), *ours, *search_path().split(os.pathsep), *certificates
    return list(filter(os.path.isabs, names))


def _program(command: Sequence[str], secrets: set[str]) -> Iterator[str]:
    """The program, the script that it is given, and the installations that they belong to."""
    program = shutil.which(command[0], path=search_path()) if command else None
    scripts = [word for word in command[1:] if os.path.isabs(word) and os.path.isfile(word)][:1]
    for name in (program, *(word for word in scripts if not within(os.path.realpath(word), secrets))):
        if name and os.path.isabs(name):
            yield name
            if os.path.exists(os.path.dirname(name) + "/../pyvenv.cfg"):
                yield os.path.dirname(os.path.dirname(name))
            if modules := re.match(r".*?/node_modules(?=/)", name):
                yield modules[0]
