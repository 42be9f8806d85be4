"""What happens to waiting and running work when its authors are removed from the config."""

from collections.abc import Collection

from msgspec.structs import replace

from the_loop.model.outcomes import Notice, Outcome
from the_loop.model.thread import TRUSTED, AuthorRole
from the_loop.model.triggers import parse_input
from the_loop.rules.item_update import ItemUpdate
from the_loop.rules.trust import role_of
from the_loop.text.keywords import Command


def revoke_access(update: ItemUpdate, in_turn: Collection[str] = ()) -> None:
    """Their comments reach no agent any more. `in_turn` is the input of the turn that is under way."""
    if not update.is_mine:
        return
    for id, comment in update.comments.items():
        was_heard = comment.role in (AuthorRole.MAINTAINER, AuthorRole.BOT)
        if was_heard and role_of(update, comment.message) is AuthorRole.OUTSIDER:
            update.comments[id] = replace(comment, role=AuthorRole.OUTSIDER)
    waiting = [*update.pending, *update.gave_up]
    revoked = [id for id in waiting if _role_behind(update, id) is AuthorRole.OUTSIDER]
    for id in revoked:
        update.settle(id, Outcome.ACCESS_REVOKED)
    if any(id in in_turn for id in revoked):
        # A new run id ends the running turn. Its other input goes into the next turn.
        update.record = replace(update.record, run=replace(update.record.run, id=f"{update.record.run.id}+"))
    _stop_if_unwanted(update)


def _role_behind(update: ItemUpdate, id: str) -> AuthorRole | None:
    """Of a comment, or of the command that queued a start, a resume or an execute."""
    comment = update.comments.get(parse_input(id).detail)
    return comment.role if comment else None


def _stop_if_unwanted(update: ItemUpdate) -> None:
    """Phases and fixes run automatically, so stop if whoever started them is no longer authorized."""
    control = update.record.control
    if not (control and update.is_running) or control.source == "cli" or update.policy.admits(control.actor):
        return
    if not any(_role_behind(update, id) in TRUSTED for id in update.pending):
        key = f"{control.requested_at:%Y%m%dT%H%M%S}"
        update.halt(Command.STOP, Outcome.ACCESS_REVOKED, Notice.ACCESS_REVOKED, key)
