"""`make demo`: the real commands and real git, against a stand-in for GitHub and with a scripted agent."""

import json
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from the_loop.admin.log_text import narrate
from the_loop.base.structs import decode
from the_loop.model.log_entry import Decision

from tests.support.loop import LABEL, ROOT, Loop
from tests.support.standin import GitHub

FILES = {
    "greet.py": 'def greet(name):\n    return "Hello"\n',
    "test_greet.py": 'from greet import greet\n\nassert greet("Ada") == "Hello, Ada!"\n',
    ".gitignore": "__pycache__/\n",
}
AGENT = [sys.executable, "-I", "-S", str(ROOT / "demo/agent.py")]
# This agent is our own few lines, so the demo may go on where there is no sandbox.
SANDBOXED = subprocess.getstatusoutput("bwrap --unshare-all --ro-bind / / true")[0] == 0


def show(comment):
    ours = comment.body.startswith("<!-- the-loop:")
    text = re.sub(r"<!--.*?-->|</?sub>|\(http[^)]*\)", "", comment.body).strip()
    print(f"\n{'the-loop' if ours else comment.author}, on #{comment.issue.number}:")
    print(textwrap.indent(text, "  | ", lambda _: True))


def say(loop, thread, body):
    """Comment, run a cycle, and tell what came of it."""
    logged = len(loop.log())
    show(said := thread.comment(body))
    print("\n$ the-loop poll-once --wait", flush=True)
    loop.poll()
    for line in loop.log()[logged:]:
        if line["event"].startswith(("control.", "turn.", "graph.", "publish.")):
            print(f"  {narrate(decode(json.dumps(line), Decision))}")
    posts = [comment for issue in thread.repo.issues.values() for comment in issue.comments]
    for comment in sorted(posts, key=lambda comment: comment.id):
        if comment.id > said.id and "the-loop:status" not in comment.body:
            show(comment)


def main():
    with tempfile.TemporaryDirectory() as folder, GitHub(Path(folder, "hub")) as hub:
        checks = {".the-loop/harness-config.yaml": "checks: [python3 test_greet.py]\n"}
        repo = hub.add_repo("octo/repo", files=FILES | checks)
        loop = Loop(Path(folder, "loop"), hub, agent={"command": AGENT}, sandbox={"enabled": SANDBOXED})
        print(f"A stand-in for GitHub runs at {hub.url}. The agent is a script,", end=" ")
        print(
            "in the sandbox."
            if SANDBOXED
            else "with no sandbox: a real agent needs one (see docs/security.md)."
        )
        issue = repo.open_issue("Greet people by name", "test_greet.py fails.", labels=[LABEL])
        print(f'\nIssue #{issue.number}, "{issue.title}", has the label "{LABEL}".')
        say(loop, issue, "the-loop start")
        checklist = issue.comments[-1]
        checklist.edit(re.sub(r"\[x\] (?!`design)", "[ ] ", checklist.body), editor="alice")
        print("\n(alice unticks all but design and design-approval)")
        say(loop, issue, "the-loop execute")
        say(loop, issue, "the-loop execute")
        (pull,) = repo.pulls
        say(loop, pull, "Please greet strangers too, when there is no name.")
        show(next(comment for comment in issue.comments if "the-loop:status" in comment.body))
        print(f"\nPull request #{pull.number}: {pull.title}\n\n{pull.body}\n\nIts diff, outside docs:\n")
        print(repo.git("diff", f"{pull.base}...{pull.branch}", "--", ":!docs"))


if __name__ == "__main__":
    main()
