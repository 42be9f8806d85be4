"""`make bench`: whole processes, timed beside the peer on one stand-in. `ONLY=name` picks cases."""
