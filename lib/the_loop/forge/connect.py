"""From the config to its forge."""

from functools import partial

from the_loop.auth.token import find_token
from the_loop.config.settings import Config
from the_loop.forge.protocol import Forge


def connect(config: Config) -> Forge:
    """Sends nothing yet, but fails if there is no token."""
    credentials = partial(find_token, config)
    credentials()
    # Importing requests takes longer than all the rest of start-up.
    if config.forge.kind == "gitea":
        from the_loop.forge.gitea.client import Gitea

        return Gitea(config.forge.api_url, credentials, config.root)
    from the_loop.forge.github.client import GitHub

    return GitHub(config.forge.api_url, credentials, config.root)
