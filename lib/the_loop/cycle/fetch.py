"""The first stage: what has happened on the forge since the cursors, as events and one checkpoint."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from msgspec.structs import replace

from the_loop.config.model import Config
from the_loop.cycle.clocks import Clocks
from the_loop.cycle.reading import News, Reading
from the_loop.cycle.survey import Survey
from the_loop.forge.protocol import Forge, Refused
from the_loop.rules.errors import LoopError
from the_loop.rules.events import Checkpoint, Clock, Event, ItemEvent, MessageEvent
from the_loop.rules.refs import Ref
from the_loop.state.files import now
from the_loop.state.paths import RATE_LIMIT

T = TypeVar("T")
Progress = Callable[[str], None]

THREADS = 8
# At two REST requests each and a cycle every ten seconds, this stays under GitHub's 900 points a minute.
THREADS_READ_A_CYCLE = 60
# Below this many requests left, the backlog and the sweep wait, so that live items are still heard.
RESERVE = 500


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
        self._wound: dict[Ref, Clock | None] = {}
        self._read_whole: list[Ref] = []
        self._errors: list[str] = []

    def stream(self) -> Iterator[Event | Checkpoint]:
        count, surveys = 0, []
        self._clocks = Clocks(self._config.root)  # not before now, when the cycle lock may be held
        with ThreadPoolExecutor(THREADS) as pool:
            repos = self._config.repositories
            for repo, survey in zip(repos, pool.map(self._survey, repos), strict=True):
                if isinstance(survey, LoopError):
                    self._errors.append(f"{repo}: {survey}")
                else:
                    surveys.append(survey)
            plans = [(survey, *survey.news()) for survey in surveys]
            for _, _, _, strangers in plans:
                for event in (event for news in strangers for event in _as_listed(news)):
                    count += 1
                    yield event
            jobs = [(survey, news) for survey, urgent, _, _ in plans for news in urgent]
            if any(later for _, _, later, _ in plans) and not self._is_short_of_requests():
                jobs += [(survey, news) for survey, _, later, _ in plans for news in later]
            jobs = [job for job in jobs if self._admit(*job)]
            for done, (job, reading) in enumerate(zip(jobs, pool.map(self._read, jobs), strict=True), 1):
                events = self._take(*job, reading)
                count += len(events)
                yield from events
                if left := sum(len(survey.backlog) for survey in surveys):
                    self._progress(
                        f"{done} of {len(jobs)} items this cycle; {left} threads are yet to be read"
                    )
        self._progress("")
        self.backlog = sum(len(survey.backlog) for survey in surveys)
        advances = {survey.repo: advance for survey in surveys if (advance := survey.advance())}
        yield Checkpoint(count, advances, self._wound, tuple(self._read_whole), tuple(self._errors))

    def _survey(self, repo: str) -> Survey | LoopError:
        return _attempt(lambda: Survey(self._config, self._forge, repo, self._clocks))

    def _is_short_of_requests(self) -> bool:
        limit = RATE_LIMIT.read(self._config.root)
        if limit is None or limit.remaining is None or limit.resets_at is None:
            return False
        return limit.remaining < RESERVE and limit.resets_at > now()

    def _admit(self, survey: Survey, news: News) -> bool:
        """An item that must wait has all its events held back, since it will be read whole."""
        if news.whole:
            survey.backlog[news.ref.number] = None
            self._allowance -= 1
        return not news.whole or self._allowance >= 0

    def _read(self, job: tuple[Survey, News]) -> Reading | LoopError:
        survey, news = job
        clocks = self._clocks.all
        return _attempt(lambda: Reading(self._config, self._forge, news.ref, clocks, survey.now).read(news))

    def _take(self, survey: Survey, news: News, reading: Reading | LoopError) -> list[Event]:
        ref = news.ref
        if isinstance(reading, LoopError):
            self._errors.append(f"{ref}: {reading}")
            survey.backlog[ref.number] = None
            if isinstance(reading, Refused) and ref.number in survey.carried_over:
                # Twice now, so asking every cycle would not help. Without its tag, the sweep reads it whole.
                del survey.backlog[ref.number]
                for each in {ref, *news.swept}:
                    old = self._clocks.all.get(each) or Clock(survey.now)
                    self._wound[each] = replace(old, closure_checked_at=survey.now, item_tag="")
                self._read_whole.append(ref)
            return []
        # A due clock that the reading did not touch is of a pull request that is no longer followed.
        self._wound |= dict.fromkeys(news.swept) | reading.clocks
        self._errors += reading.errors
        survey.lively |= dict.fromkeys(reading.stirred, survey.now)
        if reading.read_whole:
            survey.backlog.pop(ref.number, None)
            self._read_whole.append(ref)
        return reading.events


def _as_listed(news: News) -> Iterator[Event]:
    yield from (ItemEvent(news.ref, item) for item in news.items.values())
    yield from (MessageEvent(news.ref, comment) for comment in news.comments)
