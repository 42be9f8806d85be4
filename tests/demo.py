"""`make demo`: the real commands and real git, against a stand-in for GitHub and with a scripted agent."""

import json
import re
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

from the_loop.rules.decision import Decision
from the_loop.rules.narration import narrate
from the_loop.rules.shape import decode

from tests.loop import LABEL, ROOT, Loop
from tests.standin import GitHub

FILES = {
    "greet.py": 'def greet(name):\n    return "Hello"\n',
    "test_greet.py": 'from greet import greet\n\nassert greet("Ada") == "Hello, Ada!"\n',
    ".gitignore": "__pycache__/\n",
}
AGENT = [sys.executable, "-I", "-S", str(ROOT / "tests/demo_agent.py")]
# This agent is our own few lines, so the demo may go on where there is no sandbox.
SANDBOXED = bool(shutil.which("bwrap") or shutil.which("sandbox-exec"))


def show(comment):
    ours = comment.body.startswith("<!-- the-loop:")
    text = re.sub(r"<!--.*?-->|</?sub>", "", comment.body).strip()
    print(f"\n{'the-loop' if ours else comment.author}:\n{textwrap.indent(text, '  | ', lambda _: True)}")


def say(loop, thread, body):
    """Comment, run a cycle, and tell what came of it."""
    heard, logged = len(thread.comments) + 1, len(loop.log())
    show(thread.comment(body))
    print("\n$ the-loop poll-once --wait", flush=True)
    loop.poll()
    for line in loop.log()[logged:]:
        if line["level"] != "debug":
            print(f"  {narrate(decode(json.dumps(line), Decision))}")
    for comment in thread.comments[heard:]:
        show(comment)


def main():
    with tempfile.TemporaryDirectory() as folder, GitHub(Path(folder, "hub")) as hub:
        repo = hub.add_repo("octo/repo", files=FILES)
        loop = Loop(Path(folder, "loop"), hub, agent={"command": AGENT}, sandbox={"enabled": SANDBOXED})
        print(f"A stand-in for GitHub runs at {hub.url}. The agent is a script,", end=" ")
        print(
            "in the sandbox."
            if SANDBOXED
            else "with no sandbox: install bubblewrap before you use a real one."
        )
        issue = repo.open_issue("Greet people by name", "test_greet.py fails.", labels=[LABEL])
        print(f'\nIssue #{issue.number}, "{issue.title}", has the label "{LABEL}".')
        say(loop, issue, "the-loop do")
        (pull,) = repo.pulls
        say(loop, pull, "Please greet strangers too, when there is no name.")
        print(f"\nPull request #{pull.number}: {pull.title}\n\n{pull.body}\n")
        print(repo.git("diff", f"{pull.base}...{pull.branch}"))


if __name__ == "__main__":
    main()
