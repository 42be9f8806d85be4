"""The repository's own configuration for agents, as its default branch has it."""
