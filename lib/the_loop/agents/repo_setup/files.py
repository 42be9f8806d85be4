"""The files in the agents' own folders, such as `.claude/`, and the copy of them that a turn works from."""

import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from the_loop.base.errors import InputError
from the_loop.base.structs import Json
from the_loop.config.yaml_file import parse_yaml

MOST_FILES = 5000
MOST_BYTES = 50_000_000
_FOLDERS = r"\.(?:claude|codex|agents)"
_WANTED = re.compile(rf"(?:^|/){_FOLDERS}(?:/|$)|^\.mcp\.json$")
_HEADER = re.compile(r"\A---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.S | re.M)
# How a command names one of them: from the checkout's top, in the ways that the agents' manuals show.
_NAMED = re.compile(
    r"(?:(?:\$CLAUDE_PROJECT_DIR|\$\{CLAUDE_PROJECT_DIR(?::-[^}]*)?\}|\$\(git rev-parse --show-toplevel\))"
    rf"(?P<quote>\\?\"?)/|(?<![^\s\"'=;&|(])(?:\./)?)(?P<path>{_FOLDERS}/[\w./@+-]+)"
)


class Tree(Protocol):
    """The default branch. A real path is one without symbolic links."""

    paths: list[str]

    def file(self, path: str) -> str | None: ...

    def walk(self, path: str) -> Iterator[tuple[str, str | None]]: ...

    def size(self, real: str) -> int: ...

    def is_executable(self, real: str) -> bool: ...

    def read(self, reals: Sequence[str]) -> list[bytes]: ...


class File(NamedTuple):
    data: bytes
    is_executable: bool = False

    @property
    def text(self) -> str:
        return self.data.decode("utf-8-sig", "replace")

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.data)
        path.chmod(0o700 if self.is_executable else 0o600)


def find_files(tree: Tree, problems: list[str]) -> dict[str, str]:
    """Their real paths by their names, the outermost first."""
    found: dict[str, str] = {}
    room, wanted = MOST_BYTES, sorted(filter(_WANTED.search, tree.paths), key=lambda path: path.count("/"))
    for count, (name, real) in enumerate(each for path in wanted for each in tree.walk(path)):
        if count == MOST_FILES:
            problems.append(f"{name} and the files after it: there are more than {MOST_FILES:,}")
            break
        if real is None:
            problems.append(f"{name}: it is a submodule, or a link that leads to no file of the repository")
        elif tree.size(real) > room:
            problems.append(f"{name}: the files would take more than {MOST_BYTES // 10**6} MB")
        else:
            found[name], room = real, room - tree.size(real)
    return found


def split_header(text: str) -> tuple[str, str]:
    """A Markdown file's YAML header, with its two lines of dashes, and the rest."""
    end = found.end() if (found := _HEADER.match(text)) else 0
    return text[:end], text[end:]


def header_fields(text: str) -> Json:
    header = found[1] if (found := _HEADER.match(text)) else ""
    with suppress(InputError):
        if isinstance(fields := parse_yaml(header.encode(), ""), dict):
            return fields
    # The agents forgive `paths: **/*.py`, and a colon in a description.
    return {key: value.strip() for key, value in re.findall(r"(?m)^([\w-]+):(.*)", header)}


def settings_in(name: str, files: Mapping[str, File], problems: list[str]) -> Json:
    if name not in files:
        return {}
    try:
        text = files[name].text
        return tomllib.loads(text) if name.endswith(".toml") else msgspec.json.decode(text, type=Json)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        problems.append(f"{name}: {error}")
        return {}


def to_copy(text: str, files: Mapping[str, File], copy: Path, *, is_shell: bool = True) -> str:
    """A command that runs the default branch's `.claude/hooks/check.sh`, say, and not the checkout's."""

    def moved(named: re.Match[str]) -> str:
        if named["path"] not in files:
            return named[0]
        line = text[: named.start()].rpartition("\n")[2]
        is_bare = is_shell and not (line.count('"') % 2 or line.count("'") % 2)
        return f"{shlex.quote(str(copy)) if is_bare else copy}{named['quote'] or ''}/{named['path']}"

    return _NAMED.sub(moved, text)
