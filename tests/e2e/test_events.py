"""`events`, and the log's reading across rotations."""

import json
import threading

import pytest
from the_loop.base.structs import encode
from the_loop.model.outcomes import Log
from the_loop.state import log

from tests.support.log_lines import line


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
