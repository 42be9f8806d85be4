"""A move from the real peer, the-loopy-one: its config is migrated, and its own files are adopted."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress

import pytest
import yaml

from tests.support.loop import LABEL, ROOT, replies


@pytest.fixture
def peer(loop, hub):
    """Runs one of its cycles. Its agent is a stub, in a tmux server of its own."""
    (folder := loop.home / ".the-loop").mkdir()
    loop.config, loop.root = folder / "cli-config.yaml", folder
    loop.env["THE_LOOP_CONFIG"] = str(loop.config)
    (stub := loop.folder / "claude").write_text("#!/bin/sh\nexec cat >/dev/null\n")
    stub.chmod(0o755)
    with tempfile.TemporaryDirectory() as sockets:  # a socket's path must be short
        env = loop.env | {"PATH": f"{loop.folder}:/usr/bin:/bin", "TMUX_TMPDIR": sockets}

        def cycle():
            argv = [ROOT / ".tools/peer/bin/python", "-I", "-m", "the_loop.daemon_entry", "poller", "--once"]
            done = subprocess.run(argv, env=env, cwd=loop.home, capture_output=True, text=True, timeout=120)
            assert done.returncode == 0, done.stderr

        yield cycle
        server = subprocess.run(["tmux", "display-message", "-p", "#{pid}"], env=env, capture_output=True)
        with suppress(ValueError):
            os.kill(int(server.stdout), signal.SIGTERM)


def peer_config(hub, repo):
    # Without the three empty sections, the peer would not send its writes to `baseUrl`.
    routing = {"enabled": True, "spawnOnUnmatched": "labeled", "control": {}, "reactions": {}, "announce": {}}
    return {
        "version": "0.12.0",
        "repositories": [repo],
        "routing": routing | {"authorizedUsers": [{"github": "alice"}], "graph": {"enabled": False}},
        "polling": {"enabled": True, "sources": [{"provider": "github"}]},
        "integrations": {"github": {"host": hub.url.removeprefix("http://"), "api": {"baseUrl": hub.url}}},
    }


def as_on_github_com(root, host):
    """There its refs and file names hold no host, so that its names may be the very ones that we use."""
    for path in list(root.rglob("*.json")):
        path.write_text(path.read_text().replace(f"github:{host}/", "github:"))
        path.rename(path.with_name(path.name.replace(f"{host.replace(':', '-')}-", "")))


@pytest.mark.parametrize("name", ["octo/repo", "Octo-Org/Repo"])
def test_what_the_peer_ran_goes_on_and_nothing_is_replayed(loop, make_loop, hub, repo, peer, name):
    repo = repo if name == "octo/repo" else hub.add_repo(name)
    loop.slug = lambda issue: f"github-{name.lower().replace('-', '+').replace('/', '-')}-{issue.number}"
    loop.ref = lambda issue: f"github:{name.lower()}#{issue.number}"
    loop.config.write_text(yaml.safe_dump(peer_config(hub, name)))
    running, paused, ended, idle = issues = [repo.open_issue(title, labels=[LABEL]) for title in "abcd"]
    for issue in (running, paused, ended):
        issue.comment("the-loop start")
    idle.comment("A note.")
    peer()
    running.comment("the-loop add-collaborator @Bob")
    paused.comment("the-loop pause")
    ended.close()
    peer()
    running.comment("$ echo Replayed.")
    peer()  # delivers that, and has yet to mark it as seen
    ended.reopen()
    signature = running.comments[1].body.rstrip().rpartition("\n")[2]
    running.comment(f"the-loop stop\n\nThe peer's own words.\n{signature}\n")
    running.comment("$ echo Said during the move.", author="bob")
    if name == "octo/repo":
        as_on_github_com(loop.root, hub.url.removeprefix("http://"))
    theirs = {path.read_bytes() for path in loop.root.rglob("*") if path.is_file()}

    assert "migrate-config" in loop.run("poll-once", code=2).stderr
    (report,) = loop.json("migrate-config", schema="migrated")
    assert [each for each in report["changes"] if each["action"] == "narrowed"] == []
    ours = {key: loop.settings[key] for key in ("agent", "sandbox")}
    loop.config.write_text(json.dumps(settings := yaml.safe_load(report["text"]) | ours))
    assert "adopts" in loop.run("validate-state", code=1).stdout
    with (loop.root / "poll.pid").open("a") as pidfile:
        fcntl.flock(pidfile, fcntl.LOCK_EX)
        assert "still running" in loop.run("poll-once", code=1).stderr

    loop.poll()
    assert replies(running) == ["Said during the move."]
    loop.quiesce()
    assert [turn["ref"] for turn in loop.turns()] == [loop.ref(running)]
    assert [loop.record(each)["control"]["command"] for each in (running, paused)] == ["start", "pause"]
    assert loop.record(ended)["ended"]["reason"] == "closed" and "control" not in loop.record(idle)
    assert sorted((loop.root / "portable").iterdir()) == [loop.record_path(each) for each in issues]
    assert len(loop.log("state.adopted")) == 4 and loop.run("validate-state").stdout == ""
    assert theirs <= {path.read_bytes() for path in loop.root.rglob("*") if path.is_file()}

    new = make_loop("new", repositories=settings["repositories"])
    shutil.copytree(loop.root / "portable", new.root / "portable")
    new.quiesce()
    assert new.turns() == new.log("state.adopted") == [] and replies(ended) == []
