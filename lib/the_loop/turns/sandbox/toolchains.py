"""The tools that a confined program needs to read, wherever they are installed."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Collection, Iterator, Sequence

import the_loop
from the_loop.turns.sandbox.bubblewrap import PRIVATE, within
from the_loop.turns.sandbox.environment import CERTIFICATES, TOOL_HOMES, search_path
from the_loop.turns.sandbox.places import MANAGERS, PERSONAL, TOOL_SETTINGS, entries, expand

# What belongs with a `bin`. The rest beside it may be a login, as in ~/.pulumi, or a person's project.
PARTS = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
# Each marks a folder that is an installation and nothing else: conda's, Go's, Java's and Maven's.
MARKS = ("conda-meta", "go.env", "lib/jvm.cfg", "bin/m2.conf")
# Of a project that is on PATH, only the programs are tools.
PROJECT_SIGNS = (".git", ".env")
# Readable anyway, and with links by the thousand. Only in /usr/local/bin do people add their own.
PACKAGED = ("/usr", "/bin", "/sbin", "/lib", "/etc", "/nix", "/gnu", "/snap", "/opt/homebrew")


def toolchains(
    command: Sequence[str], logins: Collection[str], resolve: Callable[[str], str | None]
) -> dict[str, str]:
    """What the command and the environment name, what is installed with it, and what that links to.

    Each name comes with its real path. `resolve` gives that, or None for a name that must stay closed.
    """
    personal = [*map(os.path.realpath, (*expand(PERSONAL), *PRIVATE))]
    managers = [*filter(os.path.exists, expand(MANAGERS))]
    whole = [*PACKAGED, *map(os.path.realpath, managers)]

    def is_no_login(name: str) -> bool:
        return not within(os.path.realpath(name), logins)

    scripts = [word for word in command[1:] if os.path.isabs(word) and os.path.isfile(word)][:1]
    queue = [*_named(command), *managers, *filter(is_no_login, scripts)]
    found, seen = {}, set()
    while queue:
        if (name := queue.pop()) in seen:
            continue
        seen.add(name)
        if (real := resolve(name)) is None or any(within(folder, (real,)) for folder in personal):
            continue
        found[name] = real
        if not within(name, whole):
            queue += _installation(name)
        if name != real:
            queue.append(real)
        elif _is_bin(name) and (name == "/usr/local/bin" or not within(name, whole)):
            queue += filter(is_no_login, _linked_programs(name))
    return found


def _named(command: Sequence[str]) -> Iterator[str]:
    program = shutil.which(command[0], path=search_path()) if command else None
    names = [program or "", sys.executable, f"{sys.base_prefix}/bin", os.path.dirname(the_loop.__file__)]
    names += [os.environ.get(name, "") for name in (*CERTIFICATES, *TOOL_HOMES)]
    for folder in (
        each for name in ("PATH", "LD_LIBRARY_PATH") for each in search_path(name).split(os.pathsep)
    ):
        if any(os.path.exists(f"{folder}/{sign}") for sign in PROJECT_SIGNS):
            names += filter(_is_program, entries(folder, links=False))
        else:
            names.append(folder)
    return filter(os.path.isabs, names + expand(TOOL_SETTINGS))


def _is_program(name: str) -> bool:
    return os.path.isfile(name) and os.access(name, os.X_OK)


def _is_bin(folder: str) -> bool:
    return os.path.basename(folder) in ("bin", "sbin", "condabin")


def _linked_programs(folder: str) -> Iterator[str]:
    for link in entries(folder, links=True):
        target = os.path.normpath(os.path.join(folder, os.readlink(link)))
        if not within(target, (folder, *PACKAGED)) and _is_program(link):
            yield link


def _installation(name: str) -> Iterator[str]:
    if modules := re.match(r".*?/node_modules(?=/)", name):
        yield modules[0]
    folder = name.rstrip("/") if os.path.isdir(name) else os.path.dirname(name)
    prefix = os.path.dirname(folder)
    if not _is_bin(folder) or prefix == "/":
        return
    yield folder
    yield from (f"{prefix}/{part}" for part in PARTS)
    if prefix.count("/") > 1:  # /mnt/share is no program's
        yield f"{prefix}/share"
    if any(os.path.exists(f"{prefix}/{mark}") for mark in MARKS):
        yield prefix
