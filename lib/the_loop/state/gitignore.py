"""The ignore rules for the state root, and whether git agrees with them."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from the_loop.base.errors import LoopError
from the_loop.base.structs import OutputStruct
from the_loop.state.path_kind import StatePath
from the_loop.state.paths import ALL_PATHS, LOCAL_FOLDERS, is_local


class Finding(OutputStruct, frozen=True):
    path: str  # from the top of the repository; with a `*` if no such file exists yet
    problem: Literal["not-ignored", "tracked", "ignored"]
    rule: str | None  # `file:line:pattern`, if a rule is at fault
    fix: str


def _literal(path: str) -> str:
    return "" if path == "." else re.sub(r"([\\*?\[])", r"\\\1", f"/{path}")


def _line(prefix: str, declared: StatePath) -> str:
    """A folder with no portable files is ignored as a whole."""
    pattern = f"{declared.top}/" if declared.top in LOCAL_FOLDERS else declared.pattern
    return f"{_literal(prefix)}/{pattern}"


def ignore_block(prefix: str) -> str:
    """For the .gitignore at the top of a repository, where `prefix` is the root's path in it."""
    lines = dict.fromkeys(_line(prefix, declared) for declared in ALL_PATHS if not declared.portable)
    return "".join(f"{line}\n" for line in ("# the-loop: state that stays on one machine", *lines))


def _git(folder: Path, *argv: str, stdin: str = "") -> subprocess.CompletedProcess[bytes]:
    # A hook is given these for its own repository and folder, which may not be the root's.
    unset = {"GIT_DIR", "GIT_WORK_TREE", *["GIT_INDEX_FILE"] * (folder != Path.cwd())}
    env = {name: value for name, value in os.environ.items() if name not in unset} | {"LC_ALL": "C"}
    done = subprocess.run(
        ["git", "-C", folder, *argv], input=os.fsencode(stdin), capture_output=True, env=env
    )
    if done.returncode not in (0, 1) and b"not a git repository (or any" not in done.stderr:
        raise LoopError(f"git failed in {folder}: {os.fsdecode(done.stderr).strip()}")
    return done


def repository_of(root: Path) -> Path | None:
    """`root` has no links in it, and need not exist."""
    nearest = next(folder for folder in (root, *root.parents) if folder.is_dir())
    top = os.fsdecode(_git(nearest, "rev-parse", "--show-toplevel").stdout).removesuffix("\n")
    return Path(top) if top else None


def _probes(root: Path) -> Iterator[tuple[str, StatePath]]:
    """Existing paths, plus a sample name for future files. Git treats a link to a folder as a file."""
    for declared in ALL_PATHS:
        pattern = declared.pattern.replace("**", "*")
        folder = Path(pattern).parent
        if links := [each for each in (folder, *folder.parents) if (root / each).is_symlink()]:
            yield links[-1].as_posix(), declared
            continue
        keys = declared.keys(root) if "*" in pattern else []
        for key in ("*", *keys):
            path = pattern.replace("*", key)
            yield path + "*" * (path.endswith("/") and not (root / path).is_symlink()), declared


def _rules(top: Path, paths: set[str]) -> dict[str, tuple[str, bool]]:
    """For each path that a rule matches: that rule, and whether it ignores the path."""
    names = "".join(f"./{path}\0" for path in paths)
    answer = _git(top, "check-ignore", "--no-index", "--verbose", "-z", "--stdin", stdin=names)
    fields = iter(os.fsdecode(answer.stdout).split("\0"))
    return {
        path.removeprefix("./"): (f"{file}:{line}:{pattern}", not pattern.startswith("!"))
        for file, line, pattern, path in zip(fields, fields, fields, fields, strict=False)
    }


def check_ignore(top: Path, root: Path) -> Iterator[Finding]:
    """Two calls of git, however many files there are."""
    prefix = root.relative_to(top)
    probes = {(prefix / path).as_posix(): declared for path, declared in _probes(root)}
    rules = _rules(top, {*probes, *((prefix / name).as_posix() for name in LOCAL_FOLDERS)})
    reported = set()
    for path, declared in probes.items():
        rule, ignored = rules.get(path, (None, False))
        if declared.portable != ignored:
            continue
        # Asked about a file, git does not report a `!` rule that un-ignores its folder.
        rule = rule or rules.get((prefix / declared.top).as_posix(), (None,))[0]
        if declared.portable:
            fix = "Remove or narrow that rule; no `!` can bring back a file whose folder is excluded."
        elif rule:
            fix = "Remove that rule."
        else:
            wanted = _literal(path) if (top / path).is_symlink() else _line(prefix.as_posix(), declared)
            fix = f"Add `{wanted}` to {top / '.gitignore'}."
        if (rule, fix) not in reported:  # one line for each thing to do
            reported.add((rule, fix))
            yield Finding(path, "ignored" if declared.portable else "not-ignored", rule, fix)
    yield from _tracked(top, root)


def _tracked(top: Path, root: Path) -> Iterator[Finding]:
    prefix = root.relative_to(top)
    listing = os.fsdecode(_git(top, "--literal-pathspecs", "ls-files", "-z", "--", str(prefix)).stdout)
    start = len(f"{prefix}/") if prefix.parts else 0
    for path in dict.fromkeys(listing.split("\0")[:-1]):
        if is_local(path[start:]):
            yield Finding(path, "tracked", None, f"Run `git rm --cached -- {shlex.quote(path)}` in {top}.")
