"""Changing the scope in the config's text. Only the changed value is touched, so comments and layout stay."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from msgspec.structs import replace

from the_loop.base.errors import InputError
from the_loop.config.load import config_from
from the_loop.config.settings import ScopeSettings
from the_loop.config.yaml_file import parse_yaml
from the_loop.model.refs import Ref

_MODE, _ITEMS = ("instance", "scope", "mode"), ("instance", "scope", "workItems")


def edit_scope(data: bytes, path: Path, mode: str | None, add: Sequence[Ref], remove: Sequence[Ref]) -> bytes:
    """The file's new content, which is known to load and to differ in nothing but the scope."""
    old = config_from(parse_yaml(data, str(path)), path)
    scope = old.instance.scope
    if mode == "addressed" and not old.instance.name:
        raise InputError(f"{path}: the mode `addressed` needs a name to address. Set instance.name first.")
    new = [ref for ref in dict.fromkeys(add) if ref not in scope.work_items]
    items = [*scope.work_items, *new]
    wanted = ScopeSettings(mode or scope.mode, tuple(ref for ref in items if ref not in remove))
    try:
        text = data.decode()
        if wanted.mode != scope.mode:
            text = _set(text, _MODE, wanted.mode)
        for ref in new:
            text = _append(text, ref)
        for index in reversed([index for index, ref in enumerate(items) if ref in remove]):
            text = _delete(text, index)
        result = config_from(parse_yaml(text.encode(), str(path)), path)
    except (UnicodeError, yaml.YAMLError, InputError, LookupError):
        result = None
    if result != replace(old, instance=replace(old.instance, scope=wanted)):
        raise InputError(f"{path}: instance.scope cannot be changed safely as it is written. Edit the file.")
    return text.encode()


def _find(text: str, keys: Sequence[str]) -> tuple[Any, Sequence[str]]:
    """The deepest node on the way, and the keys that are missing below it."""
    node = yaml.compose(text, yaml.SafeLoader)
    while keys and isinstance(node, yaml.MappingNode):
        if not (found := [value for key, value in node.value if key.value == keys[0]]):
            break
        node, keys = found[0], keys[1:]
    return node, keys


def _set(text: str, keys: Sequence[str], value: object) -> str:
    node, missing = _find(text, keys)
    for key in reversed(missing):
        value = {key: value}
    if isinstance(node, yaml.ScalarNode):
        start, end = node.start_mark.index, node.end_mark.index
        return text[:start] + " " * (start == end) + json.dumps(value) + text[end:]
    if node.flow_style:
        return _add_entry(text, node, json.dumps(value)[1:-1])
    return _add_entry(text, node, yaml.safe_dump(value))


def _append(text: str, ref: Ref) -> str:
    node, missing = _find(text, _ITEMS)
    if missing or not isinstance(node, yaml.SequenceNode):
        return _set(text, _ITEMS, [str(ref)])
    return _add_entry(text, node, f'"{ref}"' if node.flow_style else f'- "{ref}"')


def _end(node: Any) -> int:
    """Where its last value ends. A block's own end lies past the comments that follow it."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        return int(node.end_mark.index)
    return _end(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])


def _line_end(text: str, index: int) -> int:
    return index + len(re.split("[\r\n]", text[index:], maxsplit=1)[0])


def _add_entry(text: str, node: Any, entry: str) -> str:
    if not node.flow_style:
        at, newline = _line_end(text, _end(node)), "\r\n" if "\r\n" in text else "\n"
        line = text[text.rfind("\n", 0, node.start_mark.index) + 1 :].removeprefix("\ufeff")
        indent = " " * (len(line) - len(line.lstrip(" ")))
        entry = "".join(newline + indent + each for each in entry.splitlines())
    elif node.value:
        last = node.value[-1]
        at, entry = _end(last[1] if isinstance(last, tuple) else last), f", {entry}"
    else:
        at = node.start_mark.index + 1
    return text[:at] + entry + text[at:]


def _delete(text: str, index: int) -> str:
    node, missing = _find(text, _ITEMS)
    if missing:
        raise LookupError(missing)  # the list is merged in from elsewhere
    start, end = node.value[index].start_mark.index, node.value[index].end_mark.index
    if not node.flow_style:
        return text[: text.rindex("\n", 0, start)].removesuffix("\r") + text[_line_end(text, end) :]
    if comma := re.match(r" *, *", text[end:]):
        return text[:start] + text[end + comma.end() :]
    return re.sub(r", *\Z", "", text[:start]) + text[end:]
