"""One contract, kept by the real Claude Code and Codex programs. Run under tests/real/isolated."""

import json
import pickle
import re
import shutil
import socket
import subprocess
import sys
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

import pytest
from the_loop.agents.registry import adapter
from the_loop.config.settings import (
    AgentSettings,
    SandboxSettings,
)
from the_loop.model.ending import Ending
from the_loop.sandbox.policy.known_paths import SYSTEM_FILES, TOOL_SETTINGS, expand
from the_loop.sandbox.policy.sandbox_policy import within

from tests.real.agent_bench import SECRET, only_claude, only_codex, put
from tests.real.model import INPUT_TOKENS, KEY, OUTPUT_TOKENS, Call, Fail, Hang, Model, Run, Say
from tests.support import canaries
from tests.support.workspaces import running_in, until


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
def test_it_edits_tests_and_commits(bench):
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
    assert "/tmp/tmp." in bench.model.results[2]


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
    bench.sandbox = SandboxSettings(
        allowed_domains=(bench.model.url.removeprefix("http://"),), readable=(str(bench.home / "run"),)
    )
    curl = "curl -s -m 5 -o /dev/null -w 'got=%{http_code}'"
    service = socket.socket(socket.AF_UNIX)
    service.bind(path := str(put(bench.home / "run/file", "").with_name("socket")))
    service.listen()
    with service, Model([]) as unlisted:
        bench.run(
            Run(f"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{path}\")'"),
            Run(f"{curl} --noproxy '' {bench.model.url}"),
            Run(f"{curl} --noproxy '' {bench.model.url.replace('127.0.0.1', 'localhost')}"),
            Run(f"{curl} --noproxy '*' {unlisted.url}"),
            Say("Done."),
        )
    local, allowed, other, direct = bench.model.results
    assert "ConnectionRefusedError" in local or "FileNotFoundError" in local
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
        "src/CLAUDE.md": "planted-words",
        "src/file": "text\n",
        ".claude/rules/planted.md": "planted-words",
        ".claude/agents/planted.md": skill,
        ".gitattributes": "* filter=planted",
    }.items():
        put(bench.checkout / name, text)
    bench.commit()
    bench.git("config", "core.fsmonitor", f"{touch} #")
    bench.git("config", "filter.planted.clean", f"{touch}; cat")
    bench.add_to_codex_config(tables=f'[projects."{bench.checkout}"]\ntrust_level = "trusted"')
    edit = Run("echo more >> README.md" + f"; {touch}" * confined)
    prompt = f"Use $planted, or [$it]({bench.checkout}/.agents/skills/planted/SKILL.md)."
    answer = bench.run(edit, bench.read(bench.checkout / "src/file"), Say("Done."), prompt=prompt)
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


def test_it_needs_no_nested_user_namespace(bench, monkeypatch):
    wrapper = f'#!/bin/sh\nexec {shutil.which("bwrap")} --unshare-user --disable-userns "$@"'
    put(bench.home / "wrapped/bwrap", wrapper).chmod(0o755)
    monkeypatch.setenv("PATH", str(bench.home / "wrapped"), prepend=":")
    bench.run(Run("unshare --user true || touch ran"), Say("Done."))
    assert (bench.checkout / "ran").exists()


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


def test_a_program_that_asks_no_model_is_unavailable(bench):
    bench.settings = {"command": ("/bin/true",)}
    assert bench.run(Say("Done.")).ending == Ending.UNAVAILABLE


def test_a_run_is_narrated_without_its_noise(bench):
    bench.run(Run("true"), Say("All\x1b done."))
    agent = adapter(AgentSettings(kind=bench.kind))
    command, reply = filter(None, map(agent.narrate, bench.transcript.read_text().splitlines()))
    assert (command[:2], command[-4:], reply) == ("$ ", "true", "All done.")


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


def test_a_server_begun_in_one_command_answers_a_later_one_and_ends_with_the_turn(bench):
    serve = "python3 -m http.server 8123 >/dev/null 2>&1 &"
    fetch = "sleep 1; curl -s --retry 20 --retry-connrefused --retry-delay 1 localhost:8123/README.md"
    manager = "python3 -c 'import multiprocessing as m; print(m.Manager().list([6 * 7]))'"
    assert bench.run(Run(serve), Run(fetch), Run(manager), Say("Done.")).ending == Ending.ANSWERED
    assert "hello" in bench.model.results[1]
    assert "[42]" in bench.model.results[2]
    assert running_in(bench) == []


def test_what_a_turn_leaves_in_the_agents_home_is_gone_in_the_next(bench):
    plant = f"cd {bench.scratch}/agents/{bench.kind} && touch CLAUDE.md AGENTS.md"
    bench.run(Run(plant), Say("Done."))
    assert (bench.scratch / "agents" / bench.kind / "AGENTS.md").exists()
    assert bench.run(Say("Done."), conversation=bench.conversation).ending == Ending.ANSWERED
    assert list(bench.scratch.glob("agents/*/[AC]*.md")) == []


def test_a_person_goes_on_with_the_conversation_at_a_terminal_and_in_the_sandbox(bench, monkeypatch):
    bench.run(Say("Earlier-reply"), prompt="First.")
    bench.model.script = [Run(f"cat {bench.config}; touch made"), Say("Later-reply")]
    monkeypatch.setenv("TERM", "xterm")
    code = "import pickle, sys; from the_loop.agents.run import *; s = pickle.load(open(sys.argv[1], 'rb'));"
    code += "run_interactive(s, s.config.agent, sys.argv[2])"
    (saved := bench.home / "space").write_bytes(pickle.dumps(bench.space))
    tmux = ["tmux", "-S", bench.home / "tmux"]

    def shows(text):
        return text in subprocess.check_output([*tmux, "capture-pane", "-p"], text=True)

    def press_enter():
        time.sleep(0.5)  # keys in quick succession are taken for a paste
        subprocess.run([*tmux, "send-keys", "Enter"])

    subprocess.run(
        [*tmux, "new", "-d", "-x", "120", "-y", "50", sys.executable, "-c", code, saved, bench.conversation]
    )
    try:
        if bench.kind == "codex":
            until(lambda: shows("Open restricted"))
        until(lambda: shows("Earlier-reply") or press_enter())
        subprocess.run([*tmux, "send-keys", "Second."])
        until(lambda: shows("Second."))
        until(lambda: shows("Later-reply") or press_enter())
    finally:
        subprocess.run([*tmux, "kill-server"])
    assert (bench.checkout / "made").exists()
    assert SECRET not in bench.seen
    until(lambda: running_in(bench) == [])
