"""Check each JSON file of the state against its schema.

Each fault is a finding of its own, with the file and the field. It changes nothing.

Example:
  the-loop validate-state --root .the-loop
"""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from the_loop.base.structs import OutputStruct
from the_loop.commands._io import emit
from the_loop.commands._root import add_root, root_of, shown
from the_loop.commands._table import add_json, wants_json
from the_loop.model.record import Record
from the_loop.state.path_kind import JsonStatePath, Unreadable
from the_loop.state.paths import BY_SCHEMA, state_path_of
from the_loop.text.sanitize_incoming import printable


class Invalid(OutputStruct, frozen=True):
    path: str
    problem: str
    fix: str


SCHEMAS = {"state-finding": Invalid}


def add_arguments(parser: ArgumentParser) -> None:
    add_root(parser)
    add_json(parser, plain=False)


def _files(root: Path) -> Iterator[tuple[Path, str]]:
    for schema, declared in BY_SCHEMA.items():
        for path in sorted(root.glob(declared.pattern)):
            if declared.portable or state_path_of(path.relative_to(root).as_posix()) is declared:
                yield path, schema


def _findings(path: Path, schema: str) -> list[tuple[str, str]]:
    """Each problem, with its fix."""
    declared = BY_SCHEMA[schema]
    try:
        value = declared.parse(data := path.read_bytes(), path)
    except FileNotFoundError:
        return []  # a cycle has just removed it
    except OSError as error:
        return [(str(error.strerror), "Make it a file that can be read.")]
    except Unreadable as error:
        fix = _fix(data, path, declared)
        return [(problem, fix) for problem in _every_fault(data, schema) or [error.cause]]
    if isinstance(value, Record) and value.ref.slug != path.stem:
        return [(f"its `ref` is {value.ref}", f"Correct that, or name the file {value.ref.slug}.json.")]
    return []


def _every_fault(data: bytes, schema: str) -> list[str]:
    """The decoder stops at the first. Empty if the file is not JSON."""
    from the_loop.admin.schema_check import schema_faults  # slow to import, and valid files do not need it

    try:
        return schema_faults(json.loads(data), schema)
    except (ValueError, RecursionError):
        return []


def _fix(data: bytes, path: Path, declared: JsonStatePath[Any]) -> str:
    from the_loop.legacy.import_state import is_peer_record

    if not declared.portable:
        return f"Fix it, or delete it. If deleted: {declared.if_lost}"
    with suppress(ValueError, RecursionError):
        if path.stem == "index" or is_peer_record(json.loads(data)):
            return "It is the-loopy-one's. The next cycle adopts it, if its repository is configured."
    return "Fix it, or restore it from git. The item waits until then."


def run(arguments: Namespace) -> int:
    root, files, invalid = root_of(arguments, to_check=True), 0, 0
    for path, schema in _files(root):
        findings = _findings(path, schema)
        files, invalid = files + 1, invalid + bool(findings)
        for problem, fix in findings:
            each = Invalid(shown(str(path)), problem, fix)
            if wants_json(arguments):
                emit(each)
            else:
                print(printable(f"{each.path}: {each.problem}. {each.fix}"))
    print(f"{files - invalid} of {files} files under {shown(str(root))} are valid", file=sys.stderr)
    return 1 if invalid else 0
