"""Check JSON against a published schema, listing every fault. Slower than decoding, so no cycle uses it."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby, islice
from typing import Any

import msgspec
from jsonschema import Draft202012Validator, FormatChecker, ValidationError

from the_loop.base.errors import InputError
from the_loop.base.package_data import shipped
from the_loop.base.structs import Time

MOST_FAULTS = 100
_SUFFIX = ".schema.json"
_FORMATS = FormatChecker(())


@_FORMATS.checks("date-time", raises=msgspec.ValidationError)
def _is_time(value: object) -> bool:
    return not isinstance(value, str) or bool(msgspec.convert(value, Time))


@cache
def validator(schema: str) -> Draft202012Validator:
    """`schema` is a name such as `event`, or the name or path of its file."""
    name = schema.rpartition("/")[2].removesuffix(_SUFFIX).lower()
    files = {path.name.removesuffix(_SUFFIX): path for path in shipped("schemas").glob(f"*{_SUFFIX}")}
    if name not in files:
        raise InputError(f"there is no schema {schema!r}. The schemas are: {', '.join(sorted(files))}")
    return Draft202012Validator(json.loads(files[name].read_bytes()), format_checker=_FORMATS)


def schema_faults(value: Any, schema: str) -> list[str]:
    """At most MOST_FAULTS, each with the path of its field."""
    errors = islice(_causes(validator(schema).iter_errors(value)), MOST_FAULTS)
    return [f"{_shorten(error.message)} at `{_shorten(error.json_path)}`" for error in errors]


def _causes(errors: Iterable[ValidationError]) -> Iterator[ValidationError]:
    """For a value that fits no member of a union, the errors against the member that it was meant to be."""
    for error in errors:
        members = [list(group) for _, group in groupby(error.context, lambda each: each.schema_path[0])]
        if meant := [group for group in members if not any(map(_is_other_member, group))]:
            closest = min(meant, key=len)
            yield from _causes(closest)
        else:
            yield error


def _is_other_member(error: ValidationError) -> bool:
    return (str(error.validator), list(error.path)) in (("type", []), ("enum", ["kind"]))


def _shorten(text: str) -> str:
    """A message quotes the whole value, and gives the reason last."""
    return text if len(text) <= 200 else f"{text[:100]}…{text[-100:]}"
