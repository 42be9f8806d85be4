"""Where the-loopy-one once kept its state, under the same root."""

OLD_CONTROL = "sessions/control"
OLD_POLLS = ("sessions/poll-state.json", "poll-state.json")
