"""One repository's share of a fetch: which items have news, and which to ask about this cycle."""

from datetime import timedelta
from functools import partial

from the_loop.base.structs import encode
from the_loop.config.policy import policy_of
from the_loop.config.settings import Config
from the_loop.cycle.fetch.find_stops import active_record
from the_loop.cycle.fetch.poll_state import PollStateStore
from the_loop.cycle.fetch.read_item import ItemChanges, Priority
from the_loop.cycle.renamed_repositories import identify
from the_loop.forge.protocol import Forge
from the_loop.model.events import Cursor, CursorUpdate
from the_loop.model.forge_objects import Item, Message
from the_loop.model.record import Record
from the_loop.model.refs import Ref, repository_slug
from the_loop.rules.trust import in_description, is_command
from the_loop.state.items import owner_of, read_record
from the_loop.state.path_kind import Unreadable
from the_loop.state.paths import CURSOR, RECORD, REREAD, THREAD
from the_loop.text.sanitize_incoming import digest

# Checks and same-second reviews move nothing that the lists show, so a pull request is asked about directly.
LINGER = timedelta(minutes=5)
LONGEST_CHECK = timedelta(hours=6)
SHORT_COMMENT = 2000  # characters; not worth opening a record for


def read_cursor(config: Config, repo: str) -> Cursor | None:
    return CURSOR.read(config.root, repository_slug(config.forge.kind, repo))


def cursor_digest(cursor: Cursor | None) -> str:
    return digest(encode(cursor).decode())


class RepoScan:
    def __init__(self, config: Config, forge: Forge, repo: str, clocks: PollStateStore) -> None:
        """Asks the lists, and on first sight for the backlog."""
        self.repo = repo
        self._config, self._policy, self._clocks = config, policy_of(config), clocks
        self._old = read_cursor(config, repo)
        self._id = self._old.repository_id if self._old else identify(config, forge, repo)
        self._scan = forge.scan(repo, self._old.scan if self._old else {}, partial(self._needs_text, forge))
        self.now = self._scan.now
        self.backlog = dict.fromkeys(self._old.backlog if self._old else ())
        self.carried_over = frozenset(self.backlog)
        self.urgent = dict(self._old.urgent if self._old else {})
        self.lively = dict(self._old.lively if self._old else {})
        self._listed: list[Item] = []
        if self._old is None or self._old.label != self._policy.label or clocks.are_lost:
            self._listed = sorted(forge.labelled(repo, self._policy.label), key=lambda item: item.updated_at)
            self.backlog |= dict.fromkeys(ref.number for ref in self._unended_records())

    def _ref(self, number: int) -> Ref:
        return Ref.of(self._config.forge.kind, self.repo, number)

    def _needs_text(self, forge: Forge, comment: Message) -> bool:
        """An outsider's is needed only for a start, which reads the thread afresh."""
        if len(comment.body) <= SHORT_COMMENT:
            return True
        from the_loop.rules.outsider_limits import Outsiders

        ref = owner_of(self._config.root, self._ref(comment.on))
        record = active_record(self._config, ref) or Record(ref)
        return not Outsiders(record, self._policy, forge.whoami).includes(comment)

    def _ours(self, slugs: list[str]) -> list[Ref]:
        return [ref for ref in Ref.from_slugs(slugs) if ref == self._ref(ref.number)]

    def _unended_records(self) -> list[Ref]:
        def is_unended(ref: Ref) -> bool:
            try:
                record = read_record(self._config.root, ref)
            except Unreadable:
                return True
            return record is not None and not record.ended

        return list(filter(is_unended, self._ours(RECORD.keys(self._config.root))))

    def news(self) -> tuple[list[ItemChanges], list[ItemChanges]]:
        """Of items that we watch, and of strangers."""
        root = self._config.root
        found: dict[Ref, ItemChanges] = {}

        def of(number: int) -> ItemChanges:
            owner = owner_of(root, self._ref(number))
            return found.setdefault(owner, ItemChanges(owner))

        backing_off = {number for number, retry in self.urgent.items() if not retry.is_due(self.now)}
        for ref in self._ours(REREAD.keys(root)):
            if ref.number not in backing_off:
                of(ref.number).whole = True
        for comment in self._scan.comments:
            of(comment.on).comments.append(comment)
        for item in [*reversed(self._listed), *self._scan.items]:
            of(item.number).items[item.number] = item
        for number in [*self._scan.reviewed, *(item.number for item in self._scan.items if item.is_pull)]:
            of(number).pulls.add(number)
        watched: list[ItemChanges] = []
        strangers: list[ItemChanges] = []
        for news in found.values():
            (watched if self._judge(news) else strangers).append(news)
        for news in watched:
            self.lively |= dict.fromkeys(news.pulls, self.now)

        heard = set(found)
        for number in list(self.lively):
            if self.lively[number] == self.now or self._is_lively(number):
                of(number).pulls.add(number)
            else:
                del self.lively[number]
        watched += [news for ref, news in found.items() if ref not in heard]

        changed = {news.ref for news in watched}
        for number in self.backlog:
            if number not in backing_off or self._ref(number) in changed:
                of(number).whole = True
        for ref in self._clocks.due(self.repo, self.now):
            of(ref.number).swept.add(ref)
        passed_over = {news.ref for news in strangers if not (news.whole or news.swept)}
        watched = [news for ref, news in found.items() if ref not in passed_over]
        for news in watched:
            news.priority = self._priority(news, has_changed=news.ref in changed)
        return watched, [news for news in strangers if news.ref in passed_over]

    def _priority(self, news: ItemChanges, *, has_changed: bool) -> Priority:
        if any(is_command(comment, self._policy) for comment in news.comments):
            return Priority.COMMAND
        if news.ref.number in self.urgent or (
            (has_changed or news.whole) and active_record(self._config, news.ref)
        ):
            return Priority.LIVE
        return Priority.CHANGED if has_changed else Priority.BACKLOG

    def _judge(self, news: ItemChanges) -> bool:
        """Whether the item is watched; and if so, whether this machine has yet to read its thread."""
        root, ref = self._config.root, news.ref
        has_thread, item = THREAD.path(root, ref.slug).exists(), news.items.get(ref.number)
        has_record = RECORD.path(root, ref.slug).exists()
        armed = item is not None and self._policy.is_armed(item) and not item.is_closed
        commanded = any(is_command(comment, self._policy) for comment in news.comments)
        if not (
            has_thread or has_record or armed or commanded or news.whole or in_description(item, self._policy)
        ):
            return False
        blank = item is not None and not (item.comments or item.is_pull or news.comments or has_record)
        unread = not has_thread or ref not in self._clocks.all
        news.whole |= commanded or (unread and not blank)
        return True

    def _is_lively(self, number: int) -> bool:
        quiet = self.now - self.lively[number]
        clock = self._clocks.all.get(self._ref(number))
        return clock is not None and quiet < (LONGEST_CHECK if clock.checks_running else LINGER)

    def advance(self) -> CursorUpdate | None:
        """None if the cursor has not moved."""
        first = self._old.first_polled_at if self._old else self.now
        cursor = Cursor(
            first,
            self._policy.label,
            self._scan.cursor,
            tuple(self.backlog),
            self.lively,
            self.urgent,
            self._id,
        )
        # Compared as JSON, since the forge's part comes back from the file with lists for tuples.
        base = cursor_digest(self._old)
        return None if cursor_digest(cursor) == base else CursorUpdate(base, cursor)
