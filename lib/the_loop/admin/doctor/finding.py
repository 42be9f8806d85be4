"""The result of one of the doctor's checks."""

from typing import Literal

from the_loop.base.structs import OutputStruct


class Finding(OutputStruct, frozen=True):
    check: str
    result: Literal["ok", "warning", "failed"]
    detail: str
    fix: str | None = None  # None if it is fine, or if `detail` says what to do
