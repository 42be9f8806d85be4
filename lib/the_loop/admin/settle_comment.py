"""Settling a comment by hand."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from the_loop.base.errors import InputError
from the_loop.base.structs import JsonStruct, OutputStruct
from the_loop.config.settings import Config
from the_loop.forge.connect import Clients
from the_loop.model.forge_objects import Message
from the_loop.model.outcomes import Outcome
from the_loop.model.refs import Ref
from the_loop.rules.item_update import ItemUpdate
from the_loop.state.items import change, load_item, owner_of


class Settle(JsonStruct, frozen=True):
    ref: str
    comment: Annotated[str, Meta(min_length=1, max_length=200)] | int
    outcome: Outcome = Outcome.OPERATOR_SETTLED


class Settled(OutputStruct, frozen=True):
    ref: Ref
    comment_id: str
    outcome: Outcome | None  # None: it was resolved already, and nothing changed
    changed: bool


def settle(config: Config, asked: Ref, requests: Sequence[Settle]) -> list[Settled]:
    """Settles all in one write of the record, or none if any comment is unknown."""
    ref = owner_of(config.root, asked)
    ids = _ids(config, load_item(config, ref), asked, [str(request.comment).strip() for request in requests])
    results = []
    with change(config, ref) as update:
        for id, request in zip(ids, requests, strict=True):
            changed = id in update.pending or id in update.gave_up or not update.knows(id)
            if changed:
                update.settle(id, request.outcome)
            results.append(Settled(ref, id, request.outcome if changed else None, changed))
    return results


def _ids(config: Config, update: ItemUpdate, asked: Ref, names: list[str]) -> list[str]:
    def index(messages: Sequence[Message]) -> dict[str, str]:
        """A tracker and a forge each number their own comments, so a number counts only on one of them."""
        here = (each for each in messages if config.thread_of(update.ref, each.on).system == asked.system)
        return {each.id: each.id for each in messages} | {str(each.number): each.id for each in here}

    known = index([said.message for said in update.comments.values()])
    known |= {name: name for name in names if update.knows(name) or name in update.attempts}
    if not known.keys() >= set(names):
        # Not polled yet, or a typo, which must not look like success.
        clients = Clients(config)
        pulls = (config.thread_of(update.ref, link.number) for link in update.record.pull_requests)
        for thread in {asked, *pulls}:
            known |= index(clients.tracker(thread).comments(thread))
    if missing := [name for name in names if name not in known]:
        raise InputError(f"{asked} has no comment {missing[0]}; give its node id, or the number in its URL")
    return [known[name] for name in names]
