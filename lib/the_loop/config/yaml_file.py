"""YAML as people write it, read within limits, with errors that name the line and the fix."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml

from the_loop.base.errors import InputError

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 100_000


def read_yaml(path: Path) -> object:
    """Raises OSError if the file cannot be read."""
    with path.open("rb") as file:
        return parse_yaml(file.read(MAX_BYTES + 1), str(path))


def parse_yaml(data: bytes, name: str) -> object:
    """Plain data. Keys are text, and so is any value whose spelling would be lost: `no`, `007`, `1.10`."""
    if len(data) > MAX_BYTES:
        raise InputError(f"{name}: the file is larger than 1 MB. Check that it is the right file.")
    try:
        return _Reader(data, name).document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        if error.context_mark and "scanning" in (error.context or ""):
            mark = error.context_mark  # where the unfinished thing began
        raise InputError(
            f"{name}: line {mark.line + 1 if mark else 1} is not valid YAML ({error.problem}). Use plain "
            "spaces, not tabs or no-break spaces; close each bracket and quote; and put quotes around a "
            "value that holds `: ` or starts with `@`, `*` or `{`."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{name}: the file is not plain text in UTF-8. Save it again as UTF-8.") from None


class _Reader:
    """Builds from the parser's events, since PyYAML's own builder has no limits and allows a key twice."""

    def __init__(self, data: bytes, name: str) -> None:
        self.events = yaml.parse(data, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self.name = name
        self.anchors: dict[str, tuple[object, int]] = {}
        self.values = 0

    def refuse(self, event: Any, problem: str) -> InputError:
        return InputError(f"{self.name}: line {event.start_mark.line + 1} {problem}")

    def document(self) -> object:
        found = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (value := self.value(event, 0)) is not None:
                if found is not None:
                    raise self.refuse(event, "begins a second document. Remove the `---` above it.")
                found = value
        return found

    def value(self, event: Any, depth: int) -> object:
        before = self.values
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.refuse(event, "has an alias with no anchor. Quote a value that starts with `*`.")
            value, size = self.anchors[event.anchor]
            self.count(event, size)
            return value
        self.count(event, 1)
        if depth > MAX_DEPTH:
            raise self.refuse(event, f"is nested more than {MAX_DEPTH} levels deep. Check the brackets.")
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self.refuse(event, "has a YAML tag. Remove it, or quote a value that starts with `!`.")
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else _plain(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(each, depth + 1) for each in self.children()]
        else:
            value = self.mapping(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.values - before
        return value

    def count(self, event: Any, values: int) -> None:
        self.values += values
        if self.values > MAX_VALUES:
            problem = f"takes the file past {MAX_VALUES:,} values, with its aliases expanded. Use fewer."
            raise self.refuse(event, problem)

    def children(self) -> Iterator[Any]:
        return takewhile(lambda event: not isinstance(event, yaml.CollectionEndEvent), self.events)

    def mapping(self, depth: int) -> dict[str, object]:
        own: dict[str, object] = {}
        merged: dict[str, object] = {}
        for key in self.children():
            if not isinstance(key, yaml.ScalarEvent):
                raise self.refuse(key, "has a key that is not a word. Quote a value that starts with `{`.")
            if key.value in own:
                raise self.refuse(key, f"repeats the key {key.value[:80]!r}. Join the two into one.")
            value = self.value(next(self.events), depth)
            if key.value != "<<":
                own[key.value] = value
                continue
            for other in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(other, dict):
                    raise self.refuse(key, "merges something that has no keys. Write `<<: *name`.")
                merged |= other
        return merged | own


def _plain(text: str) -> object:
    if text in ("", "~", "null", "Null", "NULL"):
        return None
    if text in ("true", "false"):
        return text == "true"
    if len(text) < 20 and text[-1].isdigit():
        with suppress(ValueError):
            number = float(text) if "." in text else int(text)
            if str(number) == text:
                return number
    return text
