"""Reads the raw objects of commits in a mirror, and files such as `.gitmodules` in them."""

import os
import subprocess
from collections.abc import Iterator

from the_loop.base.structs import JsonStruct
from the_loop.git.mirror import GitError, RepoMirror

_CHUNK_SIZE = 2**20


class Chunk(JsonStruct, frozen=True):
    """Up to a megabyte of one git object."""

    kind: str  # commit, tree or blob
    sha: str
    path: str
    data: bytes


def read_chunks(mirror: RepoMirror, *revisions: str) -> Iterator[Chunk]:
    """Stream each object that `git rev-list --objects` lists."""
    pipe, env = subprocess.PIPE, mirror.env()
    listing = ["git", "rev-list", "--objects", "--stdin"]
    reading = ["git", "cat-file", "--batch=%(objecttype) %(objectname) %(objectsize) %(rest)"]
    with (
        subprocess.Popen(listing, env=env, stdin=pipe, stdout=pipe) as names,
        subprocess.Popen(reading, env=env, stdin=names.stdout, stdout=pipe) as reader,
    ):
        assert reader.stdout and names.stdin and names.stdout
        names.stdout.close()
        with names.stdin:  # git reads them all before it answers
            names.stdin.write("".join(f"{revision}\n" for revision in revisions).encode())
        while header := reader.stdout.readline():
            kind, sha, size, path = header[:-1].decode(errors="replace").split(" ", 3)
            for start in range(0, int(size), _CHUNK_SIZE):
                yield Chunk(kind, sha, path, reader.stdout.read(min(_CHUNK_SIZE, int(size) - start)))
            reader.stdout.read(1)
    if names.returncode or reader.returncode:
        mirror.discard_if_damaged()
        raise GitError("git could not read the commits")


def read_config(mirror: RepoMirror, commit: str, path: str) -> dict[str, str]:
    """A file in git's config format, such as `.gitmodules`. Empty if it is missing or broken."""
    listing = mirror.run("config", "--no-includes", "--null", "--list", "--blob", f"{commit}:{path}").stdout
    pairs = (entry.partition("\n") for entry in os.fsdecode(listing).split("\0") if entry)
    return {key: value for key, _, value in pairs}
