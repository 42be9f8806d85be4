"""The secrets that this process knows, and so can keep out of posts, transcripts and pushes."""

import os
from collections.abc import Iterator
from contextlib import suppress

from the_loop.agents.registry import adapter
from the_loop.base.errors import LoopError
from the_loop.config.settings import Config
from the_loop.sandbox.policy.environment import Token
from the_loop.text.redact import Redactor, is_named_like_a_secret, is_setting


def login_variables(config: Config) -> dict[str, str]:
    """Those of all the configured agents, from our environment and their own settings."""
    return {name: value for login in _logins(config) for name, value in login.items()}


def _logins(config: Config) -> Iterator[dict[str, str]]:
    for spec in (config.agent, *config.agent.others.values()):
        with suppress(LoopError):  # an agent whose settings are broken is never given a login
            if login := adapter(spec).login(os.environ):
                yield login.variables


def redactor(config: Config) -> Redactor:
    values = [*Token(config).values]
    values += [value for name, value in os.environ.items() if is_named_like_a_secret(name, value)]
    for spec in (config.agent, *config.agent.others.values()):
        values += [os.environ.get(name, "") for name in (*spec.env, *config.sandbox.setup_env)]
    for login in _logins(config):
        values += [value for name, value in login.items() if not is_setting(name, value)]
    return Redactor(values)
