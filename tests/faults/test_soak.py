"""Two instances under a stream of comments, with overlapping cycles, kills, and clocks that jump."""

import json
import random
import time
from collections import Counter
from contextlib import suppress

import psutil

from tests.faults.machine import LONG, assert_no_post_is_doubled
from tests.support.loop import LABEL, replies

COMMENTS, ITEMS, BURST = (10_000, 200, 100) if LONG else (120, 4, 8)
LOG_BYTES = 2**18 if LONG else 2**13  # in place of 16 MB, so that the log is rotated many times


def upset(machine, chance, done):
    luck, alive = chance.random(), [each for each in machine.commands if each.is_alive()]
    if luck < 0.7 and alive:
        chance.choice(alive).kill()
        done["kills"] += 1
    elif luck < 0.85:
        machine.jump(chance.choice([-7200, -30, 30, 7200]))
        done["jumps"] += 1
    else:
        sleep(machine, 3600)
        done["sleeps"] += 1


def overlap(machines, chance, done):
    """Two cycles of each, beside the last round's turns. All are waited for, so a slow computer keeps up."""
    for _ in range(2):
        for machine in machines:
            machine.launch("poll-once")
        time.sleep(chance.uniform(0, 0.4))
        upset(chance.choice(machines), chance, done)
    for machine in machines:
        for command in [*machine.commands]:
            command.wait()
    for machine in machines:
        machine.start_turns()


def sleep(machine, seconds):
    """As when a laptop's lid is closed."""
    frozen = [each.process for each in machine.commands]
    for act in (psutil.Process.suspend, psutil.Process.resume):
        for process in frozen:
            with suppress(psutil.NoSuchProcess):
                act(process)
        machine.let_pass(seconds // 2)


def size(machine, pattern):
    return [path.stat().st_size for path in machine.root.glob(pattern)]


def test_nothing_is_lost_doubled_or_misrouted_and_nothing_grows_without_bound(make_machine, hub, repo):
    # Which processes are alive depends on timing, so the faults draw from a source of their own.
    chance, luck, done = random.Random(9), random.Random(10), Counter()
    machines = [make_machine(name, instance={"name": name, "scope": {"mode": "addressed"}}) for name in "ab"]
    issues = [repo.open_issue(f"Item {number}", labels=[LABEL]) for number in range(ITEMS)]
    owner = {issue: machines[issue.number % 2] for issue in issues}
    said = {issue: [] for issue in issues}
    for issue in issues:
        issue.comment(
            f"the-loop do instance:{owner[issue].folder.name}\n$ touch work; echo to $THE_LOOP_TURN_ID"
        )
    for machine in machines:
        machine.log_bytes = LOG_BYTES

    for count in range(COMMENTS):
        # A few items are always talked about, and the others have their day.
        issue = issues[
            chance.randrange(2)
            if chance.random() < 0.1
            else (count * ITEMS // COMMENTS + chance.randrange(4)) % ITEMS
        ]
        said[issue].append(f"[say-{count}]")
        issue.comment(f"[say-{count}]\n$ echo to $THE_LOOP_TURN_ID")
        if count % BURST:
            continue
        hub.advance(60)
        hub.requests.clear()
        for machine in machines:
            machine.jump(60)
        overlap(machines, luck, done)
        done["longest outbox"] = max(
            done["longest outbox"], *(len(size(m, "local/outbox/*")) for m in machines)
        )

    for machine in machines:
        while machine.commands or size(machine, "local/wake/*.json"):
            for command in [*machine.commands]:
                command.wait()
            machine.let_pass(70)
            machine.cycle()
            done["cycles to drain"] += 1
            assert done["cycles to drain"] < ITEMS + 20
        machine.recover()
        machine.assert_at_rest()

    heard = {machine: machine.heard() for machine in machines}
    for issue, machine in owner.items():
        ref, record = machine.ref(issue), machine.record(issue)
        turns = heard[machine].pop(ref)
        assert [word for words in turns.values() for word in words] == said[issue]
        assert [reply.split()[-1] for reply in replies(issue)] == [*turns]
        assert_no_post_is_doubled(issue)
        # A failed turn would count too, so this shows that none spent an attempt.
        assert record["turns"] == len(turns) and len(record["poll"]["seenComments"]) == len(said[issue]) + 1
        assert not any(each.record_path(issue).exists() for each in machines if each is not machine)
        assert len(size(machine, f"logs/turns/{machine.slug(issue)}/*")) <= 10
        done["turns"] += len(turns)
        done["most turns"] = max(done["most turns"], len(turns))
    assert not any(heard.values()) and len(repo.pulls) == ITEMS
    for machine in machines:
        logs = size(machine, "logs/events*")
        assert 2 <= len(logs) <= 5 and max(logs) < 4 * LOG_BYTES
        assert (
            max(size(machine, "local/cursors/*.json")) < 40_000
            and max(size(machine, "local/sent/*")) < 10_000
        )
        assert not size(machine, "local/scratch/*/running-*")
        done["bundles left"] += len(size(machine, "local/scratch/*/tmp/*"))
        done["half-written left"] += len(size(machine, "**/*.tmp"))
        done["log bytes"] += sum(logs)
    print(json.dumps(done))
    assert done["kills"] >= (50 if LONG else 1) and done["longest outbox"] <= 4 * BURST
    assert done["bundles left"] + done["half-written left"] <= done["kills"]
