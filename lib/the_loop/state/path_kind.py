"""One kind of file or folder under the state root, and how to read and write it."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Generic, Literal, TypeVar

import msgspec

from the_loop.base.errors import LoopError
from the_loop.base.structs import decode, encode
from the_loop.state.files import write_whole

T = TypeVar("T")


class Unreadable(LoopError):
    """A state file exists but is invalid. It is never treated as empty."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} is unreadable: {cause}")
        self.cause = cause


@cache
def _expression(pattern: str) -> re.Pattern[str]:
    text = re.escape(pattern.rstrip("/")).replace(r"\*\*", ".*").replace(r"\*", "[^/]*")
    return re.compile(text + "(/.*)?" * pattern.endswith("/"), re.DOTALL)


class StatePath(msgspec.Struct, frozen=True, kw_only=True):
    pattern: str  # relative to the root; `*` is a key, `**` any depth, and a final `/` a whole folder
    holds: str
    why: str
    if_lost: str
    portable: bool = False

    @property
    def kind(self) -> Literal["portable", "local"]:
        return "portable" if self.portable else "local"

    @property
    def top(self) -> str:
        return self.pattern.partition("/")[0]

    def path(self, root: Path, key: str = "") -> Path:
        return root / self.pattern.replace("*", key)

    def matches(self, path: str) -> bool:
        return _expression(self.pattern).fullmatch(path) is not None

    def keys(self, root: Path) -> list[str]:
        """The keys that exist, from one listing of the folder."""
        folder, _, name = self.pattern.rstrip("/").rpartition("/")
        before, _, after = name.partition("*")
        try:
            names = os.listdir(root / folder)
        except FileNotFoundError:
            return []
        ours = (name for name in names if name.startswith(before) and name.endswith(after))
        return sorted(name.removeprefix(before).removesuffix(after) for name in ours)

    def remove(self, root: Path, key: str = "") -> None:
        self.path(root, key).unlink(missing_ok=True)


class JsonStatePath(StatePath, Generic[T], frozen=True, kw_only=True):
    json_type: type[T]
    durable: bool = True  # False for caches: no fsync, and a damaged file counts as missing

    def parse(self, data: bytes, path: Path) -> T:
        try:
            return decode(data.decode("utf-8-sig"), self.json_type)
        except (ValueError, RecursionError) as error:
            conflict = re.search(rb"^(<{7}|>{7}) ", data, re.MULTILINE)
            cause = "it holds merge-conflict markers; resolve the merge" if conflict else str(error)
            raise Unreadable(path, cause) from None

    def read(self, root: Path, key: str = "") -> T | None:
        path = self.path(root, key)
        try:
            return self.parse(path.read_bytes(), path)
        except FileNotFoundError:
            return None
        except Unreadable:
            if self.durable:
                raise
            return None

    def write(self, root: Path, value: T, key: str = "") -> None:
        data = msgspec.json.format(encode(value)) if self.portable else encode(value)
        write_whole(self.path(root, key), data + b"\n", durable=self.durable)
