"""What a sandbox must allow and deny."""

from pathlib import Path

from the_loop.base.structs import JsonStruct


class SandboxPolicy(JsonStruct, frozen=True):
    """What a sandbox must allow and deny. The nearest rule decides; with none, a path is only readable."""

    checkout: Path
    writable: tuple[Path, ...]
    readable: tuple[Path, ...]
    hidden: tuple[Path, ...]
    domains: tuple[str, ...]
    # Hiding a folder takes its links too. A sandbox puts back either them, or the names that pass them.
    links: tuple[Path, ...] = ()
    aliases: tuple[Path, ...] = ()
