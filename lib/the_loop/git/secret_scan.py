"""The search for secrets in what a push would send: files, their names, commit messages and LFS objects."""

from collections.abc import Iterator, Sequence

from the_loop.git import lfs
from the_loop.git.mirror import RepoMirror
from the_loop.git.read_objects import Chunk, read_chunks
from the_loop.text.redact import Redactor

_OVERLAP = 16384  # longer than any key


def find_leaks(mirror: RepoMirror, head: str, known: Sequence[str], redactor: Redactor) -> list[str]:
    """Where the commits up to `head` hold a secret that the files of the `known` tips do not."""
    places: dict[bytes, list[str]] = {}
    for chunk, data in _contents(mirror, head, *(f"^{tip}" for tip in known)):
        for secret in redactor.find(data):
            places.setdefault(secret, []).append(_place(chunk))
    # Reading the whole base is slow, so it is done only if a secret was found.
    for _, data in _contents(mirror, *(f"{tip}^{{tree}}" for tip in known)) if places else ():
        if not (places := {secret: found for secret, found in places.items() if secret not in data}):
            break
    return sorted({redactor.redact(place) for found in places.values() for place in found})


def _contents(mirror: RepoMirror, *revisions: str) -> Iterator[tuple[Chunk, bytes]]:
    """Yields LFS content after its pointer. Chunks overlap, so that no secret is cut in two."""
    last, tail = "", b""
    for chunk in read_chunks(mirror, *revisions):
        for data in lfs.with_content(mirror, chunk.data):
            data = tail + data if chunk.sha == last else data
            yield chunk, data
            last, tail = chunk.sha, data[-_OVERLAP:]


def _place(chunk: Chunk) -> str:
    if chunk.kind == "commit":
        return f"the message or author of commit {chunk.sha[:12]}"
    return chunk.path if chunk.kind == "blob" else f"the name of a file in {chunk.path or '.'}/"
