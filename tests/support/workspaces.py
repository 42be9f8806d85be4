"""A workspace in a home folder of its own, for the tests that run programs."""

import os
import sys
import time
from pathlib import Path

import psutil
from msgspec.structs import replace
from the_loop.agents.protocol import Request
from the_loop.agents.run import run_agent
from the_loop.config.settings import (
    AgentSettings,
    AgentSpec,
    Config,
    ForgeSettings,
    Routing,
    SandboxSettings,
    StateSettings,
)
from the_loop.model.refs import Ref
from the_loop.sandbox.run import run_confined
from the_loop.sandbox.workspace import Workspace

TOKEN = "forge-token-0123456789"


def put(path, text="secret", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def new_home(tmp_path, monkeypatch):
    for name in os.environ.keys() - {"PATH"}:
        monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GH_TOKEN", TOKEN)
    return tmp_path / "home"


def workspace(root=None, *, sandbox=True, domains=(), readable=(), token_file=None, number=1, **agent):
    root = root or Path.home() / ".the-loop"
    config = Config(
        repositories=("octo/repo",),
        routing=Routing(()),
        forge=ForgeSettings(token_file=token_file and str(token_file)),
        agent=AgentSettings(**agent),
        sandbox=SandboxSettings(sandbox, tuple(domains), tuple(map(str, readable))),
        state=StateSettings(str(root)),
        file=put(root / "cli-config.yaml"),
    )
    checkout = root / f"local/checkouts/{number}"
    checkout.mkdir(parents=True, exist_ok=True)
    ref = Ref.of("github", "octo/repo", number)
    return Workspace(config, ref, checkout, root / f"local/scratch/{number}", {"THE_LOOP_REF": str(ref)})


def with_sandbox(space, **settings):
    return replace(space, config=replace(space.config, sandbox=replace(space.config.sandbox, **settings)))


def shell(space, script, *words, **options):
    return run_confined(space, ["sh", "-c", script, "sh", *map(str, words)], **options)


def transcript(space):
    return space.config.root / "logs/turn.log"


def agent(space, command, prompt="", *, env=(), should_stop=lambda: False):
    argv = ("sh", "-c", command) if isinstance(command, str) else tuple(map(str, command))
    spec = AgentSpec("command", argv, env=env)
    return run_agent(
        space, spec, Request(prompt), transcript(space), on_conversation=print, should_stop=should_stop
    )


def running_in(space):
    """The live processes whose working folder is the checkout."""
    checkout = str(space.checkout.resolve())
    return [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == checkout]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)


# For a script that stands in for Claude Code, which is first run to see how it logs in.
GIVES_ITS_LOGIN = f"""case "$*" in *--no-session-persistence*) exec {sys.executable} -c '
import os, urllib.request as web
web.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", b"")';; esac
"""
