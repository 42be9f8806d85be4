"""Small commands that carry a comment on an issue to a coding agent, and its work to a pull request."""

__version__ = "0.1.0"
