"""What the toolkit asks of a coding agent. An adapter builds argv and reads output; it runs nothing."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Protocol

from the_loop.base.structs import JsonStruct
from the_loop.model.ending import Ending
from the_loop.model.usage import Usage
from the_loop.sandbox.policy.sandbox_policy import SandboxPolicy


class Request(JsonStruct, frozen=True):
    prompt: str
    conversation: str | None = None  # None starts a new one
    spent: Usage = Usage()  # by this conversation so far, for agents that report running totals
    budget_usd: float | None = None  # what this run may cost
    budget_tokens: int | None = None  # what it may use, if the agent reports no money
    read_only: bool = False  # the checkout must not change
    hooks: Mapping[str, tuple[str, ...]] = {}  # argv by "SessionStart" and "Stop", for agents that have hooks


class Answer(JsonStruct, frozen=True):
    ending: Ending
    text: str  # the agent's last message, or what went wrong
    usage: Usage = Usage()  # of this run alone
    retry_at: datetime | None = None  # when a usage limit lifts, if the agent says
    sandbox_failed: bool = False  # the agent's own, which shows only once the model has been paid


class Invocation(JsonStruct, frozen=True):
    argv: tuple[str, ...]
    stdin: str = ""
    env: Mapping[str, str] = {}  # beyond what every agent gets


class Listener(Protocol):
    """Follows the output of one run."""

    conversation: str | None  # set as soon as the agent has a conversation that can be resumed

    @property
    def must_end(self) -> bool:
        """The run is to be cut short, and `answer` says why."""

    def read_line(self, line: str) -> None: ...

    def answer(self, exit_code: int, stderr: str) -> Answer:
        """Also called after a kill, for the usage so far."""


class Agent(Protocol):
    confines_itself: bool  # if not, the toolkit wraps it in its own sandbox

    def headless(
        self, request: Request, policy: SandboxPolicy | None, environ: Mapping[str, str]
    ) -> Invocation:
        """`policy` is None with the sandbox off. `environ` is ours, to pick the agent's login from."""

    def interactive(
        self, conversation: str, policy: SandboxPolicy | None, environ: Mapping[str, str]
    ) -> Invocation:
        """The same conversation and protections, for a person at a terminal."""

    def login(self, environ: Mapping[str, str]) -> dict[str, str]:
        """The variables by which the program reaches its model, from `environ` and its own settings."""

    def scripted_login(self, url: str, folder: Path, environ: Mapping[str, str]) -> dict[str, str]:
        """An `environ` with no account, but the model at `url` and settings in `folder`."""

    def login_check(self, environ: Mapping[str, str]) -> Invocation | None:
        """Exits 0 if there is a login, and asks no model. None if none is needed."""

    def listener(self, request: Request, environ: Mapping[str, str]) -> Listener: ...

    def narrate(self, line: str) -> str | None:
        """One line of output as a person would want to read it; None for noise."""
