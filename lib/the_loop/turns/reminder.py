"""The parts of a prompt that tell the agent about its checkout: what was set aside, and what it left out."""

from msgspec.structs import replace

from the_loop.model.left_out import CheckoutState, as_list
from the_loop.model.session import Turn
from the_loop.rules.prompt_context import Context
from the_loop.text.sanitize_outgoing import block
from the_loop.turns.prompt import Prompts


def prompt_for(
    prompts: Prompts, context: Context, turn: Turn, state: CheckoutState, *, remembers: bool
) -> str:
    """`remembers` is whether the agent has a conversation to go on with."""
    changes = [] if turn.critic else [each.text for each in state.for_agent]
    parts = [prompts.fill("checkout-changed", changes=as_list(changes))] if changes else []
    if turn.reminder is None:
        return "\n\n".join([*parts, prompts.render(context)])
    if not remembers:
        answered = (*context.history, *(each.said for each in context.inputs if each.said))
        before = prompts.render(replace(context, history=answered, inputs=(), interrupted=False))
        parts[:0] = before.rstrip(), prompts.fill("earlier-answer", text=block(turn.text[-20_000:]))
    items = as_list(turn.reminder or ["The work that was set aside, as said above"])
    return "\n\n".join([*parts, prompts.fill("reminder", items=items)]) + "\n"
