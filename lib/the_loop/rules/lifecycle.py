"""What an item's own state, and its pull requests', does to its record."""

from datetime import datetime

from msgspec.structs import replace

from the_loop.model.events import ItemEvent
from the_loop.model.forge_objects import Item
from the_loop.model.outcomes import Log, Notice, Outcome
from the_loop.model.record import Described, Ended, PullLink
from the_loop.model.triggers import Cue
from the_loop.model.workflow_position import Fact, Position
from the_loop.rules.item_update import Ledger
from the_loop.rules.trust import remember_ticket


def note_item(ledger: Ledger, event: ItemEvent) -> None:
    item, old = event.item, ledger.item
    if old and item.updated_at < old.updated_at:
        return
    if ledger.policy.is_armed(item) and not (old and ledger.policy.is_armed(old)) and not item.is_closed:
        ledger.log(Log.ITEM_ARMED, reason="labelled")
    ledger.item = item
    if event.edits_known:
        remember_ticket(ledger, item)


def note_pull(ledger: Ledger, pull: Item) -> None:
    """A pull request that delivers the item ends only itself; the forge closes the issue if it should."""
    if not ledger.is_mine or pull.pull is None:
        return
    link = PullLink(pull.number, pull.url, "open", base=pull.pull.base, branch=pull.pull.branch)
    if pull.is_closed:
        link = replace(link, state="merged" if pull.pull.merged else "closed", last_sha=pull.pull.sha)
    bind(ledger, link)


def note_pull_gone(ledger: Ledger, number: int) -> None:
    """A deleted pull request counts as closed, so that the next push opens another."""
    link = ledger.facts.open_pull
    if ledger.is_mine and link and link.number == number:
        bind(ledger, replace(link, state="closed"))


def bind(ledger: Ledger, link: PullLink) -> None:
    old = next((each for each in ledger.facts.pull_requests if each.number == link.number), None)
    if old and old.state in (link.state, "merged"):  # a merge is final, so any other report is stale
        link = replace(link, state=old.state, last_sha=old.last_sha)
    if old:
        link = replace(link, base=link.base or old.base, described=old.described or link.described)
    _put(ledger, link)
    if old is None or old.state != link.state:
        ledger.log(Log.PULL_CHANGED if old else Log.PULL_BOUND, reason=link.state, detail=link.url)
        if link.state == "open" and ledger.facts.notice is Notice.PULL_REFUSED:
            ledger.set(notice=None)
        if link.state == "merged":
            _complete(ledger)


def remember_described(ledger: Ledger, number: int, described: Described) -> None:
    for link in ledger.facts.pull_requests:
        if link.number == number:
            _put(ledger, replace(link, described=described))


def _put(ledger: Ledger, link: PullLink) -> None:
    links = {each.number: each for each in (*ledger.facts.pull_requests, link)}
    ledger.set(pull_requests=tuple(links.values()))


def _complete(ledger: Ledger) -> None:
    """A merge at the last gate passes it."""
    position = ledger.facts.graph
    if position and position.ends_at and position.shown:
        facts = (*position.facts, Fact(ledger.now, position.node, "approved", "the pull request was merged"))
        approvals = position.approvals | {position.node: position.shown.digest}
        done = Position(
            position.workflow, position.ends_at, "done", position.skipped, approvals=approvals, facts=facts
        )
        ledger.set(graph=done)
        ledger.withdraw(Cue.EXECUTE, Cue.PHASE)
        ledger.log(Log.PHASE, reason=done.status, detail=done.node)


def close(ledger: Ledger, *, before: datetime | None = None, gone: datetime | None = None) -> None:
    """End the item if it was closed since it was last commanded, even if it is open again by now.

    With `before`, only if that closure came ahead of a comment made then.
    """
    control = ledger.facts.control
    if control is None or ledger.facts.ended or not ledger.is_mine:
        return
    ended = Ended("gone", gone) if gone else _closure(ledger, control.requested_at, before)
    if ended:
        ledger.set(ended=ended, notice=None)
        ledger.settle_pending(Outcome.AWAITING_START)
        ledger.log(Log.ITEM_ENDED, reason=ended.reason)


def _closure(ledger: Ledger, commanded_at: datetime, before: datetime | None) -> Ended | None:
    item = ledger.item
    if item is None or not (item.closed_at or item.is_closed):
        return None
    at = item.closed_at or item.updated_at
    if item.is_closed:
        # A command from the command line carries this machine's clock, which may be ahead.
        counts = (at >= commanded_at or at != ledger.facts.run.after_closure) and (not before or at < before)
    else:
        counts = at >= commanded_at and at != ledger.facts.run.after_closure and (not before or at <= before)
    return Ended("merged" if item.pull and item.pull.merged else "closed", at) if counts else None
