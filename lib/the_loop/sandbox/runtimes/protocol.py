"""What the toolkit asks of a sandbox. A runtime builds argv; the watchdog runs it."""

from collections.abc import Sequence
from typing import Protocol

from the_loop.sandbox.policy.sandbox_policy import CONTAINERS, SandboxPolicy


class Runtime(Protocol):
    advice: str  # for when it cannot start
    has_namespaces: bool  # loopback, the process table and the temp folders are the sandbox's own
    python: str  # as it is called inside

    def command(self, policy: SandboxPolicy, mark: str, *, is_terminal: bool = False) -> Sequence[str]:
        """The argv prefix that confines a program."""

    def own_variables(self, mark: str) -> dict[str, str]:
        """For the runtime's own program."""


def runtime(name: str) -> Runtime:
    if name in CONTAINERS:
        from the_loop.sandbox.runtimes.container import Container

        return Container(name)
    if name == "bubblewrap":
        from the_loop.sandbox.runtimes.bubblewrap import Bubblewrap

        return Bubblewrap()
    from the_loop.sandbox.runtimes.seatbelt import Seatbelt

    return Seatbelt()
