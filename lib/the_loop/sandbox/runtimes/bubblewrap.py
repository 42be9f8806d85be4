"""The Linux sandbox. It is laid out on the machine that runs the program, which may be a cluster's node."""

import os

TYPE_CHECKING = False  # importing `typing` would double the watchdog's start-up
if TYPE_CHECKING:
    from collections.abc import Iterable

    from the_loop.sandbox.process.supervise import Cell

# Where the machine's sockets and other people's files lie. The program gets empty ones of its own.
PRIVATE = ("/tmp", "/var/tmp", "/run", "/var/run")


def within(path: str, folders: "Iterable[str]") -> bool:
    return f"{path}/".startswith(tuple([folder.rstrip("/") + "/" for folder in folders]))


def command(cell: "Cell", checkout: str) -> list[str]:
    """The argv prefix that confines a program."""
    # A new session keeps it from typing into our terminal; without capabilities, root cannot undo a mount.
    argv = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    argv += ["--share-net"] if cell["network"] == "open" else []
    argv += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--chdir", checkout]
    mounted, seals = {"": "readable"}, []

    def rule_above(path: str) -> str:
        while (path := path.rpartition("/")[0]) not in mounted:
            pass
        return mounted[path]

    # A folder sorts before what it holds, so the rule that is nearest to a path wins.
    for path, rule in sorted(_rules(cell).items()):
        if path == "/" or rule == rule_above(path) != "private" or not os.path.exists(path):
            continue
        if rule in ("readable", "writable"):
            argv += ["--ro-bind-try" if rule == "readable" else "--bind", path, path]
        elif os.path.isdir(path):
            argv += ["--tmpfs", path]
            seals += ["--remount-ro", path] if rule == "hidden" else []
        elif rule_above(path) != "private":
            argv += ["--ro-bind", cell["empty"], path]
        mounted[path] = rule
    for link in cell["links"]:
        if rule_above(link) in ("hidden", "private"):
            # On a cluster's node, a name such as /etc/localtime may be no link.
            is_link = os.path.islink(link)
            argv += ["--symlink", os.readlink(link), link] if is_link else ["--ro-bind-try", link, link]
    return [*argv, *seals, "--"]


def _rules(cell: "Cell") -> dict[str, str]:
    rules = dict.fromkeys(cell["readable"], "readable")
    if cell["network"] == "open":
        rules[os.path.realpath("/etc/resolv.conf")] = "readable"
    rules |= dict.fromkeys((*cell["hidden"], *_sockets(cell["writable"])), "hidden")
    rules |= {os.path.realpath(path): "private" for path in PRIVATE}
    rules |= dict.fromkeys(cell["writable"], "writable")
    return rules


def _sockets(but_in: list[str]) -> list[str]:
    """A read-only mount does not keep a program from connecting to a socket on it."""
    with open("/proc/net/unix", "rb") as table:
        names = {os.fsdecode(row[row.index(b" /") + 1 : -1]) for row in table if b" /" in row}
    paths = (os.path.realpath(name) for name in names if not name.startswith(("/run/", "/dev/")))
    return [p for p in paths if not (within(p, but_in) or os.path.isfile(p) or os.path.isdir(p))]
