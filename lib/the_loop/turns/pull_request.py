"""Opening the item's pull request, and keeping its text up to date."""

from the_loop.rules.ledger import Ledger
from the_loop.rules.posting import title
from the_loop.rules.reply import Reply
from the_loop.rules.writes import Describe, Propose
from the_loop.turns.branch import Branch, Push
from the_loop.turns.publish import safe_to_post


def propose(ledger: Ledger, branch: Branch, push: Push, reply: Reply, key: str) -> None:
    """Open the item's one pull request, or bring its text up to date. A person's is left alone."""
    head, link = push.head, ledger.facts.open_pull
    if ledger.item is None or ledger.item.is_pull or not push.is_out or not head:
        return
    body = f"{safe_to_post(ledger, reply.description or reply.text)}\n\nCloses #{ledger.ref.number}".strip()
    if link:
        if reply.title:
            ledger.writes.append(Describe(f"describe-{key}", link.number, title(reply.title), body))
    elif branch.has_own_commits(head) and all(old.last_sha != head for old in ledger.facts.pull_requests):
        subject = (
            reply.title
            or branch.first_subject(head)
            or (ledger.ticket and ledger.ticket.title)
            or branch.name
        )
        ledger.writes.insert(0, Propose(f"propose-{key}", branch.name, branch.base, title(subject), body))
