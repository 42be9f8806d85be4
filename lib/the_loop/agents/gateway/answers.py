"""Read the provider's answer event by event, and take the login out of its errors."""

import base64
from collections.abc import Iterator, Sequence
from io import BufferedIOBase

from the_loop.agents.common import event

PIECE_LIMIT = 64_000_000


def pieces(body: BufferedIOBase, secrets: Sequence[str], *, is_error: bool) -> Iterator[tuple[bytes, object]]:
    """Each piece to pass on, with its event if it has one. An error may quote the request."""
    first = body.read(1)
    if first == b"\0" and not is_error:
        yield from _aws_frames(first, body)
        return
    is_whole = is_error or first == b"{"
    read = body.read if is_whole else body.readline
    while piece := first + read(PIECE_LIMIT):
        first, told = b"", event(piece.removeprefix(b"data:").decode(errors="replace"))
        # Not from the model's own words, where a header's value may be an ordinary word.
        if is_error or _reports_error(told):
            for secret in secrets:
                for spelling in (secret, secret.replace("/", "\\/")):
                    piece = piece.replace(spelling.encode(), b"[redacted]")
        yield piece, told


def _reports_error(told: object) -> bool:
    match told:
        case {"type": "error" | "response.failed"}:
            return True
    return isinstance(told, dict) and bool(told.get("error"))


def _aws_frames(first: bytes, body: BufferedIOBase) -> Iterator[tuple[bytes, object]]:
    """A frame has its length and its headers' length, a checksum, the headers, JSON and a checksum."""
    while frame := first + body.read(12 - len(first)):
        first, frame = b"", frame + body.read(min(max(int.from_bytes(frame[:4]) - 12, 0), PIECE_LIMIT))
        match event(frame[12 + int.from_bytes(frame[4:8]) : -4].decode(errors="replace")):
            case {"bytes": str(encoded)}:
                yield frame, event(base64.b64decode(encoded).decode(errors="replace"))
            case _:
                yield frame, None
