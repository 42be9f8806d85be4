"""A stand-in for GitHub on loopback, for the tests, the demo and the benchmarks.

    with GitHub(folder) as hub:
        repo = hub.add_repo("octo/repo", files={"README.md": "Hello"})
        repo.open_issue("A title").comment("A comment")

People act through the model (`repos`, `issues`, `pulls`, `checks`), which trusts its caller. Programs act
over HTTP (`rest`, `graphql`, `git`), where GitHub's refusals apply. `hub` holds the switches.
"""

from .hub import GitHub

__all__ = ["GitHub"]
