"""The Linux sandbox. It is laid out on the machine that runs the program, which may be a cluster's node."""

import os
import sys

from the_loop.sandbox.policy.sandbox_policy import MARK, PRIVATE, SandboxPolicy
from the_loop.sandbox.runtimes.sockets import machine_sockets


class Bubblewrap:
    advice = (
        "Install bubblewrap (`apt install bubblewrap`, `dnf install bubblewrap`) and allow it user "
        "namespaces: on Ubuntu 24.04 by an AppArmor profile for bwrap, in a container by its options."
    )
    has_namespaces = True
    python = sys.executable

    def command(self, policy: SandboxPolicy, mark: str, *, is_terminal: bool = False) -> list[str]:
        # In a new session it cannot type into our terminal; without capabilities, root cannot undo a mount.
        argv = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
        argv += ["--share-net"] if policy["network"] == "open" else []
        argv += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--chdir", policy["checkout"]]
        return [*argv, *_mounts(policy), "--"]

    def own_variables(self, mark: str) -> dict[str, str]:
        """Few, since bubblewrap's own process can be seen from inside."""
        return {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ} | {
            MARK: mark
        }


def _mounts(policy: SandboxPolicy) -> list[str]:
    mounted = {"": "readable"}
    argv: list[str] = []
    seals: list[str] = []

    def rule_above(path: str) -> str:
        while (path := path.rpartition("/")[0]) not in mounted:
            pass
        return mounted[path]

    # A folder sorts before what it holds, so the rule that is nearest to a path wins.
    for path, rule in sorted(_rules(policy).items()):
        is_needless = rule == rule_above(path) and rule in ("readable", "hidden")
        if path == "/" or is_needless or not os.path.exists(path):
            continue
        if rule in ("readable", "writable"):
            argv += ["--ro-bind-try" if rule == "readable" else "--bind", path, path]
        elif os.path.isdir(path):
            argv += ["--tmpfs", path]
            seals += ["--remount-ro", path] if rule == "hidden" else []
        elif rule_above(path) != "private":
            argv += ["--ro-bind", policy["empty"], path]
        mounted[path] = rule
    for link in policy["links"]:
        if rule_above(link) in ("hidden", "private"):
            # On a cluster's node, a name such as /etc/localtime may be no link.
            is_link = os.path.islink(link)
            argv += ["--symlink", os.readlink(link), link] if is_link else ["--ro-bind-try", link, link]
    return [*argv, *seals]


def _rules(policy: SandboxPolicy) -> dict[str, str]:
    rules = dict.fromkeys(policy["readable"], "readable")
    if policy["network"] == "open":
        rules[os.path.realpath("/etc/resolv.conf")] = "readable"
    rules |= dict.fromkeys((*policy["hidden"], *machine_sockets(policy["writable"])), "hidden")
    rules |= {os.path.realpath(path): "private" for path in (*PRIVATE, policy["home"]) if path}
    rules |= dict.fromkeys(policy["writable"], "writable")
    return rules
