"""The commits that a turn has made, on their way out: collected, judged, pushed and recorded."""

from collections.abc import Callable

from msgspec.structs import replace

from the_loop.base.errors import LoopError
from the_loop.git.branch import Branch
from the_loop.git.mirror import Offline, PushRefused
from the_loop.model.ending import Ending
from the_loop.model.events import CheckEvent
from the_loop.model.forge_objects import Check
from the_loop.model.left_out import Kind, as_list, describe
from the_loop.model.push import Push
from the_loop.model.session import Turn
from the_loop.rules.item_update import ItemUpdate
from the_loop.rules.route_events import route_failed_check
from the_loop.state.items import forge_now
from the_loop.text.agent_reply import Reply, read_reply
from the_loop.text.sanitize_outgoing import code
from the_loop.turns.context import OUTAGES, TurnContext
from the_loop.turns.pull_request import propose
from the_loop.turns.repo_checks import Checks
from the_loop.turns.turn_outcome import asked_on, is_released, note_push
from the_loop.turns.workflow_step import WorkflowStep
from the_loop.workflow.gates import Problem


class Work:
    """Call `collect`, `judge`, `push` and `record`, in that order. A repeat after a crash is harmless."""

    def __init__(self, ctx: TurnContext, turn: Turn, should_stop: Callable[[], bool]) -> None:
        self._ctx, self._turn, self._should_stop = ctx, turn, should_stop
        self._update = update = ctx.refresh_pull()
        self.branch = ctx.branch(update, afresh=not update.record.open_pull)
        self._tips = self.branch.latest_tips()
        self.published = self._tips.published
        self._commits = self.branch.commits(self._tips)
        self.left_out = self.branch.left_out(self._commits, self._tips)
        self._checks = Checks(self.branch, should_stop)
        self._head: str | None = None
        self._move: WorkflowStep | None = None
        self._failure: Problem | None = None  # of the checks, outside a workflow
        self._push: Push | None = None

    def collect(self) -> None:
        try:
            self._head = self.branch.collect(self._commits, self._tips)
        except PushRefused as error:
            self._push = Push("refused", detail=str(error))
        else:
            self._push = None if self._head else Push("conflict", self.published)

    def judge(self, reply: Reply) -> None:
        """By the workflow's gate; without a workflow, by the repository's checks."""
        if self._update.record.graph is None:
            if self._head and self._needs_checks(self._head):
                self._failure = self._checks.verify(self._head)
        elif self._head or self._turn.critic:
            self._move = step = WorkflowStep(self._ctx, self._update, self.branch, self._checks)
            if self._turn.critic:
                step.after_critic(Ending(self._turn.ending or ""), reply)
            else:
                step.after_turn(self.branch.head, reply)
            if self._head and not self._should_stop():
                step.write_log()

    def _needs_checks(self, head: str) -> bool:
        """An answer to a question runs none, unless it brings an earlier verdict up to date."""
        last, unfinished = self._update.record.verification, self.branch.checkout.state.unfinished
        is_new = head != self.published or (unfinished is not None and unfinished.since != head)
        is_due = last.commit != head if last else is_new
        return bool(self.branch.harness.checks) and is_due and self.branch.has_own_commits(head)

    def push(self, reply: Reply) -> Push:
        ctx, record = self._ctx, self._update.record
        self._push = push = self._push or push_branch(self._update, self.branch)
        if self._stands and self._move:
            ctx.save(notes=self._move.notes)
        elif push.result in ("held", "delayed") and (reply.title or not (record.held or record.unpushed)):
            ctx.save(unproposed=self._turn.text)
        return push

    @property
    def _stands(self) -> bool:
        """A gate's verdict counts once the work that it rests on is pushed. A critic's rests on none."""
        return self._push is not None and (self._push.is_out or self._turn.critic is not None)

    @property
    def speaks(self) -> bool:
        """Whether people should read the agent's words in a workflow, even if they asked nothing."""
        if self._move:
            return self._move.speaks
        return not self._stands

    def remarks(self) -> str:
        """What the reply must add to the agent's words, so that they do not mislead."""
        branch, parts = self.branch, []
        if lines := describe([each for each in self.left_out if each.kind is not Kind.REWRITTEN]):
            parts.append(f"**Not published**, and kept in the agent's checkout:\n\n{as_list(lines)}")
        parts += [each.text for each in branch.checkout.state.for_thread]
        if self._failure:
            parts.append(f"**The repository's checks fail:** {code(self._failure.summary)}")
        if branch.not_in_base and self._push and self._push.result == "pushed":
            parts.append(
                f"**The branch holds commits that {code(branch.base)} does not have any more**, or that came "
                "from an earlier base. Merging it would bring them in. the-loop never force-pushes: rebase "
                "the branch, or delete it to start again from the base."
            )
        return "\n\n".join(parts)

    def record(self, update: ItemUpdate, reply: Reply) -> None:
        assert self._push, "`push` comes first"
        push, turn, record = self._push, self._turn, update.record
        if (record.held or record.unpushed == "work") and not reply.title:
            earlier = read_reply(self._ctx.session.unproposed)
            reply = replace(reply, title=earlier.title, description=earlier.description or earlier.text)
        note_push(update, push, turn, forge_now(self._ctx.config.root))
        if push.result == "delayed":
            is_judged = turn.critic or (record.unpushed == "log" and not self._move)
            update.record = replace(update.record, unpushed="log" if is_judged else "work")
        if self._move and self._stands:
            self._move.apply(update, push if push.is_out else None)
        elif push.is_out and push.head:
            self._record_checks(update, push.head)
        propose(update, self.branch, push, Reply("") if turn.critic else reply, turn.id)

    def _record_checks(self, update: ItemUpdate, head: str) -> None:
        """A failure goes back to the agent like one from CI, within the same limit."""
        if self._checks.verification or not self.branch.harness.checks:
            update.record = replace(update.record, verification=self._checks.verification)
        if failure := self._failure:
            check = Check(head, "The repository's checks", head, "failed", summary=failure.summary)
            route_failed_check(
                update, CheckEvent(update.ref, asked_on(update, self._turn), check, failure.output)
            )


def push_branch(update: ItemUpdate, branch: Branch) -> Push:
    try:
        return branch.push(lambda changes: is_released(update, changes))
    except Offline as error:
        return Push("delayed", detail=str(error))
    except OUTAGES:
        raise
    except LoopError as error:
        return Push("refused", detail=str(error))
