"""Bring an older config, or one of the-loopy-one, up to date.

It keeps the old file as .bak, and reports each key that moved or was dropped. It never widens who is
authorized or which items run.

Example:
  the-loop migrate-config --config ~/.the-loop/cli-config.yaml --dry-run
"""

import os
import shutil
from argparse import ArgumentParser, Namespace
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from the_loop.base.errors import InputError
from the_loop.base.structs import OutputStruct
from the_loop.commands._io import add_config, emit
from the_loop.commands._table import add_json, wants_json
from the_loop.config.load import config_from, find_config
from the_loop.config.yaml_file import read_yaml
from the_loop.legacy.migrate_config import migrate
from the_loop.legacy.migration_report import Change
from the_loop.legacy.old_paths import OLD_POLLS
from the_loop.state.files import write_whole
from the_loop.text.sanitize_incoming import printable


class Migrated(OutputStruct, frozen=True):
    config: str
    changed: bool  # with --dry-run, whether it would change
    backup: str | None
    changes: list[Change]
    text: str | None  # of the new file


SCHEMAS = {"migrated": Migrated}


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--dry-run", action="store_true", help="only print the report and the new file")
    add_json(parser, plain=False)


def _replace(path: Path, text: str) -> str:
    """Returns the backup, which never overwrites an earlier one."""
    old = path.read_bytes()
    names = (Path(f"{path}.bak{f'.{number}' if number else ''}") for number in count())
    backup = next(name for name in names if not name.exists() or name.read_bytes() == old)
    write_whole(backup, old)
    shutil.copymode(path, backup)
    write_whole(path.resolve(), text.encode())
    shutil.copymode(backup, path)
    return str(backup)


def _check_state_file(path: Path, text: str, root: Path) -> None:
    """Refuse a `polling.stateFile` that the import would miss, or its comments would be replayed."""
    target = next((root / name for name in OLD_POLLS if (root / name).exists()), root / OLD_POLLS[-1])
    candidates = [folder / os.path.expanduser(text) for folder in (Path.cwd(), *path.parents[:2])]
    if source := next(filter(Path.is_file, candidates), None):
        is_there = target.is_file() and target.read_bytes() == source.read_bytes()
    else:
        # The name alone matches by default, before a first cycle.
        is_there = target.is_file() or candidates[0].name == target.name
    if not is_there:
        raise InputError(
            f"{path}: `polling.stateFile` says which comments were seen. Copy {source or text} to {target} "
            "and run this again. If there is no such file, remove the key."
        )


def run(arguments: Namespace) -> int:
    path = find_config(arguments.config)
    if not path.is_file():
        raise InputError(f"{path}: there is no config here. Give it with --config.")
    old: Any = read_yaml(path)
    new, changes = migrate(old, path)
    if new and isinstance(polling := old.get("polling"), dict) and polling.get("stateFile"):
        _check_state_file(path, str(polling["stateFile"]), config_from(new, path).root)
    text = yaml.safe_dump(new, sort_keys=False, allow_unicode=True) if new else None
    backup = _replace(path, text) if text and not arguments.dry_run else None
    if wants_json(arguments):
        emit(Migrated(str(path), bool(text), backup, changes, text))
        return 0
    for each in sorted(changes, key=lambda each: ("moved", "dropped", "narrowed").index(each.action)):
        to = f" to {each.to}" if each.action == "moved" and each.to != each.key else ""
        print(printable(f"{each.action:<9}{each.key}{to}. {each.why}".rstrip()))
    if text:
        print(f"\nWrote {path}; the old file is {backup}." if backup else f"\nIt would write:\n\n{text}")
    else:
        print(f"{path} is current.")
    return 0
