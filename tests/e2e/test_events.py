"""`events`, and the log's reading across rotations."""

import json
import random
import threading
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest
from the_loop.base.structs import encode
from the_loop.model.log_entry import Decision
from the_loop.model.outcomes import Log
from the_loop.model.refs import Ref
from the_loop.state import log, log_search

DAWN = datetime(2026, 1, 1, tzinfo=UTC)


def line(number, event=Log.TURN_STARTED, level="info", item=1, **fields):
    ref = Ref(f"github:octo/repo#{item}")
    return Decision(DAWN + timedelta(hours=number), event, level, ref, turn=str(number), **fields)


def numbers(loop, *args):
    return [int(each["turn"]) for each in loop.json("events", *args, schema="decision")]


def test_filters_hold_across_rotated_files_and_torn_lines(loop, monkeypatch):
    assert numbers(loop) == []
    monkeypatch.setattr(log, "ROTATE_BYTES", 200)
    log.append(loop.root, [line(0), line(1, Log.TURN_ENDED, "error", detail="\x1b[2Jboom")])
    log.append(loop.root, [line(2, item=10), line(3, Log.WRITE_SENT, "debug")])
    current = loop.root / "logs/events.jsonl"
    current.write_bytes(b'\xff\n[]\n{"ts":"2026-01-')
    log.append(loop.root, [line(4, Log.TURN_WAITING, "warning")])
    with current.open("ab") as file:
        file.write(encode(line(5))[:-9])
    assert len(list(current.parent.iterdir())) == 3

    assert numbers(loop) == [0, 1, 2, 3, 4]
    assert numbers(loop, "--ref", "Octo/Repo#1", "-n", 3) == [1, 3, 4]
    assert numbers(loop, "--event", "turn.*", "--level", "WARNING") == [1, 4]
    assert numbers(loop, "--since", "2026-01-01T02:00+01:00", "--until", "2026-01-01T03:00Z") == [1, 2, 3]
    assert numbers(loop, "--since", "1s") == numbers(loop, "-n", 0) == []
    words = loop.run("events", "--plain").stdout
    assert words.count("\n") == 4 and "boom" in words and "\x1b" not in words


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["--event", "turn.begun"], "turn.started"),
        (["--since", "yesterday"], "like 30m"),
        (["--since", "9" * 30 + "d"], "like 30m"),
        (["-n", "-1"], "whole number"),
        (["--follow", "--until", "1h"], "not allowed"),
    ],
)
def test_a_filter_that_makes_no_sense_is_refused(loop, argv, cause):
    assert cause in loop.run("events", *argv, code=2).stderr


def test_following_loses_and_repeats_nothing_while_the_log_rotates(loop, monkeypatch):
    monkeypatch.setattr(log, "ROTATE_BYTES", 20_000)
    following = threading.Event()

    def write():
        for number in range(600):
            following.wait(0.005)  # slowly while it starts, so that the backlog ends among the writes
            log.append(loop.root, [line(number)])

    writer = threading.Thread(target=write)
    writer.start()
    with loop.start("events", "--follow") as process:
        try:
            seen = [process.stdout.readline()]
            following.set()
            writer.join()
            log.append(loop.root, [line(600)])
            while '"600"' not in seen[-1]:
                seen.append(process.stdout.readline())
                assert seen[-1]
        finally:
            process.terminate()
    assert [int(json.loads(each)["turn"]) for each in seen] == list(range(601))
    assert (loop.root / "logs/events.3.jsonl").exists()


def test_a_tail_outlasts_several_rotations_an_emptied_log_and_a_deleted_one(tmp_path, monkeypatch):
    def news():
        return [int(json.loads(each)["turn"]) for each in tail.lines()]

    monkeypatch.setattr(log, "ROTATE_BYTES", 250)
    log.append(tmp_path, [line(0)])
    tail, current = log.Tail(tmp_path), tmp_path / "logs/events.jsonl"
    for number in range(1, 11):
        log.append(tmp_path, [line(number)])
    assert (news(), news()) == (list(range(1, 11)), [])
    for number, damage in ((11, lambda: current.write_text("")), (12, current.unlink)):
        damage()
        assert news() == []
        log.append(tmp_path, [line(number)])
        assert news() == [number]
    tail.close()


def test_a_long_log_is_searched_either_way_in_little_memory(tmp_path, monkeypatch):
    dice = random.Random(1)
    lines = [line(n, item=dice.choice((1, 2, 12)), detail="é" * dice.randrange(600)) for n in range(8000)]
    log.append(tmp_path, lines)
    ref = Ref("github:octo/repo#1")
    ours = [each for each in lines if each.ref == ref]
    assert (
        list(log_search.search(tmp_path, ref=ref))
        == ours
        == list(log_search.search(tmp_path, ref=ref, limit=9999))
    )

    tracemalloc.start()
    count, (_, peak) = sum(1 for _ in log_search.search(tmp_path)), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 8000 and peak < (tmp_path / "logs/events.jsonl").stat().st_size / 10

    reads, pread = [], log_search.os.pread
    monkeypatch.setattr(log_search.os, "pread", lambda *args: reads.append(args) or pread(*args))
    assert list(log_search.search(tmp_path, limit=5)) == lines[-5:] and len(reads) <= 2
