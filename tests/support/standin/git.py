"""The real git, run on the hub's bare repositories and deaf to the machine's own settings."""

import json
import os
import re
import subprocess
import tempfile

NAME, EMAIL = "alice", "alice@example.com"


def environment(*settings):
    settings = [("gc.auto", "0"), ("maintenance.auto", "false"), ("core.fsync", "none"), *settings]
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_COUNT": str(len(settings)),
        **{f"GIT_CONFIG_KEY_{n}": key for n, (key, _) in enumerate(settings)},
        **{f"GIT_CONFIG_VALUE_{n}": value for n, (_, value) in enumerate(settings)},
        **{f"GIT_{role}_NAME": NAME for role in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{role}_EMAIL": EMAIL for role in ("AUTHOR", "COMMITTER")},
    }


class GitError(subprocess.CalledProcessError):
    def __str__(self):
        return f"{super().__str__()} {self.stderr.decode()}"


def run(folder, *args, stdin=b""):
    done = subprocess.run(["git", *args], cwd=folder, env=environment(), input=stdin, capture_output=True)
    if done.returncode:
        raise GitError(done.returncode, done.args, done.stdout, done.stderr)
    return done.stdout.decode(errors="replace").rstrip("\n")


def create(folder, default_branch, source=None):
    how = ("clone", source) if source else ("init", f"--initial-branch={default_branch}")
    run(folder.parent, *how, "--quiet", "--bare", "--template=", folder)


def branches(folder):
    listing = run(folder, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
    return dict(line.split(" ") for line in listing.split("\n") if line)


def commit(folder, branch, parent, files, message, at):
    def data(content):
        content = content.encode() if isinstance(content, str) else content
        return b"data %d\n%s" % (len(content), content)

    header = f"commit refs/heads/{branch}\nmark :1\ncommitter {NAME} <{EMAIL}> {int(at.timestamp())} +0000\n"
    script = [header.encode() + data(message + "\n") + (f"from {parent}".encode() if parent else b"")]
    for path, content in files.items():
        quoted = json.dumps(str(path), ensure_ascii=False).encode()
        if content is None:
            script.append(b"D " + quoted)
        else:
            script.append(b"M 100644 inline %s\n%s" % (quoted, data(content)))
    return run(folder, "fast-import", "--quiet", stdin=b"\n".join([*script, b"", b"get-mark :1\n"]))


def merged_tree(folder, base, head):
    try:
        return run(folder, "merge-tree", "--write-tree", base, head)
    except GitError as error:
        if error.returncode != 1:
            raise
        return None


def rebased(folder, base, head):
    """As GitHub's "Rebase and merge", which makes new commits even where a fast-forward would do."""
    with tempfile.TemporaryDirectory() as tree:
        run(folder, "worktree", "add", "--quiet", "--detach", tree, head)
        run(tree, "rebase", "--quiet", "--force-rebase", base)
        sha = run(tree, "rev-parse", "HEAD")
    run(folder, "worktree", "prune")
    return sha


def hunk(folder, base, head, path, line):
    """The part of the diff that leads up to this line of the new file; "" if the diff lacks the line."""
    rows, number = [], 0
    for row in run(folder, "diff", f"{base}...{head}", "--", f":(literal){path}").split("\n"):
        if start := re.match(r"@@ -\S+ \+(\d+)", row):
            rows, number = [row], int(start[1]) - 1
        elif rows:
            rows.append(row)
            if row.startswith((" ", "+")):
                number += 1
                if number == line:
                    return "\n".join(rows)
    return ""
