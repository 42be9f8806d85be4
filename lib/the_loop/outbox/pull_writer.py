"""Sends the outbox's writes that open and update the item's pull request."""

from collections.abc import Callable

from msgspec.structs import replace

from the_loop.config.settings import Config
from the_loop.forge.protocol import CodeHost, Posted
from the_loop.model.record import Described, PullLink, Record
from the_loop.model.writes import EditPull, OpenPull
from the_loop.rules import pull_description
from the_loop.rules.lifecycle import bind, remember_described
from the_loop.state.items import change

_LEFT_OUT = "The description is left as it is, since a person may have edited it. The agent's new one:"


class PullWriter:
    """`attempted` means that an earlier try of the same write may have landed."""

    def __init__(
        self, config: Config, forge: CodeHost, record: Record, clean: Callable[[str], str], *, attempted: bool
    ) -> None:
        self._config, self._forge, self._record, self._ref = config, forge, record, record.ref
        self._repo = config.repo_of(record.ref)
        self._clean, self._attempted = clean, attempted

    def open(self, write: OpenPull, create: Callable[[Callable[[], Posted]], Posted]) -> None:
        forge, ref = self._forge, self._ref
        wanted = self._wanted(write, write.base)
        sent = pull_description.described(
            Described(), wanted, pull_description.version(self._record, write.base)
        )
        if found := forge.find_pull(self._repo.path, write.branch):
            link = PullLink(found.number, found.url, "open", branch=write.branch)
            if self._attempted:  # then it is ours, but the record may have asked for something else
                now = forge.pull_text(self._repo.change(found.number))
                sent = replace(sent, closes=pull_description.closes(now.body, ref.key), draft=now.draft)
                link = replace(link, base=write.base, described=replace(sent, version=""))
        else:
            parts = (
                self._repo.path,
                write.branch,
                write.base,
                wanted.title or "",
                pull_description.first_body(wanted),
            )
            new = create(lambda: forge.open_pull(*parts, draft=wanted.draft))
            link = PullLink(new.number, new.url, "open", base=write.base, branch=write.branch, described=sent)
        with change(self._config, ref) as update:
            bind(update, link)

    def update(self, write: EditPull, mark_attempted: Callable[[], None]) -> None:
        link = self._record.open_pull
        if link is None or link.number != write.on:
            return
        last, version = link.described or Described(), pull_description.version(self._record, link.base)
        if write.title is None and version == last.version and not self._attempted:
            return
        pull, wanted = self._repo.change(write.on), self._wanted(write, link.base)
        current = self._forge.pull_text(pull)
        if self._attempted:  # the draft state may be our own doing
            last = replace(last, draft=current.draft)
        new = pull_description.revised(current, last, wanted)
        title = new.title if new.title != current.title else None
        body = new.body if new.body != current.body else None
        if (title, body) != (None, None):
            self._forge.edit_pull(pull, title, body)
        sent = pull_description.described(last, wanted, version, owns_draft=current.draft == last.draft)
        flips = new.draft != current.draft
        # The text is remembered first, since the forge may take it and yet refuse the change of state.
        with change(self._config, self._ref) as update:
            remember_described(
                update, write.on, replace(sent, draft=last.draft, version="") if flips else sent
            )
            if pull_description.is_left_out(new, last, wanted):
                update.post(f"kept-{write.key}", f"{_LEFT_OUT}\n\n---\n\n{wanted.text}", write.on)
        if flips:
            mark_attempted()
            self._forge.set_draft(pull, new.draft)
            with change(self._config, self._ref) as update:
                remember_described(update, write.on, sent)

    def _wanted(self, write: OpenPull | EditPull, base: str | None) -> pull_description.Wanted:
        wanted = pull_description.wanted_by(self._record)
        return replace(
            wanted,
            title=write.title and self._clean(write.title),
            text=write.body and self._clean(write.body),
            closes=wanted.closes and (base is None or self._forge.merge_closes(self._repo.path, base)),
        )
