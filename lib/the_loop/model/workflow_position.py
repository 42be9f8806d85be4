"""The record's `graph` section: where an item stands in its workflow, and what happened on the way."""

from typing import Literal

from msgspec import field

from the_loop.base.structs import JsonStruct, Time

LABEL_PREFIX = "loop:"
WorkflowLogKind = Literal["entered", "chosen", "approved", "checks", "failed", "review", "risk", "deviation"]


class WorkflowLogEntry(JsonStruct, frozen=True):
    """One line of the execution log."""

    at: Time
    node: str
    kind: WorkflowLogKind
    text: str


class ApprovalRequest(JsonStruct, frozen=True):
    """What a person was asked to look at."""

    at: Time
    key: str  # of the post that asked
    commit: str
    digest: str
    wants_goal: bool = False  # rather than an approval


class Position(JsonStruct, frozen=True):
    workflow: str
    node: str
    # working: an agent's turn is due. waiting: at a human gate. escalated: an agent node needs a person.
    status: Literal["working", "waiting", "escalated", "done"]
    skipped: tuple[str, ...] = ()
    failures: int = 0  # of this node's exit gate, in a row
    rounds: int = 0  # of review at this node
    findings: tuple[str, ...] = ()  # digests of those from its earlier rounds
    critic: str | None = None  # the agent whose turn it is, if not the item's own
    unsigned_tier: int | None = None  # a risk that awaits a person's sign-off; no later rating lowers it
    checked: str = ""  # a digest of the files on which the checks last passed, or were waived
    ends_at: str | None = None  # at the last gate, the node to which a merge leads
    request: ApprovalRequest | None = field(default=None, name="shown")
    approvals: dict[str, str] = {}  # gate to the digest of what was approved
    back_to: str | None = None  # the node at which an approval lapsed
    parked: tuple[str, ...] = ()  # pending input that waits for the next agent's turn, and starts none
    criteria: int = 0  # how many success criteria were stated
    log: tuple[WorkflowLogEntry, ...] = field(default=(), name="facts")

    @property
    def signing_off(self) -> bool:
        return self.status == "escalated" and self.unsigned_tier is not None and not self.failures

    @property
    def needs_person(self) -> bool:
        return self.status in ("waiting", "escalated")
