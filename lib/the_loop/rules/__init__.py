"""The decisions: what an event or a command does to an item. Pure."""
