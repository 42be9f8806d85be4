"""The secrets that this process knows, and so can keep out of posts and pushes."""

import os
import re

from the_loop.config.model import Config
from the_loop.forge.token import find_token

_SECRET_NAME = re.compile(r"(TOKEN|SECRET|PASSWORD|API_KEY|ACCESS_KEY)$")
# Anything shorter would also match ordinary words.
_SHORTEST = 16


def known_secrets(config: Config) -> list[str]:
    others = [value for name, value in os.environ.items() if _SECRET_NAME.search(name)]
    return [find_token(config), *(value for value in others if len(value) >= _SHORTEST)]
