"""Waits for slow requests, but not past a stop or a time limit."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")


class Stopped(Exception):
    pass


class Waiter:
    def __init__(self, should_stop: Callable[[], bool], seconds: float) -> None:
        """`seconds` are for all requests together."""
        self._should_stop, self._deadline = should_stop, time.monotonic() + seconds

    def wait_for(self, ask: Callable[[], T]) -> T:
        """A request cannot be interrupted, so it is left behind in a thread. `ask` must store nothing."""
        answer: Future[T] = Future()

        def run() -> None:
            try:
                answer.set_result(ask())
            except Exception as error:
                answer.set_exception(error)

        self._check()
        threading.Thread(target=run, daemon=True).start()  # an executor's would be joined at exit
        while not wait([answer], timeout=0.2).done:
            self._check()
        return answer.result()

    def _check(self) -> None:
        if self._should_stop():
            raise Stopped
        if time.monotonic() > self._deadline:
            raise TimeoutError
