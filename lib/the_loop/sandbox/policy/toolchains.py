"""The tools that a confined program needs to read, wherever they are installed."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from pathlib import Path

import the_loop
from the_loop.sandbox.policy import known_paths
from the_loop.sandbox.policy.environment import CERTIFICATES, TOOL_HOMES, search_path
from the_loop.sandbox.policy.known_paths import entries, expand, inside
from the_loop.sandbox.policy.programs import (
    ACTIVATION_SCRIPTS,
    DOWNLOAD_MARKS,
    ENVIRONMENT_MARKS,
    installed_parts,
    is_built,
)
from the_loop.sandbox.policy.sandbox_policy import PRIVATE, within
from the_loop.sandbox.policy.secret_paths import file_holds_login

BINS = ("bin", "sbin", "condabin")
ALTERNATIVES = "/etc/alternatives"
# Readable anyway.
PACKAGED = ("/usr", "/bin", "/sbin", "/lib", "/nix", "/gnu", "/snap")


class Toolchains:
    """What the command and the environment name, what is installed with it, and what that links to.

    `resolve` gives a name's real path, or None for a name that must stay closed.
    """

    def __init__(
        self,
        command: Sequence[str],
        environ: Mapping[str, str],
        logins: Collection[str],
        resolve: Callable[[str], str | None],
    ) -> None:
        self.shown: dict[str, str] = {}  # each name, with its real path
        self.not_programs: set[str] = set()  # in a `bin` that is shown, such as a venv's `activate`
        self.settings_with_login: set[str] = set()
        self._logins, self._resolve = logins, resolve
        self._personal = [*map(os.path.realpath, (*expand(known_paths.PERSONAL), *PRIVATE))]
        self._personal_bins = [*map(os.path.realpath, expand(known_paths.PERSONAL_BINS))]
        self._installed: list[str] = []
        self._prefixes: set[str] = set()

        for name in (*expand(known_paths.SYSTEM_FILES), os.path.dirname(the_loop.__file__)):
            self._show(name)
        self._add_settings(expand(known_paths.TOOL_SETTINGS))
        self._add_managers(environ)
        for name in filter(os.path.isabs, (environ.get(name, "") for name in CERTIFICATES)):
            self._show(name)
        folders = f"{search_path()}:{search_path('LD_LIBRARY_PATH')}:{sys.base_prefix}/bin:{ALTERNATIVES}"
        for folder in dict.fromkeys(filter(os.path.isdir, (*folders.split(":"), *_linkers_folders()))):
            self._add_folder(folder)
        program = shutil.which(command[0], path=search_path()) if command else None
        scripts = [word for word in command[1:] if os.path.isabs(word) and os.path.isfile(word)][:1]
        programs = program or "", sys.executable, *filter(self._is_no_login, scripts)
        for name in filter(os.path.isabs, programs):
            self._add_program(name, is_wanted=True)

    def _show(self, name: str) -> str | None:
        real = self.shown.get(name) or self._resolve(name)
        if real is None or any(within(folder, (real,)) for folder in self._personal):
            return None
        self.shown[name] = real
        return real

    def _is_no_login(self, name: str) -> bool:
        return not within(os.path.realpath(name), self._logins)

    def _is_installed(self, name: str) -> bool:
        return within(os.path.realpath(name), (*PACKAGED, *self._installed))

    def _add_settings(self, names: list[str]) -> None:
        for name in names:
            if file_holds_login(name):
                self.settings_with_login.add(os.path.realpath(name))
            else:
                self._show(name)

    def _add_managers(self, environ: Mapping[str, str]) -> None:
        homes = {name: environ[name] for name in TOOL_HOMES if os.path.isabs(environ.get(name, ""))}
        moved = [homes.pop(name) for name in known_paths.MANAGER_VARIABLES if name in homes]
        downloads = [*expand(known_paths.DOWNLOADS), *homes.values()]
        for root in dict.fromkeys((*expand(known_paths.MANAGERS), *moved)):
            self._add_parts(inside(root, known_paths.MANAGER_PARTS))
            downloads += inside(root, known_paths.MANAGER_VERSIONS)
        for folder in downloads:
            self._add_prefix(folder, is_download=True)

    def _add_parts(self, parts: list[str]) -> None:
        for part in parts:
            if os.path.realpath(part) not in self._personal_bins and (real := self._show(part)):
                self._installed.append(real)

    def _add_prefix(self, prefix: str, *, is_download: bool = False) -> None:
        if prefix == "/" or prefix in self._prefixes:
            return
        self._prefixes.add(prefix)
        self._add_settings(inside(prefix, known_paths.INSTALLED_SETTINGS))
        if not self._is_installed(prefix):
            self._add_parts(installed_parts(prefix, is_download=is_download))
        if inside(prefix, ENVIRONMENT_MARKS):
            self.not_programs.update(inside(os.path.realpath(f"{prefix}/bin"), ACTIVATION_SCRIPTS))

    def _add_installation(self, folder: str) -> None:
        """Of the programs or libraries in this folder."""
        if modules := re.match(r".*?/node_modules(?=/)", f"{folder}/"):
            self._add_parts([modules[0]])
            self._add_settings(inside(modules[0], "npm/npmrc"))
        elif os.path.basename(folder) in (*BINS, "lib", "lib64"):
            self._add_prefix(os.path.dirname(folder))
        elif not self._is_installed(folder) and inside(folder, DOWNLOAD_MARKS):
            self._add_prefix(folder)

    def _add_folder(self, folder: str) -> None:
        """One that programs or libraries are looked for in."""
        if (real := self._resolve(folder)) is None:
            return
        for each in (os.path.normpath(folder), real):
            self._add_installation(each)
        if within(real, (*PACKAGED, ALTERNATIVES)):
            self._show(folder)
            links = _links_out_of_the_system(real)
        elif self._is_installed(real):
            self._show(folder)
            links = _links_out_of(real, self._installed)
        else:
            links, others = entries(folder, links=True), entries(folder, links=False)
            built = [*filter(is_built, others)]
            # Each name costs a mount, so take the folder if it holds nothing else, as ~/.cargo/bin.
            for name in [folder] if built == others and real not in self._personal_bins else built:
                self._show(name)
        for link in links:
            if os.path.isfile(link) and self._is_no_login(link):
                self._add_program(link)

    def _add_program(self, name: str, *, is_wanted: bool = False) -> None:
        if (real := self._resolve(name)) is None:
            return
        for each in (name, real):
            self._add_installation(os.path.dirname(each))
        if is_wanted or self._is_installed(real) or is_built(real):
            self._show(name)
            self.not_programs.discard(real)


@cache
def _linkers_folders() -> list[str]:
    """Where the system looks for libraries outside its own folders, as in /opt."""
    files = (Path(name) for name in expand("/etc/ld.so.conf.d/*.conf") if os.access(name, os.R_OK))
    folders = (line for file in files for line in re.findall(r"(?m)^/\S+", file.read_text(errors="replace")))
    return [folder for folder in folders if not within(folder, PACKAGED)]


def _links_out_of(folder: str, known: Collection[str]) -> list[str]:
    starts = tuple(f"{each}/" for each in (folder, ALTERNATIVES, *PACKAGED, *known))
    return [
        link
        for link in entries(folder, links=True)
        if not os.path.normpath(os.path.join(folder, os.readlink(link))).startswith(starts)
    ]


@cache
def _links_out_of_the_system(folder: str) -> list[str]:
    """Such as to a browser in /opt. The system has links by the thousand, and they seldom change."""
    return _links_out_of(folder, ())
