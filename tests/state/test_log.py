"""Reading the event log."""

import json
import random
import tracemalloc

from the_loop.model.refs import Ref
from the_loop.state import log, log_search

from tests.support.log_lines import line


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
