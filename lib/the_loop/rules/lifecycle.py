"""What labelling, closing and merging do to an item's record."""

from datetime import datetime

from msgspec.structs import replace

from the_loop.model.events import ItemEvent
from the_loop.model.forge_objects import Item
from the_loop.model.outcomes import Log, Notice, Outcome
from the_loop.model.record import Described, Ended, PullLink
from the_loop.model.triggers import Trigger
from the_loop.model.workflow_position import Position, WorkflowLogEntry
from the_loop.rules.item_update import ItemUpdate
from the_loop.rules.trust import remember_ticket


def note_item(update: ItemUpdate, event: ItemEvent) -> None:
    item, old = event.item, update.item
    if old and item.updated_at < old.updated_at:
        return
    if update.policy.is_armed(item) and not (old and update.policy.is_armed(old)) and not item.is_closed:
        update.log(Log.ITEM_ARMED, reason="labelled")
    update.item = item
    if event.edits_known:
        remember_ticket(update, item)


def note_pull(update: ItemUpdate, pull: Item) -> None:
    if not update.is_mine or pull.pull is None:
        return
    link = PullLink(pull.number, pull.url, "open", base=pull.pull.base, branch=pull.pull.branch)
    if pull.is_closed:
        link = replace(link, state="merged" if pull.pull.merged else "closed", last_sha=pull.pull.sha)
    was_open = update.record.open_pull
    bind(update, link)
    is_merged = link.state == "merged"
    if is_merged and was_open and was_open.number == link.number and _merge_ends(update, was_open):
        _end(update, Ended("merged", pull.closed_at or update.now))


def _merge_ends(update: ItemUpdate, link: PullLink) -> bool:
    """A code host closes its own issue, and that ends the item. It cannot close a ticket elsewhere."""
    closes = link.described.closes if link.described else update.record.run.closes
    return closes and not (update.ref.is_on_code_host or update.record.ended)


def note_pull_gone(update: ItemUpdate, number: int) -> None:
    """A deleted pull request counts as closed, so that the next push opens another."""
    link = update.record.open_pull
    if update.is_mine and link and link.number == number:
        bind(update, replace(link, state="closed"))


def bind(update: ItemUpdate, link: PullLink) -> None:
    old = next((each for each in update.record.pull_requests if each.number == link.number), None)
    if old and old.state in (link.state, "merged"):  # a merge is final, so any other report is stale
        link = replace(link, state=old.state, last_sha=old.last_sha)
    if old:
        link = replace(link, base=link.base or old.base, described=old.described)
    else:
        link = replace(link, described=Described())  # none of its text is ours yet
    _put(update, link)
    if old is None or old.state != link.state:
        update.log(Log.PULL_CHANGED if old else Log.PULL_BOUND, reason=link.state, detail=link.url)
        if link.state == "open":
            update.clear_notice(Notice.PULL_REFUSED)
        if link.state == "merged":
            _complete(update)


def remember_described(update: ItemUpdate, number: int, described: Described) -> None:
    for link in update.record.pull_requests:
        if link.number == number:
            _put(update, replace(link, described=described))


def _put(update: ItemUpdate, link: PullLink) -> None:
    links = {each.number: each for each in (*update.record.pull_requests, link)}
    update.record = replace(update.record, pull_requests=tuple(links.values()))


def _complete(update: ItemUpdate) -> None:
    """A merge at the last gate passes it."""
    position = update.record.graph
    if position and position.ends_at and position.request:
        entry = WorkflowLogEntry(update.now, position.node, "approved", "the pull request was merged")
        approvals = position.approvals | {position.node: position.request.digest}
        done = Position(position.workflow, position.ends_at, "done", position.skipped)
        done = replace(done, approvals=approvals, log=(*position.log, entry))
        update.record = replace(update.record, graph=done)
        update.withdraw(Trigger.EXECUTE, Trigger.PHASE)
        update.log(Log.PHASE, reason=done.status, detail=done.node)


def close(update: ItemUpdate, *, before: datetime | None = None, gone: datetime | None = None) -> None:
    """End the item if it was closed since it was last commanded, even if it is open again by now.

    With `before`, only if that closure came ahead of a comment made then.
    """
    control = update.record.control
    if control is None or update.record.ended or not update.is_mine:
        return
    ended = Ended("gone", gone) if gone else _closure(update, control.requested_at, before)
    if ended:
        _end(update, ended)


def _end(update: ItemUpdate, ended: Ended) -> None:
    update.record = replace(update.record, ended=ended, notice=None)
    update.settle_pending(Outcome.AWAITING_START)
    update.log(Log.ITEM_ENDED, reason=ended.reason)


def _closure(update: ItemUpdate, commanded_at: datetime, before: datetime | None) -> Ended | None:
    item = update.item
    if item is None or not (item.closed_at or item.is_closed):
        return None
    at = item.closed_at or item.updated_at
    if item.is_closed:
        # A command from the command line carries this machine's clock, which may be ahead.
        counts = (at >= commanded_at or at != update.record.run.after_closure) and (not before or at < before)
    else:
        counts = at >= commanded_at and at != update.record.run.after_closure and (not before or at <= before)
    return Ended("merged" if item.pull and item.pull.merged else "closed", at) if counts else None
