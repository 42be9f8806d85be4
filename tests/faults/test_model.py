"""Random histories, played on the product and on `model.py`, give the agent the same input."""

import itertools
import json
import shutil
import sys
import tempfile
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.faults.machine import LONG, WORD, Machine, assert_no_post_is_doubled
from tests.faults.model import Item, StoredComment
from tests.support.advice import Advice
from tests.support.loop import LABEL, replies, status
from tests.support.standin import GitHub

# Answers with the words that are new to it, unless its first argument names a file that exists.
AGENT = """
broken=$1; shift; prompt=$(cat); printf '%s' "$prompt" | "$@" >/dev/null; test ! -e "$broken" || exit 1
echo Heard $(printf '%s' "$prompt" | sed -n '/^## New for this turn/,$p' | grep -o '\\[say-[0-9]*\\]')
"""
ITEMS = st.sampled_from([0, 0, 1])
LAGS = st.sampled_from([0, 0, 0, 30])
MODES = st.sampled_from(["open", "open", "addressed", "locked"])
COMMANDS = st.sampled_from(["do", "do", "do", "stop", "pause", "resume", "resume"])


class History(RuleBasedStateMachine):
    """Each rule is an act, after which the machine may poll, and may work."""

    def __init__(self, launcher, folder):
        super().__init__()
        self.launcher, self.folder, self.stack = launcher, Path(tempfile.mkdtemp(dir=folder)), ExitStack()
        self.hub = self.stack.enter_context(GitHub(self.folder / "hub"))
        repo = self.hub.add_repo("octo/repo")
        self.items = [Item(repo.open_issue(title, labels=[LABEL])) for title in "AB"]
        self.words = (f"[say-{count}]" for count in itertools.count())
        self.mode, self.broken, self.machines = "open", self.folder / "broken", []
        self.set_up_a_machine()
        self.machine.cycle()

    def set_up_a_machine(self):
        self.machine = Machine(self.launcher, self.folder / f"machine-{len(self.machines)}", self.hub)
        self.machines.append(self.stack.enter_context(closing(self.machine)))
        agent = ["sh", "-c", AGENT, "agent", str(self.broken), *self.machine.settings["agent"]["command"]]
        self.machine.configure(
            agent={"command": agent}, instance={"name": "here", "scope": {"mode": self.mode}}
        )

    def post(self, item, text, lag=0, author="alice", **facts):
        self.machine.let_pass(2)
        comment = item.issue.comment(text, author=author, lag=lag)
        listed_at = self.hub.now() + timedelta(seconds=lag and lag + 1)
        item.unheard.append(StoredComment(comment, **facts, trusted=author != "mallory", listed_at=listed_at))

    @initialize(started=st.sampled_from([True, True, True, False]))
    def begin(self, started):
        if started:
            self.post(self.items[0], "the-loop do", word=None, command="do")

    @rule(
        item=ITEMS,
        lag=LAGS,
        author=st.sampled_from(["alice", "alice", "ALICE", "mallory"]),
        then=st.booleans(),
    )
    def say(self, item, lag, author, then):
        word = next(self.words)
        self.post(self.items[item], word, lag, author, word=word)
        if then:
            self.work(fails=False)

    @rule(
        item=ITEMS,
        command=COMMANDS,
        address=st.sampled_from([None, None, None, "here", "there"]),
        author=st.sampled_from(["alice"] * 5 + ["mallory"]),
        says_more=st.booleans(),
        lag=LAGS,
    )
    def command(self, item, command, address, author, says_more, lag):
        word = next(self.words) if says_more else None
        text = f"the-loop {command} {f'instance:{address}' if address else ''}\n\n{word or ''}"
        self.post(self.items[item], text, lag, author, word=word, command=command, address=address)

    @rule(item=ITEMS, by_outsider=st.booleans())
    def edit(self, item, by_outsider):
        """An outsider spoils an unheard comment, or its author turns a heard one into `stop`."""
        self.say(item, 0, "alice", then=not by_outsider)
        item = self.items[item]
        self.machine.let_pass(2)
        for said in item.unheard[-1:] if by_outsider else item.recorded[-1:]:
            if not said.command:
                said.comment.edit(
                    f"{said.word}\n\nthe-loop stop", editor="mallory" if by_outsider else "alice"
                )
                said.trusted = not by_outsider

    @rule(item=ITEMS, at_once=st.booleans())
    def close_or_reopen(self, item, at_once):
        item = self.items[item]
        self.machine.let_pass(2)
        if was_open := item.issue.state == "open":
            item.issue.close()
            item.closed_at = item.issue.closed_at
        if at_once or not was_open:
            self.machine.let_pass(2)
            item.issue.reopen()

    @rule(item=ITEMS, lag=LAGS)
    def lend(self, item, lag):
        """Another instance has the item for a while."""
        self.command(item, "do", "there", "alice", False, 0)
        self.say(item, lag, "alice", then=False)
        self.command(item, "do", "here", "alice", False, 0)

    @rule(item=ITEMS)
    def follow_the_advice(self, item):
        """Say the first command that the status comment names, once it is up to date."""
        self.machine.let_pass(60)
        self.poll()
        self.machine.launch("flush-outbox").wait()
        number, item = item, self.items[item]
        if item.given_away_at or not any("the-loop:status" in each.body for each in item.issue.comments):
            return
        advice = Advice(status(item.issue))
        if advice.reopens:
            self.close_or_reopen(number, at_once=False)
        _, command, *address = advice.commands[0].split()
        answered = len(replies(item.issue))
        self.command(number, command, "here" if address else None, "alice", False, 0)
        self.poll()
        self.machine.launch("flush-outbox").wait()
        assert len(replies(item.issue)) == answered, "it was rejected"
        assert item.state == {"stop": "idle", "pause": "paused"}.get(command, "running")
        assert self.machine.record(item.issue)["control"]["command"] == command

    @rule(mode=MODES)
    def change_scope(self, mode):
        self.mode = mode
        self.machine.configure(instance={"scope": {"mode": mode}})

    @rule()
    def upgrade(self):
        self.machine.build += "+1"

    @rule()
    def hand_off(self):
        self.poll()
        self.machine.launch("flush-outbox").wait()
        old = self.machine
        self.set_up_a_machine()
        self.machine.jump(old.ahead)
        self.machine.build = old.build
        if (old.root / "portable").exists():
            shutil.copytree(old.root / "portable", self.machine.root / "portable")
        for item in self.items:
            item.hand_off()
        self.poll()

    @rule(at=st.integers(0, 12))
    def restart(self, at):
        """The poller dies at one of its writes."""
        writes = itertools.count()
        self.machine.on_event = lambda command, event, _: (
            event == "rename" and next(writes) == at and command.kill()
        )
        self.machine.launch("poll-once").wait()
        self.machine.on_event = lambda *_: None
        self.poll()

    def poll(self):
        machine, now = self.machine, self.hub.now()
        machine.detached.clear()
        assert json.loads(machine.launch("poll-once").wait().partition("\n")[0])["errors"] == []
        for item in self.items:
            known = self.known(item)
            item.rearm(machine.build)
            for said in [*item.unheard]:
                # Whether a comment that lags is heard early is the product's choice.
                if said.comment.node_id in known:
                    item.hear(said, self.mode)
                else:
                    assert said.listed_at > now or self.is_unwatched(item), f"{said.comment} was not heard"
            item.end_if_closed(before=now + timedelta(seconds=1))
            item.rearm(machine.build)

    def known(self, item):
        thread = self.machine.root / f"local/threads/{self.machine.slug(item.issue)}.json"
        known = set(json.loads(thread.read_text()).get("fates", ())) if thread.exists() else set()
        if self.machine.record_path(item.issue).exists():
            known.update(*self.machine.record(item.issue).get("poll", {}).values())
        return known

    def is_unwatched(self, item):
        """A new machine has no reason to read the thread of an item that is over."""
        return len(self.machines) > 1 and item.state == "idle" and item.issue.state == "closed"

    @rule(fails=st.booleans(), times=st.sampled_from([1, 1, 3]))
    def work(self, fails, times=1):
        if fails:
            self.broken.touch()
        for _ in range(times if fails else 1):
            self.poll()
            for turn in self.machine.start_turns():
                turn.wait()
            for item in self.items:
                item.work(self.machine.build, fails=fails)
                ref = self.machine.ref(item.issue)
                turns = [words for each in self.machines for words in each.heard().get(ref, {}).values()]
                assert [*filter(None, turns)] == item.turns
        self.broken.unlink(missing_ok=True)

    def teardown(self):
        with self.stack:
            if sys.exception():
                return
            self.follow_the_advice(0)
            self.machine.let_pass(60)
            self.work(fails=False)
            for item in self.items:
                assert_no_post_is_doubled(item.issue)
                answers = [WORD.findall(reply) for reply in replies(item.issue) if reply.startswith("Heard")]
                assert [*filter(None, answers)] == item.answered
        shutil.rmtree(self.folder)


def test_random_histories_keep_the_design_s_promises(launcher, tmp_path):
    budget = settings(
        max_examples=60 if LONG else 10,
        stateful_step_count=30,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # shrinking would take hours; a history is short enough to read
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(9)(lambda: History(launcher, tmp_path)), settings=budget)
