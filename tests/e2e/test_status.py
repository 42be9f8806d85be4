"""`status`: how the loop stands, and why nothing happened."""

import fcntl
import json
import os
import pty
import struct
import subprocess
import sys
import termios
from contextlib import suppress
from datetime import timedelta

from the_loop.state.files import lock, now

from tests.support.loop import LABEL, eventually


def overview(loop, code=0):
    (report,) = loop.json("status", schema="overview", code=code)
    return report


def explain(loop, number):
    (report,) = loop.json("status", number, schema="explanation")
    return report


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def on_terminal(loop, columns, *argv):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    with loop.start(*argv, stdout=theirs), open(ours, "rb", buffering=0) as screen:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux says that the other end is closed
            while piece := screen.read(4096):
                shown += piece
    return shown.decode().replace("\r\n", "\n")


def test_what_needs_a_person_comes_first_and_the_forge_is_not_asked(loop, hub, repo, running):
    hub.advance(60)
    armed, queued, old = (repo.open_issue(title, labels=[LABEL]) for title in ("Armed", "Queued", "Old"))
    queued.comment("the-loop do")
    old.comment("the-loop do", at=hub.now().replace(year=2020))
    loop.route()
    del loop.env["GH_TOKEN"]
    asked = len(hub.requests)

    report = overview(loop)
    rows = {row["ref"]: row for row in report["items"]}
    assert [row["next"] for row in report["items"]] == ["person", "person", "agent", "nobody"]
    assert (rows[loop.ref(running)]["title"], rows[loop.ref(running)]["turns"]) == ("Greet the user", 1)
    assert rows[loop.ref(queued)]["pending"] == 1 and rows[loop.ref(armed)]["state"] == "Not started"
    assert rows[loop.ref(old)]["notice"] == "too-old" and report["healthy"]
    assert "too old to run" in loop.run("status", "--plain").stdout
    assert "too old to run" in explain(loop, old.number)["comments"][0]["why"]
    assert len(hub.requests) == asked


def test_each_kind_of_trouble_is_named_and_exits_1(loop, hub, repo, issue):
    def problem():
        (text,) = overview(loop, code=1)["problems"]
        assert text in loop.run("status", "--plain", code=1).stdout
        return text

    assert "No cycle has run" in problem() and not loop.root.exists()

    issue.comment("the-loop do")
    refusal = hub.fail("POST", "/reactions$", status=422, times=None)
    loop.poll(code=None)
    assert "refused a write (react)" in problem()
    (parked,) = (loop.root / "local/parked").iterdir()
    waiting = parked.rename(loop.root / "local/outbox" / parked.name)
    assert overview(loop)["healthy"]
    waiting.write_text(json.dumps(json.loads(waiting.read_text()) | {"queuedAt": "2000-01-01T00:00:00Z"}))
    assert "is stuck" in problem()
    refusal.times = 0
    loop.poll()

    def last_cycle(**age):
        edit(loop.root / "local/poll-status.json", lastCycleAt=(now() - timedelta(**age)).isoformat())

    last_cycle(hours=20)
    loop.poll()
    last_cycle(minutes=10)
    assert "overdue" in problem()  # one long gap sets no pace
    with lock(loop.root / "local/locks/cycle.lock"):
        assert overview(loop)["healthy"]
        last_cycle(hours=20)
        assert "cycle.lock" in problem()
    loop.poll()
    last_cycle(hours=19)
    assert overview(loop)["healthy"]  # two do

    outage = hub.fail("GET", "/issues", times=None)
    loop.poll(code=1)
    assert "502" in problem()
    outage.times = 0
    loop.poll()

    loop.configure(instance={"scope": {"mode": "opne"}})
    assert "running as locked" in problem()
    loop.configure(instance={"scope": {"mode": "open"}})

    issue.comment("$ echo 'Please log in.' >&2; exit 75")
    loop.poll(code=1)
    assert "Please log in." in problem()
    assert overview(loop, code=1)["items"][0]["next"] == "person"

    loop.record_path(issue).write_text("<<<<<<< ours\n")
    assert "merge-conflict" in problem()
    assert "merge-conflict" in loop.run("status", issue.number, code=1).stderr


def test_a_turn_that_cannot_be_started_or_reach_git_or_succeed_is_a_problem_with_its_cause(loop, hub, issue):
    def fails_with(cause):
        loop.poll(code=1)
        assert any(cause in each for each in overview(loop, code=1)["problems"])
        assert cause in loop.run("events", "--level", "warning").stdout

    (loop.root / "logs").mkdir(parents=True)
    (obstacle := loop.root / "logs/run-turn.log").symlink_to("no/such/folder")
    issue.comment("the-loop do\n$ echo Broken. >&2; exit 1")
    fails_with("No such file")
    obstacle.unlink()
    outage = hub.fail(None, "/octo/repo.git/", status=503, times=None)
    fails_with("503")
    outage.times = 0
    fails_with("Broken.")
    issue.comment("the-loop stop")
    loop.poll()
    assert overview(loop)["healthy"]


def test_one_item_is_explained_comment_by_comment(loop, repo, issue):
    unlabelled, unwatched = repo.open_issue("No label"), repo.open_issue("Chatter")
    unlabelled.comment("the-loop do")
    unwatched.comment("Hello?")
    early = issue.comment("Too early.")
    loop.poll()
    start, outsider = issue.comment("the-loop do"), issue.comment("the-loop stop", author="mallory")
    loop.poll()
    heard = issue.comment("$ echo hi > hi.txt")
    loop.poll()
    slow = issue.comment(f"$ until test -e {loop.folder}/go; do sleep 0.05; done")
    loop.poll(wait=False)
    eventually(lambda: len(loop.turns()) == 3)

    report = explain(loop, issue.number)
    assert report["item"]["turnRunning"] and report["item"]["pullRequest"]
    assert {each["id"]: each["fate"] for each in report["comments"]} == {
        early.node_id: "awaiting-start",
        start.node_id: "control-executed",
        outsider.node_id: "unauthorized-actor",
        heard.node_id: "delivered",
        slow.node_id: "pending",
    }
    assert explain(loop, repo.pulls[0].number)["item"]["ref"] == loop.ref(issue)
    assert "add the label `the-loop: auto-execute`" in loop.run("status", unlabelled.number, "--plain").stdout
    chatter = explain(loop, unwatched.number)
    assert not chatter["watched"] and [each["fate"] for each in chatter["comments"]] == ["not-watched"]
    (loop.folder / "go").touch()
    loop.poll()


def test_a_terminal_gets_a_table_that_fits_and_no_escapes(loop, repo):
    issue = repo.open_issue("\x1b]0;pwned\x07\x1b[31m<b>赤い</b>\u202e " + "題名" * 60, labels=[LABEL])
    issue.comment("Hello \x1b[2J{start} there")
    loop.poll()
    table, story = on_terminal(loop, 80, "status"), on_terminal(loop, 80, "status", issue.number)
    assert "<b>赤い</b>" in table and "Hello {start} there" in story
    assert not {"\x1b", "\x07", "\u202e"} & set(table + story)
    assert 78 <= max(len(line) + sum(each > "\u3000" for each in line) for line in table.split("\n")) <= 80


def test_status_loads_nothing_heavy(loop, running):
    argv = [sys.executable, "-X", "importtime", "-m", "the_loop", "status"]
    imported = subprocess.run(argv, env=loop.env, capture_output=True, text=True, check=True).stderr
    assert "the_loop.admin.status" in imported
    assert not [name for name in ("requests", "markdown_it", "psutil", "the_loop.turns") if name in imported]
