"""One module per command: arguments in, JSON out, no rules."""
