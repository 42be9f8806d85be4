"""The base of every JSON format. One class gives the type, the validation and the published schema."""

from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec

T = TypeVar("T")
Time = Annotated[datetime, msgspec.Meta(tz=True)]
Json = dict[str, Any]


class JsonStruct(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """Immutable, with camelCase keys; a key at its default is left out."""


class OutputStruct(JsonStruct, frozen=True, omit_defaults=False):
    """A command's output: every key is always there, so that scripts need no defaults."""


def _to_json(value: object) -> str:
    if isinstance(value, str):
        return str(value)
    raise NotImplementedError(type(value))


def _from_json(kind: type, value: Any) -> str:
    """A subclass of `str`, such as a ref, checks its own text."""
    if issubclass(kind, str):
        return kind(value)
    raise NotImplementedError(kind)


def encode(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=_to_json)


def decode(data: bytes | str, kind: type[T]) -> T:
    """Raises msgspec.DecodeError, whose message names the field."""
    return msgspec.json.decode(data, type=kind, dec_hook=_from_json)


def convert(data: object, kind: type[T]) -> T:
    """As `decode`, from data that is already parsed."""
    return msgspec.convert(data, type=kind, dec_hook=_from_json)


def to_data(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=_to_json)
