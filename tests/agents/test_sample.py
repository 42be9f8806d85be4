"""Whose request the gateway takes the login from."""

import os
import sys

import pytest
from the_loop.agents.claude import ClaudeAgent
from the_loop.agents.gateway.sample import take_sample
from the_loop.config.settings import AgentSpec

PROGRAM = """
import contextlib, encodings.idna, os, urllib.request as web
for user, key in ((65534, "theirs"), (0, "ours")):
    os.seteuid(user)
    request = web.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", b"{}", {"x-api-key": key})
    with contextlib.suppress(OSError):
        web.urlopen(request)
"""


@pytest.mark.skipif(sys.platform != "linux" or os.getuid() != 0, reason="needs a second user, on Linux")
def test_another_user_who_sees_the_address_cannot_put_their_login_in(tmp_path):
    agent = ClaudeAgent(AgentSpec("claude", (sys.executable, "-c", PROGRAM)))
    assert take_sample(agent, agent.login({"HOME": str(tmp_path)})).headers["x-api-key"] == "ours"
