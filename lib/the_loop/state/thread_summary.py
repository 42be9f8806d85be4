"""The fields of a thread that a list of items needs. The decoder skips the rest without building it."""

from pathlib import Path

import msgspec

from the_loop.model.forge_objects import Item
from the_loop.model.thread import Elsewhere
from the_loop.state.paths import THREAD


class ThreadSummary(msgspec.Struct):
    item: Item | None = None
    elsewhere: Elsewhere | None = None


def read_thread_summary(root: Path, slug: str) -> ThreadSummary:
    try:
        return msgspec.json.decode(THREAD.path(root, slug).read_bytes(), type=ThreadSummary)
    except FileNotFoundError:
        return ThreadSummary()
    except (ValueError, RecursionError):
        THREAD.read(root, slug)  # raises the error that names the file and the cause
        return ThreadSummary()
