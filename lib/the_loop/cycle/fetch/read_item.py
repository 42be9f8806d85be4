"""The questions to the forge about one item, and their answers as events."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from typing import Any

from msgspec.structs import replace

from the_loop.config.policy import policy_of
from the_loop.config.settings import Config
from the_loop.forge.protocol import ChecksIncomplete, Forge, ForgeError, Gone, Refused
from the_loop.model.events import (
    CheckEvent,
    Event,
    GoneEvent,
    ItemEvent,
    ItemPollState,
    MessageEvent,
    PullGoneEvent,
)
from the_loop.model.forge_objects import Check, Item, Message
from the_loop.model.record import Poll, Record
from the_loop.model.refs import Ref
from the_loop.model.retry import retry_after
from the_loop.model.triggers import check_id
from the_loop.rules.branch_policy import issue_of_branch
from the_loop.rules.failed_check_report import MOST_LOGS
from the_loop.rules.help_replies import may_need_telling
from the_loop.rules.trust import is_command, is_own, is_plainly_ours
from the_loop.state.items import read_record
from the_loop.state.path_kind import Unreadable
from the_loop.state.paths import THREAD


class Priority(IntEnum):
    """The order in which items are read."""

    COMMAND = 0
    LIVE = 1  # it is running or paused, or a command in it is yet to be read
    CHANGED = 2
    BACKLOG = 3  # the sweep too


@dataclass
class ItemChanges:
    """What the lists say of one item and of its pull requests, and what to ask beyond that."""

    ref: Ref
    items: dict[int, Item] = field(default_factory=dict)
    comments: list[Message] = field(default_factory=list)
    pulls: set[int] = field(default_factory=set)  # ask about their reviews and checks
    whole: bool = False
    swept: set[Ref] = field(default_factory=set)  # whose clocks are due
    priority: Priority = Priority.BACKLOG


class ItemReader:
    def __init__(
        self, config: Config, forge: Forge, ref: Ref, clocks: Mapping[Ref, ItemPollState], now: datetime
    ):
        self.events: list[Event] = []
        self.clocks: dict[Ref, ItemPollState | None] = {}  # only those that changed
        self.read_whole = False
        self.errors: list[str] = []
        self.refused: Refused | None = None  # the thread of its open pull request, which is still to read
        self.stirred: set[int] = set()  # pull requests worth asking about again
        self._config, self._policy, self._forge = config, policy_of(config), forge
        self._old_clocks, self._now = clocks, now
        self._turn_to(ref)

    def _turn_to(self, ref: Ref) -> None:
        from the_loop.rules.outsider_limits import Outsiders  # not for a quiet cycle to load

        self.ref, self._record = ref, read_record(self._config.root, ref) or Record(ref)
        self._outsiders = Outsiders(self._record, self._policy, self._forge.whoami)

    def read(self, news: ItemChanges) -> "ItemReader":
        try:
            if news.whole or not self._read_changes(news):
                self._whole(news)
        except Gone as gone:
            pulls = (self.ref.sibling(link.number) for link in self._record.pull_requests)
            self.events, self.clocks = (
                [GoneEvent(self.ref, self._now, gone.to)],
                dict.fromkeys([self.ref, *pulls]),
            )
            self.read_whole = True
        return self

    def _read_changes(self, news: ItemChanges) -> bool:
        """False if that is not enough, and the thread must be read whole."""
        try:
            return not (news.swept and self._has_changed()) and self._latest(news)
        except Gone:  # the item, or only a pull request of it
            return False

    def _clock(self, number: int) -> ItemPollState:
        ref = self.ref.sibling(number)
        return self.clocks.get(ref) or self._old_clocks.get(ref) or ItemPollState(self._now)

    def _wind(self, number: int, **changes: Any) -> None:
        clock = replace(self._clock(number), **changes)
        if clock != self._old_clocks.get(self.ref.sibling(number)):
            self.clocks[self.ref.sibling(number)] = clock

    def _open_pulls(self) -> list[int]:
        return [link.number for link in self._record.pull_requests if link.state == "open"]

    def _has_changed(self) -> bool:
        for number in [self.ref.number, *self._open_pulls()]:
            item, _ = self._forge.item(self.ref.sibling(number), self._clock(number).item_tag)
            if item:
                return True
            self._wind(number, closure_checked_at=self._now)
        return False

    def _latest(self, news: ItemChanges) -> bool:
        items, messages, pulls = dict(news.items), list(news.comments), set(news.pulls)
        if news.swept:
            pulls |= {n for n in [self.ref.number, *self._open_pulls()] if self._clock(n).head}
        for number in sorted(pulls):
            # The lists leave out the head, and a push within the same second changes nothing else.
            pull, tag = self._forge.item(self.ref.sibling(number), self._clock(number).pull_tag)
            if pull:
                items[number] = self._noted(pull, tag)
            elif number != self.ref.number:
                items.pop(number, None)
            reviews, tag = self._forge.reviews(self.ref.sibling(number), self._clock(number).reviews_tag)
            self._wind(number, reviews_tag=tag)
            messages += reviews or ()
        resolved = self._resolved()
        if any(is_command(message, self._policy) for message in messages if message.id not in resolved):
            # A command is judged by the item as it is now, not as a list that may lag has it.
            return False
        self.events += [ItemEvent(self.ref, item) for item in items.values()]
        self._add_messages(self._outsiders.abridge(messages))
        for number in sorted(pulls):
            self._add_checks(number, items.get(number), self._clock(number).checks_tag)
        if items or messages:
            self._heard(items)
        return True

    def _whole(self, news: ItemChanges) -> None:
        threads = {self.ref.number: self._thread(self.ref.number, news)}
        if (issue := self._issue_delivered_by(threads[self.ref.number][0])) is not None:
            news = ItemChanges(issue, news.items, news.comments, pulls={self.ref.number})
            self._turn_to(issue)
            threads = {number: self._thread(number, news) for number in (*threads, issue.number)}
        is_complete = True
        for number in {link.number for link in self._record.pull_requests} - threads.keys():
            try:
                threads[number] = self._thread(number, news)
            except Gone:
                self.events.append(PullGoneEvent(self.ref, number))
                self.clocks[self.ref.sibling(number)] = None
            except Refused as error:  # it must not cost the item its own comments
                is_complete = False
                self.refused = error if number in self._open_pulls() else self.refused
        if self._outsiders.emptied_too_much:
            threads = {number: self._thread(number, news) for number in threads}
        if self._record == Record(self.ref):
            from the_loop.cycle.transferred_issues import find_transfer

            transfer = find_transfer(self._config, self._forge, self.ref, *threads[self.ref.number])
            self.events += [transfer] if transfer else []
        messages = [message for _, said in threads.values() for message in said]
        wanted = self._record.is_active or any(is_command(message, self._policy) for message in messages)
        for number, (item, said) in threads.items():
            edits_known = wanted and number == self.ref.number and not item.is_closed
            item = self._forge.with_edits(self.ref, item, self._earlier(item, said)) if edits_known else item
            self.events.append(ItemEvent(self.ref, item, len(said) if is_complete else None, edits_known))
        self._add_messages(messages)
        for number, (item, _) in threads.items():
            if wanted and item.pull and not item.is_closed:
                self._add_checks(number, item, "", wanted=True)
                self.stirred.add(number)
        self._heard({number: item for number, (item, _) in threads.items()})
        self.read_whole = not self.refused

    def _earlier(self, item: Item, said: list[Message]) -> Item | None:
        """Our copy, if a maintainer had the last word. An outsider could swap a text back in, and comment."""
        last = (each for each in said if each.created_at >= item.updated_at and not is_own(each))
        if any(self._policy.admits(each.author) for each in last):
            with suppress(Unreadable):  # the router reports it
                thread = THREAD.read(self._config.root, self.ref.slug)
                return thread.item if thread else None
        return None

    def _item(self, number: int) -> tuple[Item, str]:
        item, tag = self._forge.item(self.ref.sibling(number))
        assert item, "without a tag the read is unconditional"
        return self._noted(item, tag), tag

    def _noted(self, item: Item, tag: str) -> Item:
        head, tag = (item.pull.sha, tag) if item.pull else ("", "")
        self._wind(item.number, closure_checked_at=self._now, head=head, pull_tag=tag)
        return item

    def _thread(self, number: int, news: ItemChanges) -> tuple[Item, list[Message]]:
        # Comments first, so that a label which was added before one of them is seen.
        listed = [message for message in news.comments if message.on == number]
        ref = self.ref.sibling(number)
        said = {
            message.id: message for message in [*listed, *self._forge.comments(ref, self._outsiders.abridge)]
        }
        item, tag = self._item(number)
        self._wind(number, item_tag=tag if len(said) >= item.comments else "")
        if item.is_pull:
            reviews, tag = self._forge.reviews(ref)
            self._wind(number, reviews_tag=tag)
            said |= {review.id: review for review in self._outsiders.abridge(reviews or ())}
        return item, list(said.values())

    def _issue_delivered_by(self, item: Item) -> Ref | None:
        """For a pull request that is not bound here, as when another instance opened it."""
        number = issue_of_branch(item.pull.branch) if item.pull and not item.pull.from_fork else None
        if number is None or number == self.ref.number or self._record.control:
            return None
        issue = self.ref.sibling(number)
        return issue if THREAD.path(self._config.root, issue.slug).exists() else None

    def _resolved(self) -> set[str]:
        poll = self._record.poll or Poll()
        return {*poll.pending, *poll.gave_up, *poll.seen_comments}

    def _add_messages(self, messages: list[Message]) -> None:
        ours = [message for message in messages if is_plainly_ours(message)]
        rest, emptied = [each for each in messages if not is_plainly_ours(each)], self._outsiders.emptied
        others = self._forge.with_editors(self.ref.repo, [each for each in rest if each.id not in emptied])
        others += [each for each in rest if each.id in emptied]
        ours = [replace(each, by_token=self._is_by_token(each)) for each in ours]
        writers = self._writers_among(others)
        others = [replace(each, by_writer=True) if each.author in writers else each for each in others]
        ordered = sorted([*ours, *others], key=lambda message: (message.created_at, message.number))
        self.events += [MessageEvent(self.ref, message) for message in ordered]

    def _writers_among(self, messages: list[Message]) -> set[str]:
        """Those who may write but are not authorized, and so are to be told that they are not heard."""
        try:
            logins = may_need_telling(self._record, self._policy, messages)
            return {login for login in logins if self._forge.can_write(self.ref.repo, login)}
        except ForgeError:  # a courtesy must not cost the item its comments
            return set()

    def _is_by_token(self, message: Message) -> bool:
        """Anyone can type our marker. If the author is authorized, it is not worth a question."""
        return (
            not self._policy.admits(message.author) and message.author.lower() == self._forge.whoami().lower()
        )

    def _add_checks(self, number: int, item: Item | None, tag: str, *, wanted: bool = False) -> None:
        head = self._clock(number).head
        if not head or (item and item.is_closed) or not (wanted or self._record.is_running):
            self._wind(number, checks_running=False, checks_retry=None)
            return
        retry = None if item else self._clock(number).checks_retry  # a change starts the back-off afresh
        if retry and not retry.is_due(self._now):
            return
        try:
            checks, tag = self._forge.checks(self.ref.repo, head, tag)
            retry = None
        except ForgeError as error:  # trouble with checks must not cost the item its comments
            checks, tag = error.checks if isinstance(error, ChecksIncomplete) else [], ""
            retry = retry_after(retry, self._now, f"{self.ref}: cannot read checks: {error}")
            self.errors.append(retry.error)
        if checks is None:
            return
        running = retry is not None or any(each.state == "running" for each in checks)
        self._wind(number, checks_running=running, checks_retry=retry)
        if retry is None or retry.since == self._now:  # a lasting failure is left to the sweep in the end
            self.stirred.add(number)
        seen = self._record.poll.seen_comments if self._record.poll else ()
        failed = [check for check in checks if check.state == "failed" and check_id(check) not in seen]
        logs = [self._log(check) if n < MOST_LOGS else "" for n, check in enumerate(failed)]
        # A missing log gets one more cycle, and no more: it comes from another host, which may be blocked.
        waits = None in logs and not self._clock(number).log_missed
        self._wind(number, log_missed=waits, checks_tag="" if waits else tag)
        if not waits:
            pairs = zip(failed, logs, strict=True)
            self.events += [CheckEvent(self.ref, number, check, log or "") for check, log in pairs]

    def _log(self, check: Check) -> str | None:
        try:
            return self._forge.check_log(self.ref.repo, check)
        except ForgeError:
            return None

    def _heard(self, items: Mapping[int, Item]) -> None:
        self._wind(self.ref.number, last_polled_at=self._now)
        for number, item in items.items():
            if item.is_closed:
                self.clocks[self.ref.sibling(number)] = None
                self.stirred.discard(number)
