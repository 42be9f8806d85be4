"""Say whether each path is portable state, or local to this machine.

Paths are the arguments, or the lines of stdin. A relative one starts from the current folder, or from the
root if there is no such file here. With no path at all, it lists every kind of state file.

Example:
  git ls-files -z | the-loop classify-paths -z | jq -r 'select(.class == "local") | .path'
"""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import cache
from typing import Literal

from msgspec import field

from the_loop.base.structs import OutputStruct
from the_loop.commands._io import emit
from the_loop.commands._root import add_root, root_of, shown
from the_loop.state.path_kind import StatePath
from the_loop.state.paths import ALL_PATHS, is_local, state_path_of


class Classified(OutputStruct, frozen=True):
    path: str
    kind: Literal["portable", "local", "unknown"] = field(name="class")
    pattern: str | None = None
    holds: str | None = None
    why: str = "The toolkit writes no such file."
    if_lost: str | None = None


SCHEMAS = {"classified": Classified}
_real_folder = cache(os.path.realpath)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="`-` stands for stdin, even if that is empty"
    )
    parser.add_argument("-z", action="store_true", help="paths on stdin end with NUL, as git prints them")
    add_root(parser)


def _classified(path: str, declared: StatePath | None, local: bool = False) -> Classified:
    if declared is None:
        return Classified(shown(path), "local" if local else "unknown")
    return Classified(
        shown(path), declared.kind, declared.pattern, declared.holds, declared.why, declared.if_lost
    )


def _inside(root: str, path: str) -> str:
    """The path from the root, or nothing if it is not under it."""
    whole = os.path.abspath(path)
    folder, name = os.path.split(whole)
    for each in (whole, os.path.join(_real_folder(folder), name)):
        if each.startswith(root):
            return each.removeprefix(root)
    return "" if os.path.lexists(path) else os.path.normpath(path)


def _stdin(nul: bool) -> Iterator[str]:
    text = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    return filter(
        None, text.split("\0") if nul else text.replace("\r\n", "\n").replace("\0", "\n").split("\n")
    )


def run(arguments: Namespace) -> int:
    given = arguments.paths or ["-"] * (arguments.z or not sys.stdin.isatty())
    paths = [path for each in given for path in (_stdin(arguments.z) if each == "-" else [each])]
    if paths or arguments.paths or arguments.z:
        root = os.path.join(root_of(arguments), "")
        for path in paths:
            inside = _inside(root, path)
            emit(_classified(path, state_path_of(inside), is_local(inside)))
    else:
        for declared in ALL_PATHS:
            emit(_classified(declared.pattern, declared))
    return 0
