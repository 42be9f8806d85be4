"""The overview in Prometheus's text format. No label grows with the number of items."""

from the_loop.admin.status import Overview


def metrics(status: Overview) -> str:
    rows, limit, last = status.items, status.rate_limit, status.last_cycle_at
    waiting = {
        f'{{next="{who}"}}': sum(row.next == who for row in rows) for who in ("person", "agent", "nobody")
    }
    tokens = {
        '{kind="input"}': sum(row.usage.input_tokens for row in rows),
        '{kind="output"}': sum(row.usage.output_tokens for row in rows),
    }
    # Sums over the records are gauges too: they fall when a record is deleted.
    gauges = (
        ("healthy", "1 if `status` finds no problem.", int(status.healthy)),
        ("last_cycle_timestamp_seconds", "When the last cycle ended.", last and last.timestamp()),
        ("last_cycle_errors", "Errors in the last cycle.", len(status.errors)),
        ("rate_limit_remaining", "Requests that the forge still allows.", limit and limit.remaining),
        ("items", "Items, by who must act next.", waiting),
        ("pending_inputs", "Inputs that no turn has answered yet.", sum(row.pending for row in rows)),
        ("running_turns", "Turns that are running.", sum(row.turn_running for row in rows)),
        ("unsent_writes", "Writes that are parked or stuck.", len(status.unsent)),
        ("turns", "Turns, over all records.", sum(row.turns for row in rows)),
        ("tokens", "Tokens, over all records.", tokens),
        ("spent_usd", "Cost, over all records.", round(sum(row.usage.usd for row in rows), 6)),
    )
    lines = []
    for name, meaning, value in gauges:
        lines += [f"# HELP the_loop_{name} {meaning}", f"# TYPE the_loop_{name} gauge"]
        samples = value if isinstance(value, dict) else {"": value}
        lines += [f"the_loop_{name}{labels} {each}" for labels, each in samples.items() if each is not None]
    return "\n".join(lines) + "\n"
