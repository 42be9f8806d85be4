"""Everything under the state root: its paths, records, locks, outbox and event log."""
