"""Anything in the sandbox can write to the agent's output, so a line may hold whatever it likes."""

import re
from contextlib import suppress

import msgspec

from the_loop.agents.protocol import Answer, Listener
from the_loop.model.ending import Ending

_WRONG_SHAPE = (ArithmeticError, AttributeError, LookupError, OSError, RecursionError, TypeError, ValueError)


class GuardedListener:
    def __init__(self, listener: Listener) -> None:
        self.conversation: str | None = None
        self._listener = listener

    def read_line(self, line: str) -> None:
        with suppress(*_WRONG_SHAPE):
            self._listener.read_line(line)
        # It becomes an argument of the next turn.
        if (name := self._listener.conversation) and re.fullmatch(r"\w[\w-]{0,99}", name, re.ASCII):
            self.conversation = name

    def answer(self, exit_code: int, stderr: str) -> Answer:
        try:
            # Checks the types, since the answer is stored.
            return msgspec.convert(msgspec.to_builtins(self._listener.answer(exit_code, stderr)), Answer)
        except (*_WRONG_SHAPE, msgspec.ValidationError) as error:
            return Answer(Ending.FAILED, f"the agent's result cannot be read: {error!r:.200}")
