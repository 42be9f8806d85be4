"""Changing the scope in the config's text. Only the `instance` section is rewritten, and comments stay."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString
from ruamel.yaml.util import load_yaml_guess_indent

from the_loop.base.errors import InputError
from the_loop.config.load import config_from
from the_loop.config.settings import ScopeSettings
from the_loop.config.yaml_file import parse_yaml
from the_loop.model.refs import Ref


def edit_scope(data: bytes, path: Path, mode: str | None, add: Sequence[Ref], remove: Sequence[Ref]) -> bytes:
    """The file's new content, which is known to load and to differ in nothing but the scope."""
    old = config_from(parse_yaml(data, str(path)), path)
    scope = old.instance.scope
    if mode == "addressed" and not old.instance.name:
        raise InputError(f"{path}: the mode `addressed` needs a name to address. Set instance.name first.")
    items = [*scope.work_items, *(ref for ref in dict.fromkeys(add) if ref not in scope.work_items)]
    wanted = ScopeSettings(mode or scope.mode, tuple(ref for ref in items if ref not in remove))
    if wanted == scope:
        return data
    try:
        text = _rewrite(data.decode(), scope, wanted)
        result = config_from(parse_yaml(text.encode(), str(path)), path)
    except (UnicodeError, YAMLError, InputError):
        result = None
    if result != replace(old, instance=replace(old.instance, scope=wanted)) or _loses_comment(
        data, text, remove
    ):
        raise InputError(f"{path}: instance.scope cannot be changed safely as it is written. Edit the file.")
    return text.encode()


def _loses_comment(old: bytes, new: str, removed: Sequence[Ref]) -> bool:
    """ruamel.yaml drops those between brackets. A removed entry may take its own along."""
    lines = old.decode().splitlines()
    kept = (line for line in lines if not any(ref.lower() in line.lower() for ref in removed))
    return any(comment.strip() not in new for line in kept for comment in re.findall(r"(?<!\S)#.*", line))


def _rewrite(text: str, old: ScopeSettings, new: ScopeSettings) -> str:
    """ruamel.yaml evens out the spacing of all that it writes, so it is given as little as possible."""
    before, section, after = _split(text)
    newline = "\r\n" if "\r\n" in text else "\n"
    removed = [index for index, ref in enumerate(old.work_items) if ref not in new.work_items]
    section = _change(section.replace(newline, "\n"), old, new, removed)
    return before + section.replace("\n", newline) + after


def _split(text: str) -> tuple[str, str, str]:
    """The text before the `instance` section, the section up to its last value, and the rest."""
    document, lines = YAML().load(text), list(io.StringIO(text, newline=""))
    starts = {key: document.lc.key(key)[0] for key, _ in document.non_merged_items()}
    if document.fa.flow_style():  # in braces, as JSON is, so it cannot be taken apart by lines
        start, end = document.lc.line, len(lines)
    elif "instance" in starts:
        start = starts["instance"]
        end = min((line for line in starts.values() if line > start), default=len(lines))
    else:
        return text + "\n" * (not text.endswith("\n")), "instance:\n", ""
    while lines[end - 1].strip()[:1] in ("", "#"):
        end -= 1
    return "".join(lines[:start]), "".join(lines[start:end]), "".join(lines[end:])


def _change(section: str, old: ScopeSettings, new: ScopeSettings, removed: list[int]) -> str:
    yaml = _same_layout_as(section)
    document = yaml.load(section)
    scope = _mapping(_mapping(document, "instance"), "scope")
    items: Any = scope.get("workItems") or []
    if removed and not items.fa.flow_style():
        # Deleting an entry would also delete the comment lines below it, so its line is removed as text.
        gone = {items.lc.item(index)[0] for index in removed}
        lines = [line for number, line in enumerate(io.StringIO(section)) if number not in gone]
        return _change("".join(lines), old, new, [])
    for index in reversed(removed):
        del items[index]
    items.extend(DoubleQuotedScalarString(ref) for ref in new.work_items if ref not in old.work_items)
    if items:
        scope["workItems"] = items
    if new.mode != old.mode:
        scope["mode"] = new.mode
    yaml.dump(document, out := io.StringIO())
    return out.getvalue()


def _mapping(parent: Any, key: str) -> Any:
    parent[key] = parent.get(key) or {}
    return parent[key]


def _same_layout_as(section: str) -> YAML:
    document, _, offset = load_yaml_guess_indent(section)
    instance = document.get("instance")
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 10_000
    mapping = instance.lc.col if instance and not instance.fa.flow_style() else 2
    yaml.indent(mapping=mapping, sequence=(offset or 0) + 2, offset=offset or 0)
    return yaml
