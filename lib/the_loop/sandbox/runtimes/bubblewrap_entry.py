"""The first program in a Linux sandbox with a network. Arguments: `(allowed FD PORT | open) -- ARGV…`.

The C modules stand in for `socket` and `signal`, whose imports would double the time that this takes.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys


def hand_out_listener(channel: int, port: int) -> None:
    """Listen on the sandbox's own loopback, and send the socket to the proxy outside, which accepts on it."""
    listener, watchdog = _socket.socket(), _socket.socket(fileno=channel)
    listener.bind(("127.0.0.1", port))
    listener.listen(128)
    descriptor = listener.fileno().to_bytes(4, sys.byteorder)
    watchdog.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
    watchdog.close()


def shut_abstract_sockets() -> None:
    """These come with the machine's network, and have no file to hide. Needs Landlock of Linux 6.12."""
    import ctypes

    call, create_ruleset, restrict_self = ctypes.CDLL(None).syscall, 444, 446
    scoped_to_abstract_sockets = (ctypes.c_uint64 * 3)(0, 0, 1)
    if (ruleset := call(create_ruleset, scoped_to_abstract_sockets, ctypes.c_size_t(24), 0)) >= 0:
        call(restrict_self, ruleset, 0)


if __name__ == "__main__":
    if sys.argv[1] == "allowed":
        hand_out_listener(int(sys.argv[2]), int(sys.argv[3]))
    else:
        shut_abstract_sockets()
    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    argv = sys.argv[sys.argv.index("--") + 1 :]
    posix.execv(argv[0], argv)
