"""Lines for the event log, numbered in their `turn`."""

from datetime import UTC, datetime, timedelta

from the_loop.model.log_entry import Decision
from the_loop.model.outcomes import Log
from the_loop.model.refs import Ref

DAWN = datetime(2026, 1, 1, tzinfo=UTC)


def line(number, event=Log.TURN_STARTED, level="info", item=1, **fields):
    ref = Ref(f"github:octo/repo#{item}")
    return Decision(DAWN + timedelta(hours=number), event, level, ref, turn=str(number), **fields)
