"""Replies that run nothing: `help`, and a note wherever someone would otherwise wait in vain."""

from collections.abc import Sequence

from msgspec.structs import replace

from the_loop.model.forge_objects import GHOST, Message
from the_loop.model.outcomes import REFUSALS
from the_loop.model.record import WORKFLOWS, Record
from the_loop.model.thread import Said, Voice, text_digests
from the_loop.rules.item_update import Ledger
from the_loop.rules.policy import Policy
from the_loop.rules.trust import is_own
from the_loop.text.command_parser import parse
from the_loop.text.keywords import Command
from the_loop.text.sanitize_incoming import digest
from the_loop.text.sanitize_outgoing import code

_EFFECTS = {
    Command.START: "walks the workflow, from requirements to review",
    Command.DO: "has the agent do the work in one go",
    Command.CONTRIBUTE: "joins existing work, under a goal that you state",
    Command.REVIEW: "posts a review, and changes nothing",
    Command.EXECUTE: "approves what waits for you",
    Command.RESUME: "goes on",
    Command.PAUSE: "holds comments back until {resume}",
    Command.STOP: "ends the agent's work, and keeps its checkout",
    Command.CLEANUP: "stops, and removes the checkout",
    Command.ADD_COLLABORATOR: "with `@login` lets that person talk to the agent",
    Command.REMOVE_COLLABORATOR: "with `@login` ends that",
}


def help_comment(ledger: Ledger) -> str:
    stands, item, facts = ledger.standing, ledger.item, ledger.facts
    can_start = not ledger.is_active and stands.command is not None
    offered = {
        **dict.fromkeys(WORKFLOWS, can_start and ledger.policy.has_workflow),
        Command.DO: can_start,
        Command.REVIEW: can_start and item is not None and item.is_pull,
        Command.EXECUTE: stands.command is Command.EXECUTE,
        Command.RESUME: stands.command is Command.RESUME,
        Command.PAUSE: ledger.is_running,
        Command.STOP: ledger.is_active,
        Command.CLEANUP: ledger.is_active or (can_start and facts.turns > 0),
        Command.ADD_COLLABORATOR: ledger.is_active,
        Command.REMOVE_COLLABORATOR: ledger.is_active and bool(facts.collaborators),
    }
    lines = [f"- {{{each}}} {effect}." for each, effect in _EFFECTS.items() if offered[each]]
    if can_start:
        lines.append("\nA start also takes `budget:5`, `agent:NAME`, `base:BRANCH` or `closes:no`.")
    elif ledger.is_running:
        lines.append("\nAny other comment goes to the agent.")
    return f"**{stands.state}.** {stands.advice}\n\n" + ledger.word("\n".join(lines))


def note_edit(ledger: Ledger, message: Message) -> None:
    """A comment is consumed once, so whoever edits it is told that the edit did nothing."""
    old, is_ours = ledger.said.get(message.id), not (ledger.is_anothers or ledger.elsewhere)
    if not (old and is_ours and ledger.item) or ledger.item.is_closed:
        return
    if ledger.fates.get(message.id) in REFUSALS or not _is_edited(ledger, old, message):
        return
    if parse(message.body, ledger.policy.keywords).is_attempt:
        advice = "An edit runs no command. If you meant one, post it in a new comment."
    elif ledger.is_active and (ledger.facts.turns or message.id in ledger.pending):
        advice = "If the agent should act on the change, post it in a new comment."
    else:
        return  # the first prompt has the text as it then stands
    text = f"[This comment]({message.url}) was edited after it had been read. {advice}"
    ledger.post_once(f"edited-{digest(message.id)}", text, message.on)


def _is_edited(ledger: Ledger, old: Said, message: Message) -> bool:
    if f"{message.id}-touched" in ledger.fates:  # these were split off, and never heard
        message = replace(message, notes=tuple(note for note in message.notes if not note.touched))
    is_current = message.updated_at >= old.message.updated_at  # a list may lag
    return bool(old.first_heard) and is_current and not set(text_digests(message)) <= set(old.first_heard)


def note_description(ledger: Ledger, command: Command) -> None:
    needs_label = command is not Command.REVIEW and ledger.item and not ledger.policy.is_armed(ledger.item)
    how = "Add the label {label}, then post" if needs_label else "Post"
    ledger.post_once(
        "description", ledger.word(f"A command in the description is not run. {how} it as a comment.")
    )


def may_need_telling(record: Record, policy: Policy, messages: Sequence[Message]) -> list[str]:
    """The latest outsiders on an item that runs. Only a few, since to ask about one costs a request."""
    if not record.is_active:
        return []
    known = {*policy.authorized, *policy.review_bots, *record.collaborators, GHOST}
    logins = (
        each.author
        for each in sorted(messages, key=lambda each: each.created_at, reverse=True)
        if each.created_at >= (record.run.since or each.created_at) and not is_own(each)
        if each.author.lower() not in known and not each.author.endswith("[bot]")
        if _told_key(Voice.OUTSIDER, each.author) not in record.noted
    )
    return list(dict.fromkeys(logins))[:3]


def _told_key(voice: Voice, login: str) -> str:
    return f"{voice}-{digest(login.lower())}"


def note_unauthorized(ledger: Ledger, message: Message, voice: Voice) -> None:
    who = code(message.author)
    if voice is Voice.COLLABORATOR:
        text = f"{who} can talk to the agent here, but only those in `routing.authorizedUsers` give commands."
    else:
        text = (
            f"{who} is not in `routing.authorizedUsers`, so their comments do not reach the agent. To let "
            f"them talk to it, someone who is can comment {{add-collaborator}} with their `@login`."
        )
    ledger.post_once(_told_key(voice, message.author), ledger.word(text), message.on)
