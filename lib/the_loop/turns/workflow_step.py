"""One move of an item on its workflow: the interpreter, with the checkout and the forge around it.

A move is worked out first, its execution log is pushed, and only then does `apply` put it in the record. So
the position never runs ahead of what a person can read, and a crash merely has the move worked out again.
"""

from msgspec.structs import replace

from the_loop.base.errors import InputError
from the_loop.config.repo_config import HARNESS_FILE, RepoConfig
from the_loop.config.settings import Config
from the_loop.git.branch import Branch
from the_loop.model.ending import Ending
from the_loop.model.forge_objects import Message
from the_loop.model.outcomes import Log, Outcome
from the_loop.model.push import Push
from the_loop.model.record import WORKFLOWS
from the_loop.model.thread import AuthorRole, StoredComment
from the_loop.model.triggers import Trigger, comes_from_forge, trigger_of
from the_loop.model.workflow_position import ApprovalRequest
from the_loop.model.writes import Post
from the_loop.rules.apply_command import Rejection
from the_loop.rules.item_update import ItemUpdate
from the_loop.state.items import forge_now
from the_loop.text.agent_reply import Reply
from the_loop.text.sanitize_incoming import digest
from the_loop.text.sanitize_outgoing import block, marker
from the_loop.turns.context import TurnContext
from the_loop.turns.gate_evidence import Commit
from the_loop.turns.repo_checks import Checks
from the_loop.workflow import messages
from the_loop.workflow.documents import boxes, count_criteria, risk_tier
from the_loop.workflow.gates import judge
from the_loop.workflow.graph import graph_of
from the_loop.workflow.interpreter import Interpreter, Setting, unplaced
from the_loop.workflow.phase_prompt import spec_folder

_UNANSWERED = ("delivered", Outcome.SESSION_PAUSED, Outcome.AWAITING_START)


class WorkflowStep:
    def __init__(self, ctx: TurnContext, update: ItemUpdate, branch: Branch, checks: Checks) -> None:
        self._ctx, self._update, self._branch, self._checks = ctx, update, branch, checks
        self._before, self._run = update.record.graph, update.record.run
        graph = graph_of(ctx.config, self._run.mode)
        _check_hooks(ctx.config, branch.harness)
        self.interpreter = Interpreter(
            graph, self._before or unplaced(graph), _setting(ctx.config, update, branch.harness)
        )
        # The operator's graph may have changed under the item.
        self._is_placed = self._before is not None and graph.holds(self._before)
        self.notes = ""  # for the agent's next turn
        self._used: list[str] = []
        self._posts: list[tuple[str, str]] = []
        self._sha = ""
        self._by_review = False
        self._clicks_count = True

    def _at(self, sha: str) -> Commit:
        self._sha = sha
        return Commit(self._branch, sha, self.interpreter, self._checks)

    def _published(self) -> Commit:
        tips = self._branch.tips()
        return self._at(tips.published or tips.base)

    def without_agent(self) -> bool:
        """Make the move that needs no turn, if there is one."""
        interpreter, update, position = self.interpreter, self._update, self.interpreter.position
        waiting = update.unparked
        if not self._is_placed:
            self._begin()
        elif approval := self._next_approval(waiting):
            self._used.append(approval)
            self._approve(update.comments.get(approval.partition(":")[2]), approval)
            if (interpreter.position.node, interpreter.position.status) != (position.node, position.status):
                # They were written for the gate that has now been passed.
                self._used += [id for id in waiting if trigger_of(id) is Trigger.EXECUTE]
        elif position.status == "working":
            return not any(trigger_of(id) is Trigger.PHASE for id in update.pending)
        elif "goal" in interpreter.node.entry and any(map(comes_from_forge, waiting)):
            interpreter.read_goal()
        elif position.status == "done" or (interpreter.node.assignment and self._has_feedback(waiting)):
            return False
        else:
            interpreter.position = replace(interpreter.position, parked=self._parkable())
        self._arrive(self._published())
        return True

    def _begin(self) -> None:
        self.interpreter.position = replace(
            unplaced(self.interpreter.graph), log=self.interpreter.position.log
        )
        self.interpreter.enter(self.interpreter.graph.start)

    def _has_feedback(self, waiting: list[str]) -> bool:
        """Also what a pause, a stop or a limit has left unanswered since the gate was shown."""
        shown, update, sent_to_agent = (
            self.interpreter.position.request,
            self._update,
            set(self._ctx.session.sent_to_agent),
        )
        return any(map(_calls_agent, waiting)) or any(
            shown and said.message.created_at >= shown.at and id not in sent_to_agent
            for id, said in update.comments.items()
            if said.role is not AuthorRole.OWN and update.outcomes.get(id) in _UNANSWERED
        )

    def _next_approval(self, waiting: list[str]) -> str | None:
        """Feedback that came before an approval is answered first."""
        interpreter = self.interpreter
        for id in waiting:
            if trigger_of(id) is Trigger.EXECUTE:
                return id
            if interpreter.position.needs_person and interpreter.node.assignment and _calls_agent(id):
                break
        return None

    def _approve(self, said: StoredComment | None, key: str) -> None:
        interpreter, shown, word = (
            self.interpreter,
            self.interpreter.position.request,
            self._update.policy.fill_in,
        )
        message, commit = said.message if said else None, self._published()
        self._by_review = bool(message and message.verdict)
        if not (message and shown and interpreter.position.needs_person):
            self._posts.append((key, word(Rejection.NO_GATE.meaning)))
        elif message.created_at < shown.at:
            self._posts.append((key, word(Rejection.CHANGED.meaning)))
        elif "checklist" in interpreter.node.entry and interpreter.position.status == "waiting":
            self._choose(message, shown, key)
        elif "goal" in interpreter.node.entry:
            interpreter.read_goal()
        elif interpreter.position.status == "escalated" and not interpreter.position.signing_off:
            interpreter.approve(message.author, commit.files)
        elif any(self._digest_at(sha) != shown.digest for sha in (message.commit or commit.sha, commit.sha)):
            interpreter.ask_again()
        elif interpreter.node.actor == "human" and (problem := commit.run_hooks("exit")[0]):
            self._posts.append((key, f"Not yet:\n\n{block(problem.report)}"))
        else:
            interpreter.approve(message.author, commit.files)

    def _digest_at(self, sha: str) -> str | None:
        if not self._branch.mirror.contains(sha, sha):  # the cache lacks the commit
            return None
        return Commit(self._branch, sha, self.interpreter, self._checks).digest(
            self.interpreter.position.node
        )

    def _choose(self, execute: Message, shown: ApprovalRequest, key: str) -> None:
        ref, policy = self._update.ref, self._update.policy
        tracker = self._ctx.clients.tracker(ref)
        posted = tracker.find_post(ref, marker(shown.key))
        lists = tracker.with_editors(ref.path, [tracker.comment(ref, posted.number)]) if posted else []
        # Lines in the command's own comment count too, for those who may not edit ours.
        trusted = [each for each in lists if policy.admits(*(set(each.editors) - {each.author}))]
        if trusted != lists and not any(boxes(execute.body)):
            self._posts.append((key, messages.doubt_checklist(policy.fill_in)))
            return
        ticks = {
            label.partition(":")[0].strip("`* ").lower(): ticked
            for each in (*trusted, execute)
            for ticked, label in boxes(each.body)
        }
        self.interpreter.choose([name for name, ticked in ticks.items() if not ticked], execute.author)
        self._posts.append(
            (key, messages.choice(self.interpreter.graph, self.interpreter.position, execute.author))
        )

    def after_turn(self, head: str, reply: Reply) -> None:
        """The item's own agent has answered, and `head` holds its work."""
        interpreter, commit = self.interpreter, self._at(head)
        commit.findings = reply.findings
        if not self._is_placed:
            self._begin()
            return
        approvals = interpreter.position.approvals
        if stale := [
            gate
            for gate in interpreter.graph.nodes
            if gate in approvals and commit.digest(gate) != approvals[gate]
        ]:
            interpreter.lapse(stale)
        position = interpreter.position
        changed = not position.request or commit.digest(position.node) != position.request.digest
        if position.status == "done" or (position.status == "waiting" and not changed):
            return
        if reply.question:
            interpreter.escalate("The agent has a question.")
        elif problem := judge(interpreter.graph, position, commit) or (
            interpreter.node.actor == "agent" and commit.run_hooks("exit")[0]
        ):
            interpreter.fail(problem)
            self.notes = problem.report
        else:
            own = "\n\n".join(commit.read(file) or "" for file in interpreter.node.artifacts)
            tier = risk_tier(own) if "risk-tier" in interpreter.node.exit else None
            interpreter.succeed(reply.findings or (), tier, changed=changed)
        self._arrive(commit)

    def after_critic(self, ending: Ending, reply: Reply) -> None:
        if not self._is_placed:
            self._begin()
            return
        answered, node = ending is Ending.ANSWERED, self.interpreter.position.node
        self.interpreter.take_critic_review(
            reply.findings if answered else None, "it listed no findings" if answered else ending
        )
        if answered and reply.findings and self.interpreter.position.node == node:
            self.notes = "\n".join([reply.text, "", *(f"- {finding}" for finding in reply.findings)]).strip()
        self._arrive(self._published())

    def _arrive(self, commit: Commit) -> None:
        """Run the node's entry hooks; and show a person nothing on which its checks have not passed."""
        if self.interpreter.entered:
            problem, self.notes = commit.run_hooks("entry")
            if problem:
                self.interpreter.note("failed", problem.summary)
                self.notes = problem.report
                if self.interpreter.node.actor == "agent":
                    self.interpreter.escalate("Its entry hook said no.")
        if self.interpreter.asks and "checklist" in self.interpreter.node.entry:
            editors = self._ctx.clients.tracker(self._ctx.ref).unnamed_editors(self._ctx.ref.path)
            self._clicks_count = self._update.policy.admits(*editors)
        shows = (
            self.interpreter.asks
            and self.interpreter.position.status == "waiting"
            and "checks" in self.interpreter.node.exit
        )
        if shows and (problem := commit.run_checks()):
            self.interpreter.fail(problem)
            self.notes = problem.report

    @property
    def speaks(self) -> bool:
        """Whether the agent's words matter to people: it needs one, or it has answered a critic."""
        before = self.interpreter.graph.nodes.get(self._before.node) if self._before else None
        return self.interpreter.position.status == "escalated" or (
            before is not None and "critics" in before.entry
        )

    @property
    def log_is_due(self) -> bool:
        """Whether a move without a turn pushes its log.

        Not after an approving review, which a push may dismiss; nor if unjudged work would go with it.
        """
        wanted = self.interpreter.position.status != "working" and not self._by_review
        return wanted and self._branch.head == self._sha

    def write_log(self) -> bool:
        """Commit it, when a person is to look and there is work for it to go with."""
        position, before = self.interpreter.position, self._before
        if before is None or position.status == "working":
            return False
        is_news = position.log != before.log or self.interpreter.asks
        if not (is_news and self._sha and self._branch.has_own_commits(self._sha)):
            return False
        path = f"{spec_folder(self._branch.harness, self._update.ref)}/{messages.LOG_FILE}"
        text = messages.execution_log(self._update.record, position)
        self._branch.commit_file(path, text, "Update the execution log")
        return True

    def apply(self, update: ItemUpdate, push: Push | None) -> None:
        """`push` is of the log, if one was written."""
        if (update.record.graph, update.record.run) != (self._before, self._run) or not update.is_active:
            return
        update.deliver(self._used, "")
        update.withdraw(Trigger.PHASE)
        for key, text in self._posts:
            update.post(f"gate-{digest(key)}", text)
        interpreter, before = self.interpreter, self._before
        if interpreter.asks:
            self._ask(update, self._at(push.head if push and push.head else self._sha))
        parked = interpreter.position.parked if interpreter.position.needs_person else ()
        if interpreter.position.needs_person and not interpreter.node.assignment:
            parked = self._parkable()
        interpreter.position = replace(
            interpreter.position, parked=tuple(id for id in parked if id in update.pending)
        )
        position = interpreter.position
        update.record = replace(
            update.record,
            graph=position,
            verification=self._checks.verification or update.record.verification,
        )
        if not before or (before.node, before.status) != (position.node, position.status):
            update.log(Log.PHASE, reason=position.status, detail=position.node)
        if position.status == "working" and update.is_running:
            update.queue(Trigger.PHASE.id(position.node))

    def _parkable(self) -> tuple[str, ...]:
        return tuple(id for id in self._update.pending if trigger_of(id) is not Trigger.EXECUTE)

    def _ask(self, update: ItemUpdate, commit: Commit) -> None:
        interpreter, position = self.interpreter, self.interpreter.position
        # A goal is asked for again after each comment that lacks it.
        wants_goal = "goal" in interpreter.node.entry
        again = self._update.unparked[-1:] if wants_goal else []
        key = f"ask-{digest(str((self._run.id, len(position.log), self._update.record.turns, again)))}"
        interpreter.position = replace(
            interpreter.position,
            request=ApprovalRequest(
                forge_now(self._ctx.config.root), key, commit.sha, commit.digest(position.node), wants_goal
            ),
        )
        links = commit.links(update.item.url if update.item else "")
        before = self._before
        known = len(before.log) if before and before.ends_at and before.node == position.node else 0
        text = messages.request(
            interpreter, links, self.notes, update.policy.fill_in, known, clicks_count=self._clicks_count
        )
        on_pull = "briefing" in interpreter.node.entry and update.item is not None and not update.item.is_pull
        update.writes.append(Post(key, None if on_pull else update.ref.key, text))
        is_repeat = known and before and before.status != "escalated"
        if on_pull and position.status == "waiting" and not is_repeat:
            update.post(f"{key}-issue", messages.see_pull(update.record.open_pull))


def _check_hooks(config: Config, harness: RepoConfig) -> None:
    for name in harness.hooks:
        if not any(name in graph_of(config, mode).nodes for mode in WORKFLOWS):
            raise InputError(f"{HARNESS_FILE}: hooks.{name} is no node of the workflow")


def _setting(config: Config, update: ItemUpdate, harness: RepoConfig) -> Setting:
    agents, own = config.agent, config.agent.named(update.record.run.agent)
    names = dict.fromkeys(harness.reviews.critics or (agents.kind, *agents.others))
    critics = tuple(name for name in names if (spec := agents.named(name)) and spec is not own)
    stated = [said.message.body for said in update.comments.values() if said.role is AuthorRole.MAINTAINER]
    return Setting(update.now, harness.reviews, critics, update.policy.max_retries, count_criteria(stated))


def _calls_agent(id: str) -> bool:
    """At a gate, a start or a resume is no reason for a turn."""
    return comes_from_forge(id) or trigger_of(id) is Trigger.MERGE
