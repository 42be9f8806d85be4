"""Podman or Docker: the repository's image in place of the machine's files, with the same ways out."""

import csv
import io
import os

from the_loop.sandbox.policy.limits import MOST_TASKS, memory_limit
from the_loop.sandbox.policy.sandbox_policy import MARK, TEMP, SandboxPolicy, within
from the_loop.sandbox.runtimes.sockets import machine_sockets


class Container:
    has_namespaces = True
    python = "python3"

    def __init__(self, program: str) -> None:
        self._program = program
        self.advice = (
            f"See that `{program} run` works for this user and on this machine, and that the repository's "
            "`image` has sh, git and Python 3.8 or later."
        )

    def command(self, policy: SandboxPolicy, mark: str, *, is_terminal: bool = False) -> list[str]:
        argv = [self._program, "run", "--rm", "--interactive", *["--tty"] * is_terminal, "--log-driver=none"]
        argv += ["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--entrypoint="]
        argv += ["--security-opt=label=disable"]  # SELinux would have our folders relabelled
        argv += [f"--network={'host' if policy['network'] == 'open' else 'none'}"]
        argv += [
            f"--user={os.getuid()}:{os.getgid()}",
            f"--env={MARK}={mark}",
            f"--workdir={policy['checkout']}",
        ]
        if self._program == "podman":
            # By default it hands the operator's proxies, with their passwords, to the container.
            argv += ["--http-proxy=false", *["--userns=keep-id"] * (os.getuid() != 0)]
        if self._program == "docker" or os.getuid() == 0:  # others may have no cgroups
            # Above our own limits, at which a run is told why it ends.
            argv += [f"--memory={2 * memory_limit(policy['memory'])}", f"--pids-limit={MOST_TASKS}"]
        elif os.path.exists("/sys/fs/cgroup/cgroup.controllers"):  # version 2
            argv += ["--pids-limit=-1"]  # by default it stops at 2,048 threads, and the run is not told why
        argv += [f"--tmpfs={folder}:exec,mode=1777" for folder in (*TEMP, policy["home"])]
        argv += [f"--shm-size={memory_limit(policy['memory'])}"]
        sockets = [path for path in machine_sockets(policy["writable"]) if within(path, policy["readable"])]
        sources = {name: os.path.realpath(name) for name in (*policy["readable"], *policy["writable"])}
        sources |= {path: policy["empty"] for path in sockets if os.path.exists(path)}
        for target, source in sorted(sources.items()):
            if os.path.exists(source):
                access = () if target in policy["writable"] else ("readonly",)
                argv.append(f"--mount={_row('type=bind', f'source={source}', f'target={target}', *access)}")
        return [*argv, "--", policy["image"]]

    def own_variables(self, mark: str) -> dict[str, str]:
        """None of them reaches the container."""
        return dict(os.environ)


def _row(*fields: str) -> str:
    """A mount is a row of CSV, so a comma in a path needs quotes."""
    csv.writer(row := io.StringIO(), lineterminator="").writerow(fields)
    return row.getvalue()
