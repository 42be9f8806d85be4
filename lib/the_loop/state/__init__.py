"""Everything under the state root: its declaration, records, locks, outbox and event log."""
