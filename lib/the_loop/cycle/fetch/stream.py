"""The first stage: what has happened on the forge since the cursors, as events and one checkpoint."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from itertools import chain
from typing import TypeVar

from msgspec.structs import replace

from the_loop.base.errors import LoopError
from the_loop.config.settings import Config
from the_loop.cycle.fetch.find_stops import active_record, ask_for_stops, items_at_work, stop_events
from the_loop.cycle.fetch.poll_state import PollStateStore
from the_loop.cycle.fetch.read_item import ItemChanges, ItemReader, Priority
from the_loop.cycle.fetch.scan_repository import RepoScan
from the_loop.cycle.renamed_repositories import Renamed
from the_loop.forge.protocol import Forge, Refused
from the_loop.model.events import Checkpoint, Event, ItemEvent, ItemPollState, MessageEvent
from the_loop.model.refs import Ref
from the_loop.model.retry import Retry, retry_after
from the_loop.state.files import now
from the_loop.state.paths import RATE_LIMIT

T = TypeVar("T")
Progress = Callable[[str], None]

THREADS = 8
# At two REST requests each and a cycle every ten seconds, this stays under GitHub's 900 points a minute.
THREADS_READ_A_CYCLE = 60
# Below this many requests left, the backlog and the sweep wait, so that live items are still heard.
RESERVE = 500
# Nothing is routed before the last reading ends, so a slow forge must not be asked on and on.
READING_SECONDS = 45
# How long a refused thread stays urgent for the sake of a command in it, if its item is not running.
LONGEST_REFUSAL = timedelta(days=1)


def _attempt(work: Callable[[], T]) -> T | LoopError:
    try:
        return work()
    except LoopError as error:
        return error


class Fetch:
    def __init__(self, config: Config, forge: Forge, progress: Progress = lambda _: None) -> None:
        self._config, self._forge, self._progress = config, forge, progress
        self.backlog = 0
        self._allowance = THREADS_READ_A_CYCLE
        self._wound: dict[Ref, ItemPollState | None] = {}
        self._read_whole: list[Ref] = []
        self._errors: list[str] = []

    def stream(self) -> Iterator[Event | Checkpoint]:
        count, surveys, unlisted, renamed = 0, [], [], {}
        self._clocks = PollStateStore(self._config.root)  # not before now, when the cycle lock may be held
        with ThreadPoolExecutor(THREADS) as pool:
            repos = self._config.repositories
            for repo, survey in zip(repos, pool.map(self._survey, repos), strict=True):
                if isinstance(survey, Renamed):
                    renamed[repo] = survey.former
                elif isinstance(survey, LoopError):
                    self._errors.append(f"{repo}: {survey}")
                    unlisted += items_at_work(self._config, repo)
                else:
                    surveys.append(survey)
            brakes = pool.map(partial(ask_for_stops, self._config, self._forge), unlisted)
            for event in chain(self._read_all(pool, surveys), *brakes):
                count += 1
                yield event
        self._progress("")
        self.backlog = sum(len(survey.backlog) for survey in surveys)
        self._errors += [retry.error for each in surveys for retry in each.urgent.values() if retry.error]
        advances = {survey.repo: advance for survey in surveys if (advance := survey.advance())}
        yield Checkpoint(
            count, advances, self._wound, tuple(self._read_whole), tuple(dict.fromkeys(self._errors)), renamed
        )

    def _read_all(self, pool: ThreadPoolExecutor, surveys: list[RepoScan]) -> Iterator[Event]:
        wanted: list[tuple[RepoScan, ItemChanges]] = []
        for survey in surveys:
            watched, strangers = survey.news()
            wanted += [(survey, news) for news in watched]
            yield from (event for news in strangers for event in _as_listed(news))
        wanted.sort(key=lambda job: (job[1].priority, not job[1].comments))
        is_short, jobs = bool(wanted) and self._is_short_of_requests(), []
        for job in wanted:
            if self._admits(job[1], is_short):
                jobs.append(job)
            else:
                yield from self._put_off(*job)
        self._deadline = time.monotonic() + READING_SECONDS
        for done, (job, reading) in enumerate(zip(jobs, pool.map(self._read, jobs), strict=True), 1):
            yield from self._put_off(*job) if reading is None else self._take(*job, reading)
            if left := sum(len(survey.backlog) for survey in surveys):
                self._progress(f"{done} of {len(jobs)} items this cycle; {left} threads are yet to be read")

    def _survey(self, repo: str) -> RepoScan | LoopError:
        return _attempt(lambda: RepoScan(self._config, self._forge, repo, self._clocks))

    def _is_short_of_requests(self) -> bool:
        limit = RATE_LIMIT.read(self._config.root)
        if limit is None or limit.remaining is None or limit.resets_at is None:
            return False
        return limit.remaining < RESERVE and limit.resets_at > now()

    def _admits(self, news: ItemChanges, is_short: bool) -> bool:
        can_wait = news.priority is Priority.BACKLOG or (news.priority is Priority.CHANGED and news.whole)
        if is_short and can_wait:
            return False
        self._allowance -= news.whole
        return not news.whole or self._allowance >= 0

    def _read(self, job: tuple[RepoScan, ItemChanges]) -> ItemReader | LoopError | None:
        """None if the cycle has no time left for it."""
        survey, news = job
        if time.monotonic() > self._deadline:
            return None
        clocks = self._clocks.all
        return _attempt(
            lambda: ItemReader(self._config, self._forge, news.ref, clocks, survey.now).read(news)
        )

    def _put_off(self, survey: RepoScan, news: ItemChanges) -> list[Event]:
        """A later cycle reads it whole, so all its events are held back but for a `stop` or the like."""
        if news.whole or news.priority is not Priority.BACKLOG:  # a sweep stays due by itself
            survey.backlog[news.ref.number] = None
        if news.priority <= Priority.LIVE:
            survey.urgent.setdefault(news.ref.number, Retry(survey.now, survey.now))
        return stop_events(self._config, news.ref, news.comments)

    def _take(self, survey: RepoScan, news: ItemChanges, reading: ItemReader | LoopError) -> list[Event]:
        ref = news.ref
        if isinstance(reading, LoopError):
            self._note_failure(survey, news, reading)
            return stop_events(self._config, ref, news.comments)
        # A due clock that the reading did not touch is of a pull request that is no longer followed.
        self._wound |= dict.fromkeys(news.swept) | reading.clocks
        self._errors += reading.errors
        survey.lively |= dict.fromkeys(reading.stirred, survey.now)
        if reading.refused:
            self._note_failure(survey, news, reading.refused)
            unread = [each for each in news.comments if each.on != ref.number]
            return reading.events + stop_events(self._config, ref, unread)
        if reading.read_whole:
            self._leave_backlog(survey, ref)
        return reading.events

    def _note_failure(self, survey: RepoScan, news: ItemChanges, error: LoopError) -> None:
        ref, is_refused = news.ref, isinstance(error, Refused)
        retry = retry_after(survey.urgent.pop(ref.number, None), survey.now, f"{ref}: {error}")
        self._errors.append(retry.error)
        survey.backlog.pop(ref.number, None)
        survey.backlog[ref.number] = None  # behind the others, which it must not hold up
        is_hopeless = is_refused and survey.now - retry.since > LONGEST_REFUSAL
        if news.priority <= Priority.LIVE and (not is_hopeless or active_record(self._config, ref)):
            # An outage is probed by every cycle, while each refusal spends a request of the rate limit.
            survey.urgent[ref.number] = retry if is_refused else replace(retry, at=survey.now)
        elif is_refused and ref.number in survey.carried_over:
            # Twice now, and nobody waits for it. Without its tag, the sweep reads it whole.
            self._leave_backlog(survey, ref)
            for each in {ref, *news.swept}:
                old = self._clocks.all.get(each) or ItemPollState(survey.now)
                self._wound[each] = replace(old, closure_checked_at=survey.now, item_tag="")

    def _leave_backlog(self, survey: RepoScan, ref: Ref) -> None:
        survey.backlog.pop(ref.number, None)
        survey.urgent.pop(ref.number, None)
        self._read_whole.append(ref)


def _as_listed(news: ItemChanges) -> Iterator[Event]:
    yield from (ItemEvent(news.ref, item) for item in news.items.values())
    yield from (MessageEvent(news.ref, comment) for comment in news.comments)
