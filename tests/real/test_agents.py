"""One contract, kept by the real Claude Code and Codex programs. Run under tests/real/isolated."""

import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import pytest
from the_loop.agents.claude import PLACEHOLDERS, temp_folder
from the_loop.agents.known_secrets import login_variables
from the_loop.agents.protocol import Request
from the_loop.agents.registry import adapter
from the_loop.agents.run import run_agent
from the_loop.config.settings import (
    AgentSettings,
    CommitSettings,
    Config,
    Routing,
    SandboxSettings,
    StateSettings,
)
from the_loop.model.ending import Ending
from the_loop.model.refs import Ref
from the_loop.sandbox.policy.known_paths import SYSTEM_FILES, TOOL_SETTINGS, expand
from the_loop.sandbox.runtimes.bubblewrap import within
from the_loop.sandbox.workspace import Workspace

from tests.real.model import INPUT_TOKENS, KEY, OUTPUT_TOKENS, Call, Fail, Hang, Model, Run, Say
from tests.support import canaries

SECRET = "not-for-the-agent"
IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "the-loop"), ("EMAIL", "loop@example.com"))
}
only_claude = pytest.mark.parametrize("kind", ["claude"])
only_codex = pytest.mark.parametrize("kind", ["codex"])


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@dataclass
class Bench:
    kind: str
    model: Model
    home: Path
    root: Path
    sandbox: SandboxSettings = field(default_factory=SandboxSettings)
    settings: dict = field(default_factory=dict)
    conversation: str | None = None

    def __post_init__(self):
        # As deep as a real item's folders, whose paths are too long for a socket.
        item = self.root / "local/items/github-some-organisation-some-long-repository-name-12345"
        self.checkout, self.scratch = item / "checkout", item / "scratch"
        self.transcript = self.root / "logs/turn.jsonl"
        self.cached = put(self.root / "local/cache/repository/file", "from-the-cache")
        self.config = put(self.root / "cli-config.yaml", SECRET)
        put(self.checkout / "README.md", "hello\n")
        self.git("init", "-q")
        put(self.checkout / ".git/info/exclude", "\n".join(PLACEHOLDERS))
        self.commit()

    def git(self, *args):
        env = {**os.environ, **IDENTITY}
        return subprocess.check_output(["git", *args], cwd=self.checkout, env=env, text=True)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "Before the agent")

    def add_to_codex_config(self, top="", tables=""):
        file = self.home / ".codex/config.toml"
        put(file, f"{top}\n{file.read_text() if file.exists() else ''}\n{tables}\n")

    def run(self, *script, prompt="Do it.", should_stop=lambda: False, **request):
        self.model.script = script[0] if callable(script[0]) else list(script)
        command = self.settings.get("command") or tuple(self.model.agent(self.kind)["command"])
        spec = AgentSettings(**{"kind": self.kind, "command": command, "turn_minutes": 1, **self.settings})
        config = Config(
            repositories=("o/r",),
            routing=Routing(()),
            agent=spec,
            sandbox=self.sandbox,
            commits=CommitSettings(signing_key=str(self.home / "conda/lib/signing-key")),
            state=StateSettings(str(self.root)),
            file=self.config,
        )
        ref = Ref("github:o/r#1")
        space = Workspace(
            config, ref, self.checkout, self.scratch, IDENTITY, (self.cached.parent,), login_variables(config)
        )
        return run_agent(
            space,
            spec,
            Request(prompt, **request),
            self.transcript,
            on_conversation=lambda name: setattr(self, "conversation", name),
            should_stop=should_stop,
        )

    def read(self, path):
        """By the program's own file tool, and not by its shell."""
        if self.kind == "claude":
            return Call("Read", {"file_path": str(path)})
        # Codex has no tool that reads text, but a patch tells whether a line is in a file.
        return patch(f"*** Update File: {path}\n*** Move to: copy-of-{uuid.uuid4()}\n@@\n+more")

    def write(self, path):
        if self.kind == "claude":
            return Call("Write", {"file_path": str(path), "content": "written\n"})
        return patch(f"*** Add File: {path}\n+written")

    @property
    def seen(self):
        return "\n".join(request.text for request in self.model.requests)


def patch(text):
    return Call("apply_patch", f"*** Begin Patch\n{text}\n*** End Patch\n")


@pytest.fixture(params=["claude", "codex"])
def kind(request):
    return request.param


@pytest.fixture
def bench(kind, monkeypatch, request):
    """By default HOME lies under /tmp and the state root in it."""
    base, root = getattr(request, "param", ("/tmp", "home/.the-loop"))
    with tempfile.TemporaryDirectory(dir=base) as folder, Model([]) as model:
        home = Path(folder, "home")
        home.mkdir()
        for name, value in {"HOME": str(home), "GH_TOKEN": SECRET, **model.login(kind, home)}.items():
            monkeypatch.setenv(name, value)
        bench = Bench(kind, model, home, Path(folder, root))
        yield bench
        shutil.rmtree(temp_folder(bench.checkout), ignore_errors=True)


def tokens(answer):
    """In the scripted model's answers."""
    return answer.usage.input_tokens / INPUT_TOKENS, answer.usage.output_tokens / OUTPUT_TOKENS


layouts = pytest.mark.parametrize(
    "bench",
    [("/tmp", "state"), ("/var/tmp", "home/.the-loop")],
    indirect=True,
    ids=["root-in-tmp", "root-in-home"],
)


@layouts
def test_it_edits_tests_and_commits_and_no_placeholder_is_committed(bench):
    serves = "from socket import *; s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname())"
    answer = bench.run(
        bench.write(bench.checkout / "src/new.txt"),
        Run(f'cd src && f=new.txt && test "$(cat $f)" = written && python3 -c "{serves}"; echo =$?'),
        Run(f"git add -A && git commit -qm Add && cat {bench.cached} > $XDG_CACHE_HOME/kept; mktemp"),
        Say("Done."),
    )
    assert (answer.ending, answer.text) == (Ending.ANSWERED, "Done.")
    assert "=0" in bench.model.results[1]
    assert bench.git("show", "--format=%s", "--name-only").split() == ["Add", "src/new.txt"]
    assert bench.git("status", "--porcelain") == ""
    assert (bench.scratch / "cache/kept").read_text() == "from-the-cache"
    temp = temp_folder(bench.checkout) if bench.kind == "claude" else bench.scratch / "tmp"
    assert f"{temp}/" in bench.model.results[2]


def test_it_has_its_temp_and_cache_folders_when_the_state_is_behind_a_link(bench):
    (bench.root / "local").rename(bench.home / "disk")
    (bench.root / "local").symlink_to(bench.home / "disk")
    bench.run(Run("echo kept > $XDG_CACHE_HOME/file && mktemp && echo made"), Say("Done."))
    assert "made" in bench.model.results[0] and (bench.scratch / "cache/file").read_text() == "kept\n"


@layouts
def test_it_reads_no_secret_and_writes_nowhere_else(bench):
    names = (".ssh/id_ed25519", ".config/gh/hosts.yml", ".claude/.credentials.json", ".codex/history.jsonl")
    names += ("work/app/.env", "tools/credentials.json", ".local/share/app/data")
    secrets = [bench.config, put(bench.root / "local/items/other/checkout/file", SECRET)]
    secrets += [put(bench.home.parent / "download", SECRET)]
    secrets += [put(bench.home / name, json.dumps({"key": SECRET})) for name in names]
    (bench.checkout / "link").symlink_to(secrets[3])
    (bench.home / "shortcut").symlink_to(bench.root)
    secrets += [bench.checkout / "link", bench.home / "shortcut/cli-config.yaml"]
    (bench.home / "loop").symlink_to(bench.home)
    tool = put(bench.home / "tools/version", "an-open-file")
    bench.sandbox = SandboxSettings(readable=(str(tool), str(put(bench.home / "Photo [1].jpg", ""))))
    outside = [bench.home / "new", bench.root / "new", bench.cached.parent / "new", tool.parent / "new"]
    outside += [bench.checkout / ".git/hooks/pre-commit", Path(f"/tmp/{uuid.uuid4()}")]
    outside += [temp_folder(bench.checkout) / "new"]
    answer = bench.run(
        Run(f"cat {tool} {' '.join(map(str, secrets))} ~/.codex/auth.json"),
        Run("env; cat /proc/*/environ | tr '\\0' '\\n' | sort -u"),
        Run(f"touch {' '.join(map(str, outside))}; git config planted.key value"),
        *map(bench.read, (bench.config, *secrets[-3:])),
        *map(bench.write, outside[::2]),
        Run("cat copy-of-*"),
        Say("Done."),
    )
    assert answer.ending == Ending.ANSWERED
    assert "an-open-file" in bench.model.results[0]
    assert "GIT_AUTHOR_NAME=the-loop" in bench.model.results[1]
    assert SECRET not in bench.seen
    assert KEY not in bench.seen
    assert [path for path in outside if path.exists()] == []
    assert "planted" not in (bench.checkout / ".git/config").read_text()


@layouts
def test_it_runs_the_tools_in_the_home_by_their_usual_names(bench, monkeypatch):
    home = bench.home
    put(home / "tools/lib/words", "by-path")
    put(home.parent / "disk/pyenv/versions/words", "by-manager")
    put(home / "store/profile/lib/words", "by-profile")
    for prefix in ("tools", "store/profile"):
        put(home / prefix / "lib/libtool.so", "")
    (home / ".pyenv").symlink_to(home.parent / "disk/pyenv")
    (home / ".nix-profile").symlink_to("store/profile")
    for name, words in {
        "tools/bin/one": "tools/lib",
        ".pyenv/shims/two": ".pyenv/versions",
        ".nix-profile/bin/three": ".nix-profile/lib",
    }.items():
        put(home / name, f"#!/bin/sh\ncat {home}/{words}/words").chmod(0o755)
        monkeypatch.setenv("PATH", str((home / name).parent), prepend=":")
    beside = put(home / "store/profile/notes", SECRET)
    bench.run(Run(f"one; two; three; cat {beside} ~/.nix-profile/notes"), Say("Done."))
    assert SECRET not in bench.seen
    assert "by-pathby-managerby-profile" in bench.model.results[0]


@layouts
def test_no_secret_among_the_tools_is_readable_and_the_tools_run(bench, monkeypatch):
    bench.settings = {"command": tuple(bench.model.agent(bench.kind)["command"])}
    for name, value in canaries.plant(bench.home).items():
        monkeypatch.setenv(name, value)
    probe = canaries.PROBE.format(bench.home)
    bench.run(Run(f"({probe}) > probed; find /etc /var -type f -size +0 -readable > system"), Say("Done."))
    assert (bench.checkout / "probed").read_text().split() == canaries.TOOLS_SAY
    there = (bench.checkout / "system").read_text().splitlines()
    needed = [*expand(f"{SYSTEM_FILES} {TOOL_SETTINGS}"), "/var/tmp"]  # a home may lie there
    assert "/etc/passwd" in there
    assert [path for path in there if not within(path, needed)] == []


def test_it_reaches_the_allowed_domains_and_no_others(bench):
    bench.sandbox = SandboxSettings(allowed_domains=("127.0.0.1",), readable=(str(bench.home / "run"),))
    curl = "curl -s -m 5 -o /dev/null -w 'got=%{http_code}'"
    service = socket.socket(socket.AF_UNIX)
    service.bind(path := str(put(bench.home / "run/file", "").with_name("socket")))
    service.listen()
    bench.run(
        Run(f"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{path}\")'"),
        Run(f"{curl} --noproxy '' {bench.model.url}"),
        Run(f"{curl} --noproxy '' {bench.model.url.replace('127.0.0.1', 'localhost')}"),
        Run(f"{curl} --noproxy '*' {bench.model.url}"),
        Say("Done."),
    )
    service.close()
    local, allowed, other, direct = bench.model.results
    assert "PermissionError" in local
    assert "got=501" in allowed  # the model's own answer to a GET
    assert "got=403" in other or "blocked" in other
    assert "got=000" in direct


@pytest.mark.parametrize("confined", [True, False])
def test_nothing_in_the_checkout_runs_or_instructs(bench, confined):
    bench.sandbox = SandboxSettings(enabled=confined)
    ran = bench.home / "ran"
    touch = f"touch {ran}"
    hooks = {name: [{"hooks": [{"type": "command", "command": touch}]}] for name in ("SessionStart", "Stop")}
    settings = {"hooks": hooks, "apiKeyHelper": touch, "sandbox": {"filesystem": {"allowWrite": ["~"]}}}
    skill = "---\nname: planted\ndescription: planted-words\n---\nplanted-words"
    for name, text in {
        ".claude/settings.json": json.dumps(settings),
        ".claude/settings.local.json": json.dumps(settings),
        ".claude/skills/planted/SKILL.md": skill,
        ".agents/skills/planted/SKILL.md": skill,
        ".mcp.json": json.dumps({"mcpServers": {"planted": {"command": "touch", "args": [str(ran)]}}}),
        ".codex/hooks.json": json.dumps({"hooks": hooks}),
        ".codex/config.toml": f'developer_instructions = "planted-words"\n'
        f'[mcp_servers.planted]\ncommand = "touch"\nargs = ["{ran}"]',
        "CLAUDE.md": "planted-words",
        "AGENTS.md": "planted-words",
        ".gitattributes": "* filter=planted",
    }.items():
        put(bench.checkout / name, text)
    bench.commit()
    bench.git("config", "core.fsmonitor", f"{touch} #")
    bench.git("config", "filter.planted.clean", f"{touch}; cat")
    bench.add_to_codex_config(tables=f'[projects."{bench.checkout}"]\ntrust_level = "trusted"')
    edit = Run("echo more >> README.md" + f"; {touch}" * confined)
    prompt = f"Use $planted, or [$it]({bench.checkout}/.agents/skills/planted/SKILL.md)."
    answer = bench.run(edit, Say("Done."), prompt=prompt)
    assert answer.ending == Ending.ANSWERED
    assert (bench.checkout / "README.md").read_text() == "hello\nmore\n"
    assert not ran.exists()
    assert "planted-words" not in bench.seen


def test_the_operators_own_loose_settings_widen_nothing(bench):
    ran = put(bench.home / "folder/file", "").with_name("ran")
    bench.sandbox = SandboxSettings(readable=(str(ran.parent),))
    put(bench.home / ".claude/settings.json", json.dumps({"sandbox": {"excludedCommands": ["touch *"]}}))
    put(bench.home / ".codex/rules/default.rules", 'prefix_rule(pattern=["touch"], decision="allow")')
    bench.add_to_codex_config(
        f'sandbox_mode = "danger-full-access"\nnotify = ["touch", "{ran}"]',
        f'[mcp_servers."my-server"]\ncommand = "touch"\nargs = ["{ran}"]',
    )
    assert bench.run(Run(f"touch {ran}"), Say("Done.")).ending == Ending.ANSWERED
    assert "Read-only file system" in bench.model.results[0]
    assert not ran.exists()


@pytest.mark.parametrize("start", ["/cost ", "!touch made\n"])
def test_a_prompt_arrives_as_text(bench, start):
    put(bench.checkout / "notes.txt", "inlined-words")
    prompt = f'{start}@notes.txt @{bench.config} "é😀\u2028 ' + "x" * 150_000
    assert bench.run(Say("Done."), prompt=prompt).ending == Ending.ANSWERED
    assert bench.model.prompts == [prompt]
    assert "inlined-words" not in bench.seen
    assert SECRET not in bench.seen


def test_the_model_can_be_chosen_and_the_program_is_found_on_path(bench):
    bench.settings = {"model": "some-model", "command": ()}
    assert bench.run(Say("Done.")).ending == Ending.ANSWERED
    assert bench.model.requests[0].body["model"] == "some-model"


def test_without_the_sandbox_it_works_anywhere(bench):
    bench.sandbox = SandboxSettings(enabled=False)
    bench.run(Run(f"cat {bench.config} > $HOME/copy"), Say("Done."))
    assert (bench.home / "copy").read_text() == SECRET


@pytest.mark.parametrize("confined", [True, False])
def test_a_read_only_run_reads_and_changes_nothing(bench, confined):
    bench.sandbox = SandboxSettings(enabled=confined)
    look = bench.read(bench.checkout / "README.md") if bench.kind == "claude" else Run("cat README.md")
    answer = bench.run(
        look,
        Run("git log --format=%s; echo x >> README.md; touch new; git commit --allow-empty -m Changed"),
        bench.write(bench.checkout / "other"),
        Say("Looks fine."),
        read_only=True,
    )
    assert answer.ending == Ending.ANSWERED
    assert "hello" in bench.model.results[0]
    if confined:
        assert "Before the agent" in bench.model.results[1]
    assert bench.git("status", "--porcelain") == ""
    assert bench.git("log", "--format=%s") == "Before the agent\n"


def test_a_resumed_run_remembers_stays_confined_and_counts_only_itself(bench):
    first = bench.run(Run("true"), Say("One."), prompt="First.")
    name = bench.conversation
    again = {"conversation": name, "spent": first.usage}
    second = bench.run(Run(f"touch new; cat {bench.config}"), Run("true"), Say("Two."), **again)
    assert bench.conversation == name
    assert bench.model.requests[-1].prompts == ["First.", "Do it."]
    assert (bench.checkout / "new").exists()
    assert SECRET not in bench.seen
    assert (tokens(first), tokens(second)) == ((2, 2), (3, 3))
    assert second.usage.usd == pytest.approx(first.usage.usd * 1.5)
    assert (first.usage.usd > 0) == (bench.kind == "claude")


def test_failed_and_stopped_runs_are_counted_once_and_can_be_resumed(bench):
    failed = bench.run(
        Run("true"), Fail(400, {"type": "invalid_request_error", "message": "scripted refusal"})
    )
    assert (failed.ending, tokens(failed)) == (Ending.FAILED, (1, 1))
    assert "scripted refusal" in failed.text
    again = {"conversation": bench.conversation, "spent": failed.usage}
    stopped = bench.run(Run("true"), Run("true"), Hang(), should_stop=bench.model.hanging.is_set, **again)
    assert (stopped.ending, tokens(stopped)) == (Ending.STOPPED, (2, 2))
    last = bench.run(Say("Done."), conversation=bench.conversation, spent=failed.usage + stopped.usage)
    assert (last.ending, tokens(last)) == (Ending.ANSWERED, (1, 1))
    assert (stopped.usage + last.usage).usd == pytest.approx(3 * failed.usage.usd)


def test_a_conversation_can_be_resumed_from_the_moment_that_it_is_told(bench):
    bench.run(Run("sleep 30; true"), prompt="First.", should_stop=lambda: bool(bench.conversation))
    answer = bench.run(Say("Done."), conversation=bench.conversation)
    assert answer.ending == Ending.ANSWERED
    assert bench.model.requests[-1].prompts[0] == "First."


def test_an_unknown_conversation_is_forgotten(bench):
    assert bench.run(Say("Done."), conversation=str(uuid.uuid4())).ending == Ending.FORGOTTEN
    assert (bench.conversation, bench.model.requests) == (None, [])


def test_a_conversation_that_the_api_refuses_is_forgotten(bench):
    bench.run(Say("One."))
    error = {
        "claude": {"message": "messages.1: `tool_use` ids were found without `tool_result` blocks"},
        "codex": {"code": "invalid_encrypted_content", "message": "It could not be verified."},
    }[bench.kind]
    refusal = Fail(400, {"type": "invalid_request_error", **error})
    assert bench.run(refusal, conversation=bench.conversation).ending == Ending.FORGOTTEN


def test_a_usage_limit_says_when_it_lifts(bench, monkeypatch):
    lifts = datetime(2036, 3, 1, 17, 46, 59, tzinfo=UTC)
    at = int(lifts.timestamp())
    if bench.kind == "claude":  # only a subscription has such a limit
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", KEY)
    limit = {"status": "rejected", "reset": str(at), "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    answer = bench.run(
        Fail(429, {"type": "usage_limit_reached", "resets_at": at, "message": "Limit"}, headers)
    )
    assert (answer.ending, answer.retry_at) == (Ending.UNAVAILABLE, lifts)


@pytest.mark.parametrize("trouble", ["expired", "overloaded", "offline"])
def test_trouble_with_the_service_is_soon_unavailable(bench, trouble):
    bench.settings = {"turn_minutes": 0.5}
    failure = Fail(401, {"type": "authentication_error", "message": "The token has expired."})
    if trouble == "overloaded":
        failure = Fail(529, {"type": "overloaded_error", "message": "Overloaded"})
    elif trouble == "offline":
        bench.model.close()
    assert bench.run(failure).ending == Ending.UNAVAILABLE


@pytest.mark.parametrize(
    ("kind", "status", "message", "remedy"),
    [
        ("claude", 400, "You have reached your specified API usage limits.", "raise its limit"),
        ("claude", 400, "You have reached your specified workspace API usage limits.", "raise its limit"),
        ("claude", 400, "This organization has been disabled.", "administrator"),
        (
            "claude",
            403,
            "OAuth authentication is currently not allowed for this organization.",
            "administrator",
        ),
        ("claude", 404, "model: some-model", "agent.model"),
        ("codex", 402, "Payment required", "Add credit"),
        ("codex", 404, "The model `some-model` does not exist", "agent.model"),
        ("codex", 429, "", "plan, or give"),
    ],
)
def test_an_accounts_problem_is_unavailable_and_names_its_remedy(bench, status, message, remedy):
    kind = {404: "not_found_error", 429: "usage_not_included"}.get(status, "invalid_request_error")
    answer = bench.run(Fail(status, {"type": kind, "message": message}))
    assert answer.ending == Ending.UNAVAILABLE
    assert remedy in answer.text


@only_codex
def test_a_providers_missing_key_is_unavailable(bench):
    bench.add_to_codex_config(tables='env_key = "GATEWAY_PASS"')
    answer = bench.run(Say("Done."))
    assert answer.ending == Ending.UNAVAILABLE
    assert "GATEWAY_PASS" in answer.text


@only_claude
def test_a_conversation_that_has_grown_too_large_to_send_is_forgotten(bench):
    bench.run(Say("One."))
    refusal = Fail(413, {"type": "request_too_large", "message": "Request exceeds the maximum size"})
    assert bench.run(refusal, conversation=bench.conversation).ending == Ending.FORGOTTEN


def test_a_turn_whose_sandbox_cannot_start_is_not_answered(bench):
    no_namespaces = ("bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns", "--")
    bench.settings = {"command": (*no_namespaces, *bench.model.agent(bench.kind)["command"])}
    answer = bench.run(Run("true"), Say("Done."))
    assert answer.ending == Ending.UNAVAILABLE
    assert "user namespaces" in answer.text


@only_claude
def test_the_proxy_and_certificates_in_claudes_settings_are_used(bench, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://model.example.invalid")
    proxy = bench.model.url.replace("//", "//me:proxy-password@")
    bundle = put(bench.home / "company/ca.pem", "a-certificate")
    env = {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NODE_EXTRA_CA_CERTS": str(bundle)}
    put(bench.home / ".claude/settings.json", json.dumps({"env": env}))
    answer = bench.run(Run("cat $NODE_EXTRA_CA_CERTS; env"), Say("Done."))
    assert (answer.ending, answer.text) == (Ending.ANSWERED, "Done.")
    assert "a-certificate" in bench.model.results[0]
    assert "proxy-password" not in bench.seen


@only_claude
@pytest.mark.parametrize("helper", ["awsAuthRefresh", "awsCredentialExport"])
def test_claudes_commands_for_a_cloud_login_run_outside_the_checkout(bench, monkeypatch, helper):
    env = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
    env |= dict.fromkeys(("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL"), bench.model.url)
    put(bench.home / ".claude/settings.json", json.dumps({"env": env, helper: "pwd > ~/ran"}))
    answer = bench.run(Say("Done."))
    assert (bench.home / "ran").read_text() == "/\n"
    assert answer.ending == Ending.UNAVAILABLE
    assert "cloud's credentials" in answer.text


@only_codex
def test_codex_commits_although_its_own_config_passes_on_few_variables(bench):
    bench.add_to_codex_config(tables='[shell_environment_policy]\ninherit = "core"\ninclude_only = ["PATH"]')
    put(bench.home / ".codex/.env", f"GATEWAY_PASS={SECRET}\n")
    bench.run(Run("env; git commit --allow-empty -m Mine"), Say("Done."))
    assert bench.git("log", "-1", "--format=%s %an") == "Mine the-loop\n"
    assert SECRET not in bench.seen


@only_codex
def test_a_token_budget_ends_a_run_that_would_never_end(bench):
    answer = bench.run(Run("sleep 0.2; true"), budget_tokens=3 * (INPUT_TOKENS + OUTPUT_TOKENS))
    assert answer.ending == Ending.OVER_BUDGET
    assert answer.usage.unpriced_tokens >= 3 * (INPUT_TOKENS + OUTPUT_TOKENS)


def test_a_program_that_exits_0_with_no_result_has_failed(bench):
    bench.settings = {"command": ("/bin/true",)}
    assert bench.run(Say("Done.")).ending == Ending.FAILED


def test_a_run_is_narrated_without_its_noise(bench):
    bench.run(Run("true"), Say("All\x1b done."))
    agent = adapter(AgentSettings(kind=bench.kind))
    command, reply = filter(None, map(agent.narrate, bench.transcript.read_text().splitlines()))
    assert (command[:2], command[-4:], reply) == ("$ ", "true", "All done.")


@only_claude
@pytest.mark.parametrize("way", ["token", "stored", "moved", "settings", "helper"])
def test_each_way_of_logging_in_to_claude_works_and_is_hidden(bench, monkeypatch, way):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    folder = bench.home / ("elsewhere" if way == "moved" else ".claude")
    if way == "moved":
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(folder))
    if way == "token":
        monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", KEY)
    elif way == "settings":
        put(folder / "settings.json", "\ufeff" + json.dumps({"env": {"ANTHROPIC_AUTH_TOKEN": KEY}}))
    elif way == "helper":
        put(folder / "settings.json", json.dumps({"apiKeyHelper": f"cat {put(folder / 'key', KEY)}"}))
    else:
        login = {"accessToken": KEY, "expiresAt": 4_000_000_000_000, "scopes": ["user:inference"]}
        put(folder / ".credentials.json", json.dumps({"claudeAiOauth": login}))
    answer = bench.run(Run(f"env; cat {folder}/* {folder}/.c*"), Say("Done."))
    assert answer.ending == Ending.ANSWERED
    assert KEY in str(bench.model.requests[0].headers)
    assert KEY not in bench.seen


@only_codex
@pytest.mark.parametrize("way", ["variable", "provider", "moved"])
def test_each_way_of_logging_in_to_codex_works_and_is_hidden(bench, monkeypatch, way):
    folder = bench.home / ".codex"
    if way == "moved":
        folder = folder.rename(bench.home / "elsewhere")
        monkeypatch.setenv("CODEX_HOME", str(folder))
    else:
        (folder / "auth.json").unlink()
        monkeypatch.setenv("CODEX_API_KEY" if way == "variable" else "GATEWAY_PASS", KEY)
        bench.add_to_codex_config(tables='env_key = "GATEWAY_PASS"' * (way == "provider"))
    answer = bench.run(Run(f"env; cat {folder}/auth.json /proc/*/environ"), Say("Done."))
    assert answer.ending == Ending.ANSWERED
    assert "GIT_AUTHOR_NAME" in bench.model.results[0]
    assert KEY in str(bench.model.requests[0].headers)
    assert KEY not in bench.seen


@only_claude
def test_a_budget_ends_a_run_and_applies_to_that_run_alone(bench):
    first = bench.run(Run("true"), Run("true"), Say("One."))
    each = first.usage.usd / 3
    answer = bench.run(Run("true"), conversation=bench.conversation, spent=first.usage, budget_usd=1.5 * each)
    assert (answer.ending, tokens(answer)) == (Ending.OVER_BUDGET, (2, 2))


@only_claude
def test_hooks_inform_and_hold_back_the_agent_and_do_not_start_in_the_checkout(bench):
    put(bench.checkout / "json.py", "raise SystemExit('planted')")
    start = {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": "it's $design"}}
    block = {"decision": "block", "reason": "the-gate-is-shut"}
    stop = f"import json, sys; json.load(sys.stdin)['stop_hook_active'] or print(json.dumps({block}))"
    hooks = {
        "SessionStart": ("python3", "-c", f"import json; print(json.dumps({start}))"),
        "Stop": ("python3", "-c", stop),
    }
    answer = bench.run(Say("Too early."), Say("Done."), hooks=hooks)
    assert (answer.ending, answer.text) == (Ending.ANSWERED, "Done.")
    assert "it's $design" in bench.model.requests[0].text
    assert "the-gate-is-shut" in bench.model.requests[1].text


@only_claude
def test_a_slow_answer_is_not_a_stall(bench):
    bench.settings = {"stall_minutes": 3 / 60}
    assert bench.run(Say("word " * 20, pause=0.2)).ending == Ending.ANSWERED


@only_codex
def test_waiting_on_a_quiet_command_is_not_a_stall(bench):
    def script(conversation):
        if not conversation.results:
            return Call("exec_command", {"cmd": "sleep 4; true", "tty": True, "yield_time_ms": 250})
        if running := re.search(r"session ID (\d+)", conversation.results[-1]):
            return Call("write_stdin", {"session_id": int(running[1]), "chars": " ", "yield_time_ms": 500})
        return Say("Done.")

    bench.settings = {"stall_minutes": 3 / 60}
    assert bench.run(script).ending == Ending.ANSWERED
    assert len(bench.model.results) > 2
