"""Nothing is lost, doubled or misrouted, whoever is killed whenever."""

import random
import time
from contextlib import suppress

import psutil
import pytest

from tests.faults.machine import INPUT, WORD
from tests.support.loop import LABEL, eventually, replies

pytestmark = pytest.mark.through_bin


def test_120_comments_on_four_items_survive_random_kills_and_overlapping_cycles(loop, hub, repo):
    chance = random.Random(7)
    every = [repo.open_issue(f"Item {number}", labels=[LABEL]) for number in range(1, 13)]
    issues = [every[number - 1] for number in (1, 2, 11, 12)]
    for issue in issues:
        issue.comment("the-loop do")
    loop.poll()
    hub.latency = 0.01
    said = {issue.number: [] for issue in issues}
    cycles, kills = [], 0
    for count in range(120):
        issue = chance.choice(issues)
        said[issue.number].append(f"[say-{count}]")
        issue.comment(f"[say-{count}]\n$ touch file-{count}; echo answer to $THE_LOOP_TURN_ID")
        if count % 3 == 0:
            cycles = [cycle for cycle in cycles if cycle.poll() is None]
            if len(cycles) < 3:
                cycles.append(loop.start("poll-once", "--quiet"))
        time.sleep(chance.uniform(0, 0.3))
        victims = [*cycles, *loop.processes("run-turn")]
        if victims and chance.random() < 0.2:
            with suppress(psutil.Error):
                chance.choice(victims).kill()
                kills += 1
    for cycle in cycles:
        cycle.communicate()
    loop.quiesce()

    assert kills > 10
    for issue in issues:
        turn_of = {}
        for turn in loop.turns(issue):
            for word in WORD.findall(INPUT.split(turn["prompt"])[-1]):
                if word in turn_of:
                    assert turn_of[word] == turn["turn_id"] and "was interrupted" in turn["prompt"]
                turn_of[word] = turn["turn_id"]
        assert list(turn_of) == said[issue.number]
        answered = [reply.split()[2] for reply in replies(issue)[1:]]
        assert answered == list(dict.fromkeys(turn_of.values()))
        assert len(issue.comments) == 1 + len(turn_of) + 2 + len(answered)
        pushed = repo.git("ls-tree", "--name-only", f"the-loop/issue-{issue.number}").split()
        assert len(pushed) == len(turn_of) + 1
    assert len(repo.pulls) == 4
    eventually(lambda: not loop.processes())


def test_an_interrupted_turn_is_continued_and_its_agent_does_not_outlive_it(loop, running):
    once = loop.folder / "once"
    running.comment(f"$ test -e {once} || {{ touch {once}; sleep 1000; }}")
    loop.poll(wait=False)
    eventually(once.exists)
    running.comment("Newer.")
    for process in loop.processes("run-turn"):
        process.kill()
    eventually(lambda: not loop.processes())
    loop.poll()
    _, killed, continued, newer = loop.turns()
    assert killed["turn_id"] == continued["turn_id"] != newer["turn_id"]
    assert "was interrupted" in continued["prompt"] and "Newer." not in continued["prompt"]


def test_a_saved_answer_is_published_and_not_asked_for_again(loop, hub, repo, running):
    def kill_at_the_push(request, stage):
        if "receive-pack" in request.path and stage == "after":
            hub.on_request = None
            for process in loop.processes("run-turn"):
                process.kill()

    hub.on_request = kill_at_the_push
    running.comment("$ touch new; echo Saved.")
    loop.poll(code=1)
    loop.poll()
    assert len(loop.turns()) == 2 and replies(running) == ["Done.", "Saved."] and len(repo.pulls) == 1
