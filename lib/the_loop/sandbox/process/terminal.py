"""A terminal of the sandbox's own, so that a program cannot type into the person's shell."""

import os
import select
import signal
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def own_terminal() -> Iterator[int]:
    """Yields its descriptor. Until the block ends, keys, output and the window's size are passed on."""
    ours, theirs = os.openpty()
    done = threading.Event()

    def resize(*_: object) -> None:
        termios.tcsetwinsize(ours, termios.tcgetwinsize(0))

    def relay(source: int, target: int) -> None:
        with suppress(OSError), open(target, "wb", closefd=False) as out:
            while (is_ready := select.select([source], [], [], 0.05)[0]) or not done.is_set():
                if is_ready:
                    if not out.write(os.read(source, 65536)):
                        return
                    out.flush()

    with ExitStack() as stack:
        for descriptor in (ours, theirs):
            stack.callback(os.close, descriptor)
        if os.isatty(0):
            stack.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            stack.callback(signal.signal, signal.SIGWINCH, signal.signal(signal.SIGWINCH, resize))
            resize()
            tty.setraw(0, termios.TCSANOW)
        threading.Thread(target=relay, args=(0, ours), daemon=True).start()
        output = threading.Thread(target=relay, args=(ours, 1))
        output.start()
        stack.callback(output.join)
        stack.callback(done.set)
        yield theirs
