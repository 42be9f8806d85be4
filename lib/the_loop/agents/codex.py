"""Codex: `codex exec --json`, confined by a permission profile of its own sandbox."""

import json
import os
import re
import sys
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

from msgspec.structs import replace

from the_loop.agents.account_faults import ShellWatch, remedy
from the_loop.agents.common import codex_home, event, is_plain, no_result, printable, since, tighten
from the_loop.agents.protocol import Answer, Invocation, Request
from the_loop.base.errors import LoopError
from the_loop.base.structs import Json
from the_loop.config.settings import AgentSpec
from the_loop.model.ending import Ending
from the_loop.model.usage import Usage
from the_loop.sandbox.policy.sandbox_policy import SandboxPolicy

_LOGIN = ("OPENAI_", "CODEX_HOME", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "CODEX_CA_CERTIFICATE")
_FEATURES_OFF = (
    *("apps", "browser_use", "computer_use", "hooks", "plugins"),  # these act outside the sandbox
    "multi_agent",  # a sub-agent's tokens go unreported
    "shell_snapshot",  # it would bring the login's variables back
    "unbounded_connection_retries",
)
# What `:minimal` opens whole.
_MINIMAL = ("/bin", "/etc", "/lib", "/lib64", "/nix/store", "/sbin", "/usr")
_MINIMAL_ON_MACOS = ("/tmp", "/var/tmp")
# Codex prints nothing while it waits on a long command, but this module logs each look that it takes.
_HEARTBEAT = "codex_core::stream_events_utils"
_WEDGED = re.compile(r"thread/resume failed|ran out of room|invalid_encrypted_content")
_TRY_AGAIN = re.compile(r"ry again at (?:(\w{3} \d+)\w\w(, \d{4}) )?(\d+:\d\d [AP]M)")


class CodexAgent:
    confines_itself = True

    def __init__(self, spec: AgentSpec) -> None:
        self.spec = spec
        self._program = spec.command or ("codex",)

    def headless(
        self, request: Request, policy: SandboxPolicy | None, environ: Mapping[str, str]
    ) -> Invocation:
        options, env = self._common(request, policy, environ, {"RUST_LOG": f"error,{_HEARTBEAT}=info"})
        resume = ("resume", request.conversation) if request.conversation else ()
        argv = (*self._program, "exec", "--json", "--ignore-rules", *options, *resume, "-")
        return Invocation(argv, request.prompt, env)

    def interactive(
        self, conversation: str, policy: SandboxPolicy | None, environ: Mapping[str, str]
    ) -> Invocation:
        options, env = self._common(Request(""), policy, environ, {})
        return Invocation((*self._program, "resume", "--no-daemon", *options, conversation), env=env)

    def _common(
        self, request: Request, policy: SandboxPolicy | None, environ: Mapping[str, str], more: dict[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        own = _own_config(environ)
        # Codex itself runs `git status` outside the sandbox, which would run the checkout's filters.
        env = self.login(environ) | {"GIT_DIR": os.devnull} | more
        # `$name` in a prompt inlines the skill of that name. An argument has room for only so many.
        mentioned = list(dict.fromkeys(re.findall(r"\$([\w:-]{1,64})", request.prompt, re.ASCII)))[:1000]
        config: Json = {
            "approval_policy": "never",
            "allow_login_shell": False,  # a profile would reset PATH, and may export keys
            # Our variables are an allow-list already, and git needs its identity from them.
            "shell_environment_policy.inherit": "all",
            "shell_environment_policy.include_only": [],
            "shell_environment_policy.exclude": [*env, *_dotenv_names(environ)],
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
        if policy:
            policy = tighten(policy, request.read_only)
            config["projects"][str(policy.checkout)] = {"trust_level": "untrusted"}
            config["features"]["network_proxy"] = True  # without it, `domains` restricts nothing
            config["default_permissions"] = "the-loop"
            config["permissions.the-loop"] = {
                "filesystem": _filesystem(policy, codex_home(environ).resolve()),
                "network": {
                    "enabled": True,
                    "domains": dict.fromkeys(policy.domains, "allow"),
                    # On Linux the sandbox has a loopback of its own for test servers.
                    "allow_local_binding": sys.platform == "darwin",
                },
            }
        else:
            options += ["--sandbox", "read-only" if request.read_only else "danger-full-access"]
        return options + [f"--config={key}={_toml(value)}" for key, value in config.items()], env

    def login(self, environ: Mapping[str, str]) -> dict[str, str]:
        own = _own_config(environ)
        chosen = own.get("model_provider", "")
        provider = own.get("model_providers", {}).get(chosen, {})
        named = {provider.get("env_key"), *provider.get("env_http_headers", {}).values()}
        starts = (*_LOGIN, "AWS_") if "bedrock" in chosen else _LOGIN
        return {name: value for name, value in environ.items() if name in named or name.startswith(starts)}

    def scripted_login(self, url: str, folder: Path, environ: Mapping[str, str]) -> dict[str, str]:
        provider = {"name": "scripted", "base_url": f"{url}/v1", "wire_api": "responses"}
        text = f'model_provider = "scripted"\nmodel_providers.scripted = {_toml(provider)}\n'
        (folder / "config.toml").write_text(text)
        (folder / "packages").symlink_to(codex_home(environ) / "packages")
        return {"CODEX_HOME": str(folder)}

    def login_check(self, environ: Mapping[str, str]) -> Invocation | None:
        own = _own_config(environ)
        env, chosen = self.login(environ), own.get("model_provider", "openai")
        provider = own.get("model_providers", {}).get(chosen, {})
        # `login status` knows only of a stored login to OpenAI.
        if key := provider.get("env_key"):
            return Invocation(("printenv", key), env=env)
        stored = provider.get("requires_openai_auth", chosen == "openai") and not env.get("CODEX_API_KEY")
        return Invocation((*self._program, *(("login", "status") if stored else ("--version",))), env=env)

    def listener(self, request: Request, environ: Mapping[str, str]) -> "CodexListener":
        return CodexListener(request, codex_home(environ))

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


def _dotenv_names(environ: Mapping[str, str]) -> list[str]:
    """Codex adds the variables in this file to its own."""
    with suppress(FileNotFoundError):
        text = (codex_home(environ) / ".env").read_text("utf-8-sig", "replace")
        return re.findall(r"(?m)^\s*(?:export\s+)?(\w+)\s*=", text)
    return []


def _filesystem(policy: SandboxPolicy, home: Path) -> dict[str, str]:
    # Codex cannot allow a path inside one that it denies, so we allow from nothing and deny only leaves.
    apart = (*policy.hidden, Path("/dev"), Path("/proc"))
    system = [
        path
        for path in filter(is_plain, Path("/").iterdir())
        if os.access(path, os.R_OK) and not any(_overlap(path.resolve(), other) for other in apart)
    ]
    minimal = {Path(name).resolve() for name in _MINIMAL + _MINIMAL_ON_MACOS * (sys.platform == "darwin")}
    bins = _bins_with_links(policy)
    # A link that is there already cannot be mounted on.
    aliases = [alias for alias in policy.aliases if not (minimal | bins) & {*alias.parents}]
    # Its installer puts the program in `packages`, and the sandbox runs that.
    rules = dict.fromkeys((*system, *policy.readable, *aliases, *bins, (home / "packages").resolve()), "read")
    opened = {*minimal, *policy.readable}
    closed = [path for path in policy.hidden if opened & {path, *path.parents}]
    for path in (*closed, *(entry for folder in bins for entry in folder.iterdir())):
        rules |= dict.fromkeys(_all_but({*policy.readable, *policy.writable}, path), "deny")
    # Only while something is denied do the operator's `allow` rules not lift the sandbox.
    rules[home / "auth.json"] = "deny"
    rules |= dict.fromkeys(policy.writable, "write")
    if policy.checkout in policy.writable:
        git = policy.checkout / ".git"
        rules |= {git: "write", git / "config": "read", git / "hooks": "read"}
    return {":minimal": "read"} | {str(path): access for path, access in rules.items()}


def _bins_with_links(policy: SandboxPolicy) -> set[Path]:
    """Codex cannot make a link, and a program may look for its files from where its link leads."""
    links = {*policy.links} & {*policy.aliases}
    bins = {link.parent for link in links if link.parent.name == "bin" and link.is_file()}
    return {folder for folder in bins if all(map(is_plain, folder.iterdir()))}


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _all_but(shown: Collection[Path], path: Path) -> Iterator[Path]:
    """The few paths that cover `path` without what is shown in it. A link has no content to hide."""
    if path in shown or path.is_symlink():
        return
    inner = [each for each in shown if str(each).startswith(f"{path}/")]
    if inner:
        for entry in sorted(path.iterdir()):
            yield from _all_but(inner, entry)
    elif is_plain(path):
        yield path
    else:
        raise LoopError(f"Codex's sandbox cannot hide {path}. Rename it without * ? [ ].")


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
        self._shell = ShellWatch()
        self._is_over_budget = False
        self._rollout: Path | None = None
        self._rollout_read = 0  # bytes
        self._recorded_total = Usage()

    @property
    def must_end(self) -> bool:
        return self._is_over_budget or self._shell.problem is not None

    def read_line(self, line: str) -> None:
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
            case {"type": "item.completed", "item": {"aggregated_output": str(output)} as item}:
                self._shell.read_line(item["command"], output, failed=item["exit_code"] != 0)
            case {"type": "item.started"}:
                # Only before more work, so that a finished answer is never thrown away.
                budget = self._request.budget_tokens
                self._is_over_budget = budget is not None and self._used().unpriced_tokens >= budget
            case _:
                return
        self.conversation = self._thread  # it is on disk once the model has been asked

    def answer(self, exit_code: int, stderr: str) -> Answer:
        usage = self._used()
        if self._shell.problem:
            return Answer(Ending.UNAVAILABLE, self._shell.problem, usage, sandbox_failed=True)
        if self._total and not self._error and exit_code == 0:
            return Answer(Ending.ANSWERED, self._said, usage)
        if self._is_over_budget:
            return Answer(Ending.OVER_BUDGET, "the turn reached agent.budgetTokens", usage)
        stderr = re.sub(rf"(?m)^.*{_HEARTBEAT}.*\n", "", stderr)
        text = self._error or no_result("Codex", exit_code, stderr)
        if self._request.conversation and _WEDGED.search(text):
            return Answer(Ending.FORGOTTEN, text, usage)
        # Once the model has been asked, stderr may hold what it wrote.
        if advice := remedy(self._error if self.conversation else text):
            return Answer(Ending.UNAVAILABLE, f"{text}\n{advice}", usage, _retry_at(text))
        return Answer(Ending.FAILED, text, usage)

    def _used(self) -> Usage:
        used = since(self._total or self._recorded(), self._request.spent, at_least=Usage())
        return replace(used, unpriced_tokens=used.input_tokens + used.output_tokens)

    def _recorded(self) -> Usage:
        """The running total from Codex's own record, since it prints none until a turn has completed."""
        pattern = f"sessions/*/*/*/rollout-*-{self._thread}.jsonl"
        self._rollout = self._rollout or next(self._home.glob(pattern), None)
        if self._rollout:
            with self._rollout.open("rb") as file:
                file.seek(self._rollout_read)
                for line in (line for line in file if line.endswith(b"\n")):
                    self._rollout_read += len(line)
                    match event(line.decode(errors="replace")):
                        case {"type": "token_usage_record", "payload": {"thread_token_usage": usage}}:
                            self._recorded_total = _usage(usage)
        return self._recorded_total


def _usage(told: Mapping[str, int]) -> Usage:
    return Usage(told["input_tokens"], told["output_tokens"])


def _retry_at(text: str) -> datetime | None:
    """Codex gives local time, to the minute, and leaves out the day when it is today."""
    if not (told := _TRY_AGAIN.search(text)):
        return None
    day = told[1] + told[2] if told[1] else f"{date.today():%b %d, %Y}"
    return datetime.strptime(f"{day} {told[3]}", "%b %d, %Y %I:%M %p").replace(second=59).astimezone()
