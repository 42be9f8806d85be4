"""The operator's config: its keys, defaults and loading."""
