"""`make bench`: whole processes, timed beside the peer on the same stand-in. `ONLY=word` picks cases by name."""
