"""A running item with one comment waiting, for table tests of a turn's decisions."""

from datetime import UTC, datetime

from the_loop.model.forge_objects import Item, Message
from the_loop.model.record import Control, Record, Run
from the_loop.model.refs import Ref
from the_loop.model.session import Turn
from the_loop.model.thread import AuthorRole, StoredComment, Thread
from the_loop.rules.item_update import ItemUpdate
from the_loop.rules.policy import Policy
from the_loop.text.keywords import Command

NOW = datetime(2026, 1, 1, tzinfo=UTC)
TURN = Turn("turn", 1, "run", ("c1",))


def running_item(**sections):
    control = Control(Command.DO, "comment", "alice", NOW)
    record = Record(Ref("github:octo/repo#1"), control=control, run=Run("run"), **sections)
    thread = Thread(Item(1, "url", "Title", "alice", NOW, labels=("go",)))
    update = ItemUpdate(record, thread, Policy(frozenset({"alice"}), "go", "1"), NOW)
    add_comment(update, "c1")
    return update


def add_comment(update, id, role=AuthorRole.MAINTAINER):
    update.comments[id] = StoredComment(Message(id, 1, 1, "url", "alice", NOW, NOW, "Text"), role)
    update.queue(id)
