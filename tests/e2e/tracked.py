"""An instance whose state root is kept in a git repository."""

import subprocess


def git(folder, *argv, env=None, code=0):
    done = subprocess.run(
        ["git", "-c", "user.name=alice", "-c", "user.email=alice@example.com", *map(str, argv)],
        cwd=folder,
        env=env or {"PATH": "/usr/bin:/bin"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return (done.stdout + done.stderr * bool(code)).rstrip()


def track(loop):
    git(loop.folder, "init", "--initial-branch=main")
    (loop.folder / ".gitignore").write_text(loop.run("check-ignore", "--print").stdout)


def commit(loop):
    git(loop.folder, "add", ".gitignore", "state")
    git(loop.folder, "commit", "-m", "State")
