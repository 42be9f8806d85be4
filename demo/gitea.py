"""`make demo FORGE=gitea`: a real Gitea to comment on in the browser, and a scripted agent that answers."""

import shutil
import signal
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from demo.github import AGENT, FILES, SANDBOXED
from tests.real.gitea import BOT, PASSWORD, Gitea, GiteaWorld
from tests.support.loop import LABEL, ROOT, Loop

HARNESS = {".the-loop/harness-config.yaml": 'checks: ["python3 -B test_greet.py"]\n'}


def set_up(hub, folder):
    """A private project with a failing test, an issue about it, and a loop that has an account of its own."""
    world = GiteaWorld(hub, folder, FILES | HARNESS, writers=[BOT])
    issue = world.issue("Greet people by name", "`test_greet.py` fails.", "alice", [LABEL])
    forge = {"kind": "gitea", "apiUrl": hub.url}
    loop = Loop(folder / "loop", hub, forge=forge, agent={"command": AGENT}, sandbox={"enabled": SANDBOXED})
    del loop.env["GH_TOKEN"]
    loop.env["GITEA_TOKEN"] = hub.bot_token
    return world, issue, loop


def main():
    program = shutil.which("gitea") or shutil.which("gitea", path=ROOT / ".tools/gitea/bin")
    if not program:
        sys.exit("This needs `gitea` on PATH: `brew install gitea`, or conda-forge's package `gitea`.")
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory() as folder, Gitea(program) as hub:
        _, issue, loop = set_up(hub, Path(folder))
        print(f"Open {hub.site}/user/login?redirect_to=/octo/repo/issues/{issue.number}")
        print(f"Sign in as alice, with the password {PASSWORD}")
        print("Comment `the-loop start` for the workflow, or `the-loop do` to skip it.")
        print("On the pull request, ask the agent to greet strangers. It is a script, and knows no more.")
        print("Ctrl-C stops Gitea and deletes it all.\n", flush=True)
        with (
            closing(loop),
            loop.start("watch", "--plain", "--interval", 2, stdout=None, stderr=None) as watch,
        ):
            try:
                sys.exit(watch.wait())
            finally:
                watch.kill()


if __name__ == "__main__":
    main()
