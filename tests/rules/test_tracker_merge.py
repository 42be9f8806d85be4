"""A merge ends an item by itself only where the code host cannot close the ticket."""

from datetime import UTC, datetime

import pytest
from the_loop.model.forge_objects import Item, Pull
from the_loop.model.record import Control, Described, PullLink, Record
from the_loop.model.refs import Ref
from the_loop.model.thread import Thread
from the_loop.rules.item_update import ItemUpdate
from the_loop.rules.lifecycle import note_pull
from the_loop.rules.policy import Policy
from the_loop.text.keywords import Command

AT = datetime(2027, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("ref", "known_as", "closes", "merged", "ends"),
    [
        ("board:PROJ-2", "open", True, True, True),
        ("board:PROJ-2", "open", False, True, False),
        ("board:PROJ-2", "open", True, False, False),
        ("board:PROJ-2", "merged", True, True, False),  # seen again after a new start
        ("github:octo/repo#1", "open", True, True, False),
    ],
)
def test_which_closed_pull_request_ends_its_item(ref, known_as, closes, merged, ends):
    link = PullLink(2, "", known_as, described=Described(closes=closes))
    record = Record(Ref(ref), control=Control(Command.DO, "comment", "alice", AT), pull_requests=(link,))
    update = ItemUpdate(record, Thread(), Policy(frozenset(), "go", "1"), AT)
    head = Pull("branch", "sha", "main", merged=merged)
    note_pull(update, Item(2, "", "", "", AT, is_pull=True, is_closed=True, pull=head))
    assert (update.record.ended is not None) is ends
