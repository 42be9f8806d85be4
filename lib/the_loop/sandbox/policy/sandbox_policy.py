"""What a sandbox must allow and deny, in plain types, since it is sent to the watchdog."""

import sys
from collections.abc import Iterable
from typing import Literal, TypedDict

Network = Literal["none", "allowed", "open"]
NATIVE = "bubblewrap" if sys.platform == "linux" else "seatbelt"
CONTAINERS = ("podman", "docker")
MARK = "THE_LOOP_RUN"  # in the environment of all that a run starts

# Where the machine's sockets and other people's files lie. The program gets empty ones of its own.
TEMP = ("/tmp", "/var/tmp", "/run")
PRIVATE = (*TEMP, "/var/run")


class SandboxPolicy(TypedDict):
    """Of the rules for paths, the nearest decides. With none, a path is only readable."""

    runtime: str
    image: str  # for a container, which shows it in place of the machine's files
    checkout: str
    writable: list[str]
    readable: list[str]
    hidden: list[str]
    home: str  # hidden, but for what is named in it; the program may write there, and that is thrown away
    links: list[str]  # to make again where their folder is hidden
    empty: str  # a file to show in place of a hidden one
    network: Network
    domains: list[str]
    ports: list[int]  # of the machine's loopback
    memory: int | None  # bytes; None for a share of the machine that runs the program


def within(path: str, folders: Iterable[str]) -> bool:
    return f"{path}/".startswith(tuple([folder.rstrip("/") + "/" for folder in folders]))
