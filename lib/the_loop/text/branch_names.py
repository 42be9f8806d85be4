"""Which names git takes for a branch."""

import re


def is_branch_name(name: str) -> bool:
    """By the rules of `git check-ref-format --branch`, and short enough to be a file's name."""
    forbidden = r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/]|[./]$|(?:^|/)\.|\.lock(?:/|$)|^(?:@|HEAD)$"
    return 0 < len(name) <= 255 and not re.search(forbidden, name)
