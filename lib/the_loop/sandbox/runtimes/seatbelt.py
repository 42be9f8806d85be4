"""The macOS sandbox: a profile for sandbox-exec. Of two rules that match, the later one wins."""

import os

from the_loop.sandbox.runtimes.bubblewrap import TYPE_CHECKING

if TYPE_CHECKING:
    from the_loop.sandbox.process.supervise import Cell

# The keychain, the pasteboard and the services that start programs are left out on purpose.
BASE = """(version 1)
(deny default)
(allow process-exec process-fork file-read* sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.trustd.agent"))
(allow mach-lookup (global-name "com.apple.bsd.dirhelper"))
(allow file-write-data (literal "/dev/null" "/dev/zero") (subpath "/dev/fd"))
"""
# For our proxy and the program's own test servers. macOS has no loopback but the machine's.
LOOPBACK = """(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"""
OPEN = """(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
"""


def command(cell: "Cell") -> list[str]:
    """The argv prefix that confines a program. Paths go in as parameters, so none needs quoting."""
    rules = dict.fromkeys(cell["readable"], "allow file-read-data")
    rules |= dict.fromkeys(cell["hidden"], "deny file-read-data file-write*")
    rules |= dict.fromkeys(cell["writable"], "allow file-read-data file-write*")
    argv, profile = ["/usr/bin/sandbox-exec"], BASE
    for number, (path, rule) in enumerate(sorted(rules.items())):
        argv += ["-D", f"P{number}={os.path.realpath(path)}"]
        profile += f'({rule} (subpath (param "P{number}")))\n'
    return [*argv, "-p", profile + {"none": "", "allowed": LOOPBACK, "open": OPEN}[cell["network"]]]
