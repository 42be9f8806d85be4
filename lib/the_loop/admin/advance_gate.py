"""Judging an item's gate now, without a turn: for work that a person has finished by hand."""

from the_loop.config.settings import Config
from the_loop.model.left_out import describe
from the_loop.model.refs import Ref
from the_loop.outbox.sender import OutboxSender
from the_loop.state.files import lock
from the_loop.state.items import load_item
from the_loop.state.sessions import read_session, turn_lock
from the_loop.text.agent_reply import Reply
from the_loop.turns.context import TurnContext
from the_loop.turns.repo_checks import Checks
from the_loop.turns.workflow_step import WorkflowStep


def advance(config: Config, ref: Ref) -> str | None:
    """Returns why the item stays where it is, or None if it has moved."""
    with lock(turn_lock(config.root, ref), patience=0.2) as held:
        update, session = load_item(config, ref), read_session(config.root, ref)
        position = update.record.graph
        if position is None:
            return "it has not entered the graph"
        if not update.is_active:
            return "it is not running on this instance"
        if position.status in ("waiting", "done") or position.signing_off or position.critic:
            return f"{position.node} is not the agent's to finish; a human gate is passed with a comment"
        if not held or (session and session.turn):
            return "a turn is under way"
        ctx = TurnContext(config, ref)
        branch = ctx.branch(update)
        tips = branch.fetch()
        if not branch.checkout.exists:
            return "it has no checkout on this machine yet"
        commits = branch.commits(tips)
        if left := describe(branch.left_out(commits, tips)):
            return f"its checkout holds work that is not committed on {branch.name}. {'. '.join(left)}"
        head = branch.collect(commits, tips)
        if head is None:
            return "its checkout conflicts with its branch"
        step = WorkflowStep(ctx, update, branch, Checks(branch, ctx.stop_check(update.record.run.id)))
        step.after_turn(head, Reply(""))
        if step.interpreter.position.failures:
            return step.notes
        if not step.commit(with_work=True):
            return "its commits cannot be pushed"
        branch.worktree.finish_work()
    for _ in OutboxSender(config, ctx.clients, ref).deliver(patient=True):
        pass
    return None
