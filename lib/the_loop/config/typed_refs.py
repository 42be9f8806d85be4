"""Refs as people type them."""

import re

from the_loop.base.errors import InputError
from the_loop.config.settings import Config
from the_loop.model.refs import REPOSITORY_PATTERN, Ref

_PAGE = rf"https?://\S+?/({REPOSITORY_PATTERN})/(?:issues|pulls?)/([0-9]+)(?:[/?#]\S*)?"


def parse_ref(config: Config | None, text: str) -> Ref:
    """`octo/repo#15`, its page's address or `PROJ-12` will do, or `15` if there is only one repository."""
    short = text.strip()
    kind: str = config.forge.kind if config else "github"
    example = f"{kind}:octo/repo#15"
    if short.lstrip("#").isdigit() and config and len(config.repositories) == 1:
        short = f"{config.repositories[0]}#{short.lstrip('#')}"
    elif short.startswith("http") and (page := re.fullmatch(_PAGE, short)):
        short = f"{page[1]}#{page[2]}"
    elif config and (project := config.projects.get(short.rpartition("-")[0].upper())):
        kind = project.system
    try:
        return Ref(short if ":" in short else f"{kind}:{short}")
    except ValueError:
        raise InputError(f"{text[:80]!r} is not a ref; write it like {example}") from None


def refs_named(config: Config, text: str) -> list[Ref]:
    """The items of the configured repositories that a search may mean. A bare number names one in each."""
    number = text.strip().lstrip("#")
    texts = [f"{repo}#{number}" for repo in config.repositories] if number.isdigit() else [text]
    try:
        return [ref for each in texts if config.owns(ref := parse_ref(config, each))]
    except InputError:
        return []
