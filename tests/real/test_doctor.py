"""`doctor` with the real agent programs. It brings its own model, so this needs no account."""

import os

import pytest

from tests.e2e.test_doctor import faults, install
from tests.real.model import Model, Say

pytestmark = pytest.mark.parametrize("kind", ["claude", "codex"])


@pytest.fixture
def account(loop, issue, kind):
    """The operator's own model, which `doctor` must never ask."""
    with Model([Say("Paid for.")]) as model:
        loop.env |= {"PATH": os.environ["PATH"], **model.login(kind, loop.home)}
        loop.configure(agent=model.agent(kind), sandbox={"enabled": True})
        yield model
        assert model.requests == []


def wrap(loop, *prefix):
    loop.configure(agent={"command": [*prefix, *loop.settings["agent"]["command"]]})


def test_the_agent_makes_a_commit_in_its_sandbox_and_nothing_is_left(loop, account, kind):
    loop.env["HTTP_PROXY"] = account.url
    loop.env["no_proxy"] = loop.settings["forge"]["apiUrl"].removeprefix("http://")
    (report,) = loop.json("doctor", "--no-cron", schema="checkup", code=None)
    found = {each["check"]: each for each in report["findings"]}
    assert found[f"agent {kind} turn"]["result"] == "ok", found[f"agent {kind} turn"]
    assert os.listdir(loop.root / "local/scratch") == []


def test_a_version_that_lacks_one_of_our_options_is_found_out(loop, account, kind):
    (loop.home / "bin").mkdir()
    install(loop, "older", 'exec "$@" --an-option-of-a-later-version')
    wrap(loop, str(loop.home / "bin/older"))
    assert "Upgrade" in faults(loop, "--no-cron")[f"agent {kind} turn"]
