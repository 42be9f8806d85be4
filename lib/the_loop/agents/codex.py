"""Codex: `codex exec --json`, confined by a permission profile of its own sandbox."""

import json
import os
import re
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

from the_loop.agents.common import codex_home, event, is_plain, no_result, printable, since, tighten
from the_loop.agents.protocol import Answer, Ending, Invocation, Request, Walls
from the_loop.config.model import AgentSpec
from the_loop.rules.errors import LoopError
from the_loop.rules.shape import Json
from the_loop.rules.usage import Usage

_LOGIN = ("OPENAI_", "CODEX_HOME", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "CODEX_CA_CERTIFICATE")
_FEATURES_OFF = (
    *("apps", "browser_use", "computer_use", "hooks", "plugins"),  # these act outside the sandbox
    "multi_agent",  # a sub-agent's tokens go unreported
    "shell_snapshot",  # it would bring the login's variables back
    "unbounded_connection_retries",
)
# What `:minimal` opens whole.
_SYSTEM = tuple(map(Path, ("/bin", "/etc", "/lib", "/lib64", "/nix/store", "/sbin", "/usr")))
# Codex prints nothing while it waits on a long command, but this module logs each look that it takes.
_HEARTBEAT = "codex_core::stream_events_utils"
# Codex tells a failure in words alone.
_UNAVAILABLE = re.compile(
    r"status:? (401|403|408|429|5\d\d)|usage limit|rate limit|quota exceeded|out of credits|spend cap"
    r"|high demand|at capacity|connection failed|stream disconnected|timed out|sign in again|log in again",
    re.IGNORECASE,
)
_WEDGED = re.compile(r"thread/resume failed|ran out of room|invalid_encrypted_content")
_TRY_AGAIN = re.compile(r"ry again at (?:(\w{3} \d+)\w\w(, \d{4}) )?(\d+:\d\d [AP]M)")


class CodexAgent:
    confines_itself = True

    def __init__(self, spec: AgentSpec) -> None:
        self.spec = spec
        self._program = spec.command or ("codex",)

    def headless(self, request: Request, walls: Walls | None, environ: Mapping[str, str]) -> Invocation:
        options, env = self._common(request, walls, environ, {"RUST_LOG": f"error,{_HEARTBEAT}=info"})
        resume = ("resume", request.conversation) if request.conversation else ()
        argv = (*self._program, "exec", "--json", "--ignore-rules", *options, *resume, "-")
        return Invocation(argv, request.prompt, env)

    def interactive(self, conversation: str, walls: Walls | None, environ: Mapping[str, str]) -> Invocation:
        options, env = self._common(Request(""), walls, environ, {})
        return Invocation((*self._program, "resume", "--no-daemon", *options, conversation), env=env)

    def _common(
        self, request: Request, walls: Walls | None, environ: Mapping[str, str], more: dict[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        own = _own_config(environ)
        # Codex itself runs `git status` outside the sandbox, which would run the checkout's filters.
        env = _login(own, environ) | {"GIT_DIR": os.devnull} | more
        # `$name` in a prompt inlines the skill of that name. An argument has room for only so many.
        mentioned = list(dict.fromkeys(re.findall(r"\$([\w:-]{1,64})", request.prompt, re.ASCII)))[:1000]
        config: Json = {
            "approval_policy": "never",
            "allow_login_shell": False,  # a profile would reset PATH, and may export keys
            "shell_environment_policy.exclude": list(env),
            "project_root_markers": [],
            "project_doc_max_bytes": 0,  # the checkout's AGENTS.md is not to be trusted
            "skills.include_instructions": False,
            "skills.config": [{"name": name, "enabled": False} for name in mentioned],
            "mcp_servers": {name: {"enabled": False} for name in own.get("mcp_servers", {})},
            "notify": [],
            "web_search": "disabled",
            "analytics.enabled": False,
            "features": dict.fromkeys(_FEATURES_OFF, False),
            "projects": {path: {"trust_level": "untrusted"} for path in own.get("projects", {})},
        }
        options = [f"--model={self.spec.model}"] if self.spec.model else []
        if walls:
            walls = tighten(walls, request.read_only, environ)
            config["projects"][str(walls.checkout)] = {"trust_level": "untrusted"}
            config["features"]["network_proxy"] = True  # without it, `domains` restricts nothing
            config["default_permissions"] = "the-loop"
            config["permissions.the-loop"] = {
                "filesystem": _filesystem(walls, codex_home(environ).resolve()),
                "network": {"enabled": True, "domains": dict.fromkeys(walls.domains, "allow")},
            }
        else:
            options += ["--sandbox", "read-only" if request.read_only else "danger-full-access"]
        return options + [f"--config={key}={_toml(value)}" for key, value in config.items()], env

    def login_check(self, environ: Mapping[str, str]) -> Invocation | None:
        own = _own_config(environ)
        env, chosen = _login(own, environ), own.get("model_provider", "openai")
        provider = own.get("model_providers", {}).get(chosen, {})
        # `login status` knows only of a stored login to OpenAI.
        if key := provider.get("env_key"):
            return Invocation(("printenv", key), env=env)
        stored = provider.get("requires_openai_auth", chosen == "openai") and not env.get("CODEX_API_KEY")
        return Invocation((*self._program, *(("login", "status") if stored else ("--version",))), env=env)

    def listener(self, request: Request) -> "CodexListener":
        return CodexListener(request, codex_home(os.environ))

    def narrate(self, line: str) -> str | None:
        match event(line):
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                return printable(text)
            case {"type": "item.started", "item": {"command": command}}:
                return printable(f"$ {command}")
            case {"type": "item.completed", "item": {"changes": [*changes]}}:
                return printable("\n".join(f"Edit {change['path']}" for change in changes))
            case {"type": "error", "message": str(text)}:
                return printable(text)
        return None


def _own_config(environ: Mapping[str, str]) -> Json:
    file = codex_home(environ) / "config.toml"
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise LoopError(f"Cannot read {file}: {error}") from error


def _login(own: Json, environ: Mapping[str, str]) -> dict[str, str]:
    chosen = own.get("model_provider", "")
    provider = own.get("model_providers", {}).get(chosen, {})
    named = {provider.get("env_key"), *provider.get("env_http_headers", {}).values()}
    starts = (*_LOGIN, "AWS_") if "bedrock" in chosen else _LOGIN
    return {name: value for name, value in environ.items() if name in named or name.startswith(starts)}


def _filesystem(walls: Walls, home: Path) -> dict[str, str]:
    # On Linux a `read` rule under a `deny` has no effect, so there we list what is not hidden.
    opened = _SYSTEM if sys.platform == "linux" else (Path("/"),)
    rules = dict.fromkeys(_all_but(walls.hidden, Path("/"), opened), "read")
    for path in walls.hidden:
        if set(path.parents) & set(opened) and not set(path.parents) & set(walls.hidden) and path.exists():
            rules[path] = "deny"
    # Its installer puts the program here, and the sandbox runs that.
    rules[home / "packages"] = "read"
    # Only while something is denied do the operator's `allow` rules not lift the sandbox.
    rules[home / "auth.json"] = "deny"
    rules |= dict.fromkeys((*walls.readable, *walls.aliases), "read")
    rules |= dict.fromkeys(walls.writable, "write")
    if walls.checkout in walls.writable:
        git = walls.checkout / ".git"
        rules |= {git: "write", git / "config": "read", git / "hooks": "read"}
    return {":minimal": "read"} | {str(path): access for path, access in rules.items()}


def _all_but(
    hidden: tuple[Path, ...], path: Path, opened: tuple[Path, ...], above: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """The few paths that cover `path` without what is hidden in it, by any name."""
    real = Path(os.path.realpath(path))
    if real in above or any(map(real.is_relative_to, (*hidden, Path("/dev"), Path("/proc")))):
        return
    ways = {one.relative_to(real).parts[0] for one in hidden if one.is_relative_to(real)}
    if path in opened or not ways:
        if is_plain(path) and os.access(path, os.R_OK):
            yield path
        return
    with suppress(OSError):
        ways.update(os.listdir(path))
    for name in sorted(ways):
        yield from _all_but(hidden, path / name, opened, (*above, real))


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


class CodexListener:
    def __init__(self, request: Request, home: Path) -> None:
        self.conversation: str | None = None
        self._request = request
        self._home = home
        self._thread: str | None = None
        self._total: Usage | None = None  # told only by a turn that completes
        self._said = ""
        self._error = ""

    def hear(self, line: str) -> None:
        match event(line):
            case {"type": "thread.started", "thread_id": str(name)}:
                self._thread = name
                return
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self._said = text
            case {"type": "turn.completed", "usage": usage}:
                self._total = _usage(usage)
            case {"type": "turn.failed", "error": {"message": str(text)}}:
                self._error = text
            case {"type": "item.started"}:
                pass
            case _:
                return
        self.conversation = self._thread  # it is on disk once the model has been asked

    def answer(self, exit_code: int, stderr: str) -> Answer:
        usage = since(self._total or self._recorded(), self._request.spent, at_least=Usage())
        if self._total and not self._error and exit_code == 0:
            return Answer(Ending.ANSWERED, self._said, usage)
        stderr = re.sub(rf"(?m)^.*{_HEARTBEAT}.*\n", "", stderr)
        text = self._error or no_result("Codex", exit_code, stderr)
        if self._request.conversation and _WEDGED.search(text):
            return Answer(Ending.FORGOTTEN, text, usage)
        if _UNAVAILABLE.search(self._error):
            return Answer(Ending.UNAVAILABLE, text, usage, _retry_at(text))
        return Answer(Ending.FAILED, text, usage)

    def _recorded(self) -> Usage:
        """The running total from Codex's own record, since a failed or killed run prints none."""
        total = Usage()
        for file in self._home.glob(f"sessions/*/*/*/rollout-*-{self._thread}.jsonl"):
            with file.open(encoding="utf-8", errors="replace") as lines:
                for line in lines:
                    match event(line):
                        case {"type": "token_usage_record", "payload": {"thread_token_usage": usage}}:
                            total = _usage(usage)
        return total


def _usage(told: Mapping[str, int]) -> Usage:
    return Usage(told["input_tokens"], told["output_tokens"])


def _retry_at(text: str) -> datetime | None:
    """Codex gives local time, to the minute, and leaves out the day when it is today."""
    if not (told := _TRY_AGAIN.search(text)):
        return None
    day = told[1] + told[2] if told[1] else f"{date.today():%b %d, %Y}"
    return datetime.strptime(f"{day} {told[3]}", "%b %d, %Y %I:%M %p").replace(second=59).astimezone()
