"""What a push and the agent's answer mean for the item's pull request."""

import re

from the_loop.git.branch import Branch, Push
from the_loop.model.forge_objects import DRAFT_PREFIX
from the_loop.model.writes import Describe, Propose
from the_loop.rules.item_update import Ledger
from the_loop.text.agent_reply import Reply
from the_loop.text.sanitize_outgoing import title
from the_loop.turns.turn_outcome import safe_to_post
from the_loop.workflow.graph import graph_of
from the_loop.workflow.phase_prompt import is_planning, spec_folder


def propose(ledger: Ledger, branch: Branch, push: Push, reply: Reply, key: str) -> None:
    """Open the item's one pull request, or send it the agent's new text. A person's is left alone."""
    head, link = push.head, ledger.facts.open_pull
    if ledger.item is None or ledger.item.is_pull or not push.is_out or not head:
        return
    is_known = any(old.last_sha == head for old in ledger.facts.pull_requests)
    if not link and (is_known or not branch.has_own_commits(head)):
        return
    ledger.set(plan_only=_is_only_a_plan(ledger, branch, head))
    body = safe_to_post(ledger, reply.description or reply.text)
    if not link:
        subject = reply.title or branch.first_subject(head) or (ledger.ticket.title if ledger.ticket else "")
        write = Propose(f"propose-{key}", branch.name, branch.base, _title(subject, branch), body)
        ledger.writes.insert(0, write)
    elif reply.title:
        ledger.writes.append(Describe(f"describe-{key}", link.number, _title(reply.title, branch), body))


def _title(subject: str, branch: Branch) -> str:
    """Without a prefix that would make it a draft behind our back."""
    return re.sub(DRAFT_PREFIX, "", title(subject)) or branch.name


def _is_only_a_plan(ledger: Ledger, branch: Branch, head: str) -> bool:
    position = ledger.facts.graph
    if position and (position.ends_at or position.status == "done"):  # a workflow may deliver only documents
        return False
    if position and is_planning(graph_of(branch.checkout.space.config, ledger.facts.run.mode), position):
        return True  # whatever else it holds, such as a test that reproduces the bug
    paths = branch.cache.git("diff", "--name-only", "-z", f"refs/heads/{branch.base}...{head}").split("\0")
    plan = f"{spec_folder(branch.harness, ledger.ref)}/"
    return any(paths) and all(path.startswith(plan) for path in filter(None, paths))
