"""The one declaration of every path that the toolkit writes. Code gets its paths from here."""

from the_loop.rules.limits import RateLimit
from the_loop.state.place import JsonPlace

RATE_LIMIT = JsonPlace(
    pattern="local/rate-limit.json",
    shape=RateLimit,
    durable=False,
    holds="The forge's rate limit, and any wait that it has asked for.",
    why="It belongs to this machine's token.",
    if_lost="One request is sent too early.",
)
