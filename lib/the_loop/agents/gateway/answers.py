"""Read the provider's answer event by event, and take the login out of its errors."""

import base64
import json
from collections.abc import Iterator, Sequence
from io import BufferedIOBase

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
        first, told = b"", _event(piece.removeprefix(b"data:"))
        # Not from the model's own words, where a header's value may be an ordinary word.
        if is_error or _reports_error(told):
            for secret in secrets:
                for spelling in (secret, secret.replace("/", "\\/")):
                    piece = piece.replace(spelling.encode(), b"[redacted]")
        yield piece, told


def _event(data: bytes) -> object:
    """Leniently, since OpenAI's event with the cost repeats parts of the request, such as half an emoji."""
    try:
        return json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def _reports_error(told: object) -> bool:
    match told:
        case {"type": "error" | "response.failed"}:
            return True
    return isinstance(told, dict) and bool(told.get("error"))


def _aws_frames(first: bytes, body: BufferedIOBase) -> Iterator[tuple[bytes, object]]:
    """A frame has its length and its headers' length, a checksum, the headers, JSON and a checksum."""
    while frame := first + body.read(12 - len(first)):
        first, frame = b"", frame + body.read(min(max(int.from_bytes(frame[:4]) - 12, 0), PIECE_LIMIT))
        match _event(frame[12 + int.from_bytes(frame[4:8]) : -4]):
            case {"bytes": str(encoded)}:
                yield frame, _event(base64.b64decode(encoded))
            case _:
                yield frame, None
