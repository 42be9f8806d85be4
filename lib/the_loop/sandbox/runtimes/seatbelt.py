"""The macOS sandbox: a profile for sandbox-exec. Of two rules that match, the later one wins."""

import os
import sys

from the_loop.sandbox.policy.sandbox_policy import MARK, SandboxPolicy

# The keychain, the pasteboard and the services that start programs are left out on purpose.
BASE = """(version 1)
(deny default)
(allow process-exec process-fork file-read* sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.trustd.agent"))
(allow mach-lookup (global-name "com.apple.bsd.dirhelper"))
(allow file-write-data (literal "/dev/null" "/dev/zero") (subpath "/dev/fd"))
(allow file-write-data file-ioctl (literal "/dev/tty" "/dev/ptmx"))
(allow system-socket (socket-domain AF_UNIX))
"""
UNIX_SOCKETS = """(allow network-bind network-inbound (local unix-socket (subpath (param "{0}"))))
(allow network-outbound (remote unix-socket (subpath (param "{0}"))))
"""
TERMINAL = '(allow file-write-data file-ioctl (literal (param "TERMINAL")))\n'
# For our proxy and the program's own test servers. macOS has no loopback but the machine's.
LOOPBACK = """(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"""
OPEN = """(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
"""


class Seatbelt:
    advice = "It needs /usr/bin/sandbox-exec, which does not work inside another sandbox."
    has_namespaces = False
    python = sys.executable

    def command(self, policy: SandboxPolicy, mark: str, *, is_terminal: bool = False) -> list[str]:
        """Paths go in as parameters, so none needs quoting."""
        rules = dict.fromkeys(policy["readable"], ("deny file-write*", "allow file-read-data"))
        rules |= dict.fromkeys(policy["hidden"], ("deny file-write*", "deny file-read-data"))
        rules |= dict.fromkeys(policy["writable"], ("allow file-write*", "allow file-read-data"))
        argv, profile = ["/usr/bin/sandbox-exec"], BASE
        for number, path in enumerate(sorted(rules)):
            argv += ["-D", f"P{number}={os.path.realpath(path)}"]
            profile += "".join(f'({rule} (subpath (param "P{number}")))\n' for rule in rules[path])
            profile += UNIX_SOCKETS.format(f"P{number}") if path in policy["writable"] else ""
        if is_terminal:
            argv, profile = [*argv, "-D", f"TERMINAL={os.ttyname(0)}"], profile + TERMINAL
        return [*argv, "-p", profile + {"none": "", "allowed": LOOPBACK, "open": OPEN}[policy["network"]]]

    def own_variables(self, mark: str) -> dict[str, str]:
        return {MARK: mark}
