"""The Linux sandbox. It is laid out on the machine that runs the program, which may be a cluster's node."""

import os

TYPE_CHECKING = False  # importing `typing` would double the keeper's start-up
if TYPE_CHECKING:
    from collections.abc import Iterable

    from the_loop.turns.process import Cell

# Where the machine's sockets and other people's files lie. The program gets empty ones of its own.
PRIVATE = ("/tmp", "/var/tmp", "/run", "/var/run")


def within(path: str, folders: "Iterable[str]") -> bool:
    return any(f"{path}/".startswith(folder.rstrip("/") + "/") for folder in folders)


def command(cell: "Cell", checkout: str) -> list[str]:
    """The argv prefix that confines a program."""
    # A new session keeps it from typing into our terminal; without capabilities, root cannot undo a mount.
    argv = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    argv += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--chdir", checkout]
    rules = dict.fromkeys(cell["readable"], "readable")
    if cell["network"] == "open":
        argv.append("--share-net")
        rules[os.path.realpath("/etc/resolv.conf")] = "readable"
    rules |= {os.path.realpath(path): "private" for path in PRIVATE}
    rules |= dict.fromkeys((*cell["hidden"], *_sockets()), "hidden")
    rules |= dict.fromkeys(cell["writable"], "writable")

    mounted = {"": "readable"}

    def rule_above(path: str) -> str:
        while (path := path.rpartition("/")[0]) not in mounted:
            pass
        return mounted[path]

    seals = []
    # A folder sorts before what it holds, so the rule that is nearest to a path wins.
    for path, rule in sorted(rules.items()):
        if path == "/" or rule == rule_above(path) != "private" or not os.path.exists(path):
            continue
        if rule in ("readable", "writable"):
            argv += ["--ro-bind" if rule == "readable" else "--bind", path, path]
        elif os.path.isdir(path):
            argv += ["--tmpfs", path]
            seals += ["--remount-ro", path] if rule == "hidden" else []
        elif rule_above(path) != "private":
            argv += ["--ro-bind", cell["empty"], path]
        mounted[path] = rule
    for link in cell["links"]:
        if rule_above(link) in ("hidden", "private"):
            argv += ["--symlink", os.readlink(link), link]
    return [*argv, *seals, "--"]


def _sockets() -> set[str]:
    """A read-only mount does not keep a program from connecting to a socket on it."""
    with open("/proc/net/unix", "rb") as table:
        names = {os.fsdecode(row[row.index(b" /") + 1 : -1]) for row in table if b" /" in row}
    return {path for path in map(os.path.realpath, names) if not within(path, ("/dev", "/proc"))}
