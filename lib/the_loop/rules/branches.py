"""The branch that an issue's work goes to, and what on it needs a person's leave."""

import re

_PREFIX = "the-loop/issue-"

CI_PATHS = (
    ".github/workflows",
    ".github/actions",
    ".gitea/workflows",
    ".forgejo/workflows",
    ".gitlab-ci.yml",
    ".circleci",
    ".buildkite",
    ".woodpecker",
    ".woodpecker.yml",
    ".drone.yml",
    ".travis.yml",
    "azure-pipelines.yml",
    "Jenkinsfile",
)
"""A push runs these with the repository's secrets, before anyone has reviewed them."""


def is_branch_name(name: str) -> bool:
    """By the rules of `git check-ref-format --branch`, and short enough to be a file's name."""
    forbidden = r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/]|[./]$|(?:^|/)\.|\.lock(?:/|$)|^(?:@|HEAD)$"
    return 0 < len(name) <= 255 and not re.search(forbidden, name)


def branch_of_issue(number: int) -> str:
    return f"{_PREFIX}{number}"


def issue_of_branch(branch: str) -> int | None:
    match = re.fullmatch(rf"{_PREFIX}([1-9][0-9]{{0,11}})", branch)
    return int(match[1]) if match else None
