"""One move of an item on its workflow: the interpreter, with the checkout and the forge around it.

A move is worked out first, its execution log is pushed, and only then does `apply` put it in the record. So
the position never runs ahead of what a person can read, and a crash merely has the move worked out again.
"""

from msgspec.structs import replace

from the_loop.agents.protocol import Ending
from the_loop.base.errors import InputError
from the_loop.config.repo_config import HARNESS_FILE, Harness
from the_loop.config.settings import Config
from the_loop.git.branch import Branch, Push
from the_loop.model.forge_objects import Message
from the_loop.model.outcomes import Log, Outcome
from the_loop.model.record import WORKFLOWS
from the_loop.model.thread import Said, Voice
from the_loop.model.triggers import Cue, comes_from_forge, cue_of
from the_loop.model.workflow_position import Shown
from the_loop.model.writes import Post
from the_loop.rules.apply_command import Rejection
from the_loop.rules.item_update import Ledger
from the_loop.state.items import forge_now
from the_loop.text.agent_reply import Reply
from the_loop.text.sanitize_incoming import digest
from the_loop.text.sanitize_outgoing import block, marker
from the_loop.turns.context import Desk
from the_loop.turns.gate_evidence import Commit
from the_loop.turns.repo_checks import Checks
from the_loop.workflow import messages
from the_loop.workflow.documents import boxes, count_criteria, risk_tier
from the_loop.workflow.gates import judge
from the_loop.workflow.graph import graph_of
from the_loop.workflow.interpreter import Setting, Walk, unplaced
from the_loop.workflow.phase_prompt import spec_folder

_UNANSWERED = ("delivered", Outcome.SESSION_PAUSED, Outcome.AWAITING_START)


class Move:
    def __init__(self, desk: Desk, ledger: Ledger, branch: Branch, checks: Checks) -> None:
        self._desk, self._ledger, self._branch, self._checks = desk, ledger, branch, checks
        self._before, self._run = ledger.facts.graph, ledger.facts.run
        graph = graph_of(desk.config, self._run.mode)
        _check_hooks(desk.config, branch.harness)
        self.walk = Walk(
            graph, self._before or unplaced(graph), _setting(desk.config, ledger, branch.harness)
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
        return Commit(self._branch, sha, self.walk, self._checks)

    def _published(self) -> Commit:
        tips = self._branch.tips()
        return self._at(tips.published or tips.base)

    def without_agent(self) -> bool:
        """Make the move that needs no turn, if there is one."""
        walk, ledger, position = self.walk, self._ledger, self.walk.position
        waiting = ledger.unparked
        if not self._is_placed:
            self._begin()
        elif approval := self._next_approval(waiting):
            self._used.append(approval)
            self._approve(ledger.said.get(approval.partition(":")[2]), approval)
            if (walk.position.node, walk.position.status) != (position.node, position.status):
                # They were written for the gate that has now been passed.
                self._used += [id for id in waiting if cue_of(id) is Cue.EXECUTE]
        elif position.status == "working":
            return not any(cue_of(id) is Cue.PHASE for id in ledger.pending)
        elif "goal" in walk.node.entry and any(map(comes_from_forge, waiting)):
            walk.hear_goal()
        elif position.status == "done" or (walk.node.assignment and self._has_feedback(waiting)):
            return False
        else:
            walk.set(parked=self._parkable())
        self._arrive(self._published())
        return True

    def _begin(self) -> None:
        self.walk.position = replace(unplaced(self.walk.graph), facts=self.walk.position.facts)
        self.walk.enter(self.walk.graph.start)

    def _has_feedback(self, waiting: list[str]) -> bool:
        """Also what a pause, a stop or a limit has left unanswered since the gate was shown."""
        shown, ledger, told = self.walk.position.shown, self._ledger, set(self._desk.session.told)
        return any(map(_calls_agent, waiting)) or any(
            shown and said.message.created_at >= shown.at and id not in told
            for id, said in ledger.said.items()
            if said.voice is not Voice.OWN and ledger.fates.get(id) in _UNANSWERED
        )

    def _next_approval(self, waiting: list[str]) -> str | None:
        """Feedback that came before an approval is answered first."""
        walk = self.walk
        for id in waiting:
            if cue_of(id) is Cue.EXECUTE:
                return id
            if walk.position.needs_person and walk.node.assignment and _calls_agent(id):
                break
        return None

    def _approve(self, said: Said | None, key: str) -> None:
        walk, shown, word = self.walk, self.walk.position.shown, self._ledger.policy.word
        message, commit = said.message if said else None, self._published()
        self._by_review = bool(message and message.verdict)
        if not (message and shown and walk.position.needs_person):
            self._posts.append((key, word(Rejection.NO_GATE.meaning)))
        elif message.created_at < shown.at:
            self._posts.append((key, word(Rejection.CHANGED.meaning)))
        elif "checklist" in walk.node.entry and walk.position.status == "waiting":
            self._choose(message, shown, key)
        elif "goal" in walk.node.entry:
            walk.hear_goal()
        elif walk.position.status == "escalated" and not walk.position.signing_off:
            walk.approve(message.author, commit.files)
        elif any(self._digest_at(sha) != shown.digest for sha in (message.commit or commit.sha, commit.sha)):
            walk.ask_again()
        elif walk.node.actor == "human" and (problem := commit.run_hooks("exit")[0]):
            self._posts.append((key, f"Not yet:\n\n{block(problem.report)}"))
        else:
            walk.approve(message.author, commit.files)

    def _digest_at(self, sha: str) -> str | None:
        if not self._branch.cache.contains(sha, sha):  # the cache lacks the commit
            return None
        return Commit(self._branch, sha, self.walk, self._checks).digest(self.walk.position.node)

    def _choose(self, execute: Message, shown: Shown, key: str) -> None:
        forge, ref, policy = self._desk.forge, self._ledger.ref, self._ledger.policy
        posted = forge.find_post(ref, marker(shown.key))
        lists = forge.with_editors(ref.repo, [forge.comment(ref, posted.number)]) if posted else []
        # Lines in the command's own comment count too, for those who may not edit ours.
        trusted = [each for each in lists if policy.admits(*(set(each.editors) - {each.author}))]
        if trusted != lists and not any(boxes(execute.body)):
            self._posts.append((key, messages.doubt_checklist(policy.word)))
            return
        ticks = {
            label.partition(":")[0].strip("`* ").lower(): ticked
            for each in (*trusted, execute)
            for ticked, label in boxes(each.body)
        }
        self.walk.choose([name for name, ticked in ticks.items() if not ticked], execute.author)
        self._posts.append((key, messages.choice(self.walk.graph, self.walk.position, execute.author)))

    def after_turn(self, head: str, reply: Reply) -> None:
        """The item's own agent has answered, and `head` holds its work."""
        walk, commit = self.walk, self._at(head)
        commit.findings = reply.findings
        if not self._is_placed:
            self._begin()
            return
        approvals = walk.position.approvals
        if stale := [
            gate for gate in walk.graph.nodes if gate in approvals and commit.digest(gate) != approvals[gate]
        ]:
            walk.lapse(stale)
        position = walk.position
        changed = not position.shown or commit.digest(position.node) != position.shown.digest
        if position.status == "done" or (position.status == "waiting" and not changed):
            return
        if reply.question:
            walk.escalate("The agent has a question.")
        elif problem := judge(walk.graph, position, commit) or (
            walk.node.actor == "agent" and commit.run_hooks("exit")[0]
        ):
            walk.fail(problem)
            self.notes = problem.report
        else:
            own = "\n\n".join(commit.read(file) or "" for file in walk.node.artifacts)
            tier = risk_tier(own) if "risk-tier" in walk.node.exit else None
            walk.succeed(reply.findings or (), tier, changed=changed)
        self._arrive(commit)

    def after_critic(self, ending: Ending, reply: Reply) -> None:
        if not self._is_placed:
            self._begin()
            return
        answered, node = ending is Ending.ANSWERED, self.walk.position.node
        self.walk.hear_critic(
            reply.findings if answered else None, "it listed no findings" if answered else ending
        )
        if answered and reply.findings and self.walk.position.node == node:
            self.notes = "\n".join([reply.text, "", *(f"- {finding}" for finding in reply.findings)]).strip()
        self._arrive(self._published())

    def _arrive(self, commit: Commit) -> None:
        """Run the node's entry hooks; and show a person nothing on which its checks have not passed."""
        if self.walk.entered:
            problem, self.notes = commit.run_hooks("entry")
            if problem:
                self.walk.note("failed", problem.summary)
                self.notes = problem.report
                if self.walk.node.actor == "agent":
                    self.walk.escalate("Its entry hook said no.")
        if self.walk.asks and "checklist" in self.walk.node.entry:
            editors = self._desk.forge.unnamed_editors(self._ledger.ref.repo)
            self._clicks_count = self._ledger.policy.admits(*editors)
        shows = self.walk.asks and self.walk.position.status == "waiting" and "checks" in self.walk.node.exit
        if shows and (problem := commit.run_checks()):
            self.walk.fail(problem)
            self.notes = problem.report

    @property
    def speaks(self) -> bool:
        """Whether the agent's words matter to people: it needs one, or it has answered a critic."""
        before = self.walk.graph.nodes.get(self._before.node) if self._before else None
        return self.walk.position.status == "escalated" or (before is not None and "critics" in before.entry)

    @property
    def log_is_due(self) -> bool:
        """Whether a move without a turn pushes its log.

        Not after an approving review, which a push may dismiss; nor if unjudged work would go with it.
        """
        wanted = self.walk.position.status != "working" and not self._by_review
        return wanted and self._branch.head == self._sha

    def write_log(self) -> bool:
        """Commit it, when a person is to look and there is work for it to go with."""
        position, before = self.walk.position, self._before
        if before is None or position.status == "working":
            return False
        is_news = position.facts != before.facts or self.walk.asks
        if not (is_news and self._sha and self._branch.has_own_commits(self._sha)):
            return False
        path = f"{spec_folder(self._branch.harness, self._ledger.ref)}/{messages.LOG_FILE}"
        text = messages.execution_log(self._ledger.facts, position)
        self._branch.commit_file(path, text, "Update the execution log")
        return True

    def apply(self, ledger: Ledger, push: Push | None) -> None:
        """`push` is of the log, if one was written."""
        if (ledger.facts.graph, ledger.facts.run) != (self._before, self._run) or not ledger.is_active:
            return
        ledger.deliver(self._used, "")
        ledger.withdraw(Cue.PHASE)
        for key, text in self._posts:
            ledger.post(f"gate-{digest(key)}", text)
        walk, before = self.walk, self._before
        if walk.asks:
            self._ask(ledger, self._at(push.head if push and push.head else self._sha))
        parked = walk.position.parked if walk.position.needs_person else ()
        if walk.position.needs_person and not walk.node.assignment:
            parked = self._parkable()
        walk.set(parked=tuple(id for id in parked if id in ledger.pending))
        position = walk.position
        ledger.set(graph=position, verification=self._checks.verification or ledger.facts.verification)
        if not before or (before.node, before.status) != (position.node, position.status):
            ledger.log(Log.PHASE, reason=position.status, detail=position.node)
        if position.status == "working" and ledger.is_running:
            ledger.queue(Cue.PHASE.id(position.node))

    def _parkable(self) -> tuple[str, ...]:
        return tuple(id for id in self._ledger.pending if cue_of(id) is not Cue.EXECUTE)

    def _ask(self, ledger: Ledger, commit: Commit) -> None:
        walk, position = self.walk, self.walk.position
        # A goal is asked for again after each comment that lacks it.
        wants_goal = "goal" in walk.node.entry
        again = self._ledger.unparked[-1:] if wants_goal else []
        key = f"ask-{digest(str((self._run.id, len(position.facts), self._ledger.facts.turns, again)))}"
        walk.set(
            shown=Shown(
                forge_now(self._desk.config.root), key, commit.sha, commit.digest(position.node), wants_goal
            )
        )
        links = commit.links(ledger.item.url if ledger.item else "")
        before = self._before
        known = len(before.facts) if before and before.ends_at and before.node == position.node else 0
        text = messages.request(
            walk, links, self.notes, ledger.policy.word, known, clicks_count=self._clicks_count
        )
        on_pull = "briefing" in walk.node.entry and ledger.item is not None and not ledger.item.is_pull
        ledger.writes.append(Post(key, None if on_pull else ledger.ref.number, text))
        is_repeat = known and before and before.status != "escalated"
        if on_pull and position.status == "waiting" and not is_repeat:
            ledger.post(f"{key}-issue", messages.see_pull(ledger.facts.open_pull))


def _check_hooks(config: Config, harness: Harness) -> None:
    for name in harness.hooks:
        if not any(name in graph_of(config, mode).nodes for mode in WORKFLOWS):
            raise InputError(f"{HARNESS_FILE}: hooks.{name} is no node of the workflow")


def _setting(config: Config, ledger: Ledger, harness: Harness) -> Setting:
    agents, own = config.agent, config.agent.named(ledger.facts.run.agent)
    names = dict.fromkeys(harness.reviews.critics or (agents.kind, *agents.others))
    critics = tuple(name for name in names if (spec := agents.named(name)) and spec is not own)
    stated = [said.message.body for said in ledger.said.values() if said.voice is Voice.MAINTAINER]
    return Setting(ledger.now, harness.reviews, critics, ledger.policy.max_retries, count_criteria(stated))


def _calls_agent(id: str) -> bool:
    """At a gate, a start or a resume is no reason for a turn."""
    return comes_from_forge(id) or cue_of(id) is Cue.MERGE
