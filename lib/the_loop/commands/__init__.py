"""One module a command: arguments in, JSON out, no rules."""
