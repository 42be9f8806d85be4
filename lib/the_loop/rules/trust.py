"""Who speaks in a text, and which of it an agent may read.

A start vouches for what outsiders had written until then. The record keeps digests of that; whatever they
write or edit later matches no digest, on this machine or the next, and so reaches no agent.
"""

from datetime import datetime

from msgspec.structs import replace

from the_loop.model.forge_objects import Item, Message
from the_loop.model.thread import TICKET, AuthorRole, StoredComment, Ticket
from the_loop.model.writes import STATUS_KEY
from the_loop.rules.item_update import ItemUpdate
from the_loop.rules.policy import Policy
from the_loop.text.command_parser import ParsedComment, parse
from the_loop.text.sanitize_outgoing import is_ours, marker


def is_own(message: Message) -> bool:
    """An answer to an inline comment comes back as a review that holds nothing else."""
    if message.notes and not message.body:
        return all(is_ours(note.body) for note in message.notes)
    return is_ours(message.body)


def is_command(message: Message, policy: Policy) -> bool:
    """Or anything else that opens with a keyword or nearly does, and so may need an answer."""
    if not policy.admits(message.author) or is_own(message):
        return False
    parsed = parse(message.body, policy.keywords)
    return parsed.is_attempt or parsed.has_prose


def in_description(item: Item | None, policy: Policy) -> ParsedComment | None:
    """A command that an authorized user has put where it is not run."""
    if item is None or item.is_closed or not policy.admits(item.author):
        return None
    parsed = parse(item.body, policy.keywords)
    return parsed if parsed.commands else None


def is_status(message: Message) -> bool:
    return message.body.startswith(marker(STATUS_KEY))


def is_plainly_ours(message: Message) -> bool:
    """So that nobody need ask who edited it: it is dropped, and at most quoted."""
    return is_status(message) or (is_own(message) and message.updated_at == message.created_at)


def role_of(update: ItemUpdate, message: Message) -> AuthorRole:
    policy, author = update.policy, message.author.lower()
    if not policy.admits(*(editor for editor in message.editors if editor.lower() != author)):
        return AuthorRole.OUTSIDER
    if policy.admits(author) or message.by_token:
        return AuthorRole.OWN if is_own(message) else AuthorRole.MAINTAINER
    added = update.record.collaborators.get(author)
    if added and added <= message.created_at:
        return AuthorRole.COLLABORATOR
    on_pull = message.on != update.ref.key or (update.item is not None and update.item.is_pull)
    return AuthorRole.BOT if on_pull and author in policy.review_bots else AuthorRole.OUTSIDER


def edited_by_outsider(update: ItemUpdate, message: Message) -> bool:
    """Whether it would be heard but for who may have edited it."""
    unedited = role_of(update, replace(message, editors=())) if message.editors else None
    return (
        unedited in (AuthorRole.MAINTAINER, AuthorRole.COLLABORATOR)
        and role_of(update, message) is AuthorRole.OUTSIDER
    )


def parts_of(update: ItemUpdate, message: Message) -> list[Message]:
    """Touched notes must not cost a review the rest. Once it has been heard, they are no news."""
    touched = tuple(note for note in message.notes if note.touched)
    if not touched or update.knows(message.id) or not edited_by_outsider(update, message):
        return [message]
    rest = replace(message, editors=(), notes=tuple(note for note in message.notes if not note.touched))
    apart = replace(message, id=f"{message.id}-touched", body="", verdict="commented", notes=touched)
    return [rest, apart] if rest.body or rest.notes or rest.verdict != "commented" else [message]


def remember(update: ItemUpdate, said: StoredComment) -> None:
    """Keep the newest text, except where the old one waits for a turn or an outsider has changed it."""
    id = said.message.id
    old = update.comments.get(id)
    if old and (id in update.pending or said.message.updated_at < old.message.updated_at):
        return
    if old and said.role is AuthorRole.OUTSIDER and old.is_readable(update.record.snapshot):
        return
    update.comments[id] = replace(said, first_heard=old.first_heard) if old and update.knows(id) else said


def _ticket_of(item: Item, policy: Policy) -> Ticket:
    trusted = policy.admits(item.author, *(edit.by for edit in item.edits))
    return Ticket(item.title, item.body, item.author, trusted)


def remember_ticket(update: ItemUpdate, item: Item) -> None:
    """`item` has its edits filled in."""
    ticket = _ticket_of(item, update.policy)
    if ticket.trusted or ticket.digest == update.record.snapshot.get(TICKET):
        if update.record.is_paused and update.ticket and update.ticket.digest != ticket.digest:
            update.put_aside(TICKET)
        update.ticket = ticket


def edited_by_outsider_since(item: Item, at: datetime, policy: Policy) -> bool:
    return any(edit.at > at and not policy.admits(edit.by) for edit in item.edits)


def take_snapshot(update: ItemUpdate, at: datetime) -> None:
    digests = {}
    if update.item:
        update.ticket = _ticket_of(update.item, update.policy)
        digests[TICKET] = update.ticket.digest
    for id, said in update.comments.items():
        message = said.message
        # A review does not say when it was edited.
        stood = message.updated_at <= at and not (message.verdict and message.editors)
        if said.role is AuthorRole.OUTSIDER and stood and not is_own(message):
            digests[id] = said.digest
    update.record = replace(update.record, snapshot=digests)
