"""Claude Code: `claude -p` with JSON lines in and out, confined by its own sandbox."""

import hashlib
import json
import os
import shlex
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from the_loop.agents.account_faults import WAIT, ShellWatch, remedy
from the_loop.agents.common import claude_home, event, no_result, printable, since, tighten
from the_loop.agents.protocol import Answer, Invocation, Request
from the_loop.base.structs import Json
from the_loop.config.settings import AgentSpec
from the_loop.model.ending import Ending
from the_loop.model.usage import Usage
from the_loop.sandbox.policy.sandbox_policy import SandboxPolicy

# Where one of these is missing from the checkout, the sandbox mounts a device there, which git cannot add.
PLACEHOLDER_FILES = (
    *(".bash_profile", ".bashrc", ".gitconfig", ".gitmodules", ".mcp.json", ".profile", ".ripgreprc"),
    *(".zprofile", ".zshrc", ".claude/launch.json", ".claude/loop.md", ".claude/settings.json"),
)
_OWN_FILES = (".claude/scheduled_tasks.json", ".claude/settings.local.json")  # never the repository's
_FOLDERS = (
    *(".idea", ".vscode", ".claude/agents", ".claude/commands", ".claude/hooks", ".claude/output-styles"),
    *(".claude/routines", ".claude/skills", ".claude/workflows"),
)
# Git exclude patterns, in order. A placeholder is never a folder, so real folders are let back in.
PLACEHOLDERS: tuple[str, ...] = (
    *(f"/{name}" for name in PLACEHOLDER_FILES + _OWN_FILES + _FOLDERS),
    *(f"!/{name}/" for name in _FOLDERS),
    "/.claude/.cc-writes/",
)

# The login's variables, by how their names begin. A cloud's are passed on only when that cloud is in use.
_LOGIN = (
    *("ANTHROPIC_", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_", "CLAUDE_CODE_USE_", "CLAUDE_CODE_SKIP_"),
    *("CLAUDE_CODE_CLIENT_", "CLAUDE_CODE_CERT_STORE", "CLAUDE_CODE_PROXY_", "CLAUDE_CODE_API_KEY_HELPER_"),
    *("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "DISABLE_PROMPT_CACHING", "API_TIMEOUT_MS"),
)
# The tools need these too. The sandbox gives them its own proxy in place of the operator's.
_NETWORK = (
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR"),
)
# Settings that name a command which gets or renews a login.
_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ("AWS_",),
    "CLAUDE_CODE_USE_VERTEX": ("CLOUD_ML_REGION", "CLOUDSDK_", "GCLOUD_PROJECT", "GOOGLE_", "VERTEX_REGION_"),
    "CLAUDE_CODE_USE_FOUNDRY": ("AZURE_",),
}
_UNATTENDED = {
    "CLAUDE_CODE_MAX_RETRIES": "3",  # a few seconds; the toolkit does the longer waiting
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # nothing outlives a turn
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
}
# Any other kind of API error is the account's or the service's.
_MAYBE_THE_INPUTS_FAULT = ("", "invalid_request", "max_output_tokens", "unknown")


class ClaudeAgent:
    confines_itself = True

    def __init__(self, spec: AgentSpec) -> None:
        self.spec = spec

    def headless(
        self, request: Request, policy: SandboxPolicy | None, environ: Mapping[str, str]
    ) -> Invocation:
        argv, env = self._common(request, policy, environ)
        argv += ["-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        argv += ["--include-partial-messages", "--permission-prompts", "none", "--disable-slash-commands"]
        if request.budget_usd is not None:
            argv += ["--max-budget-usd", f"{max(request.budget_usd, 1e-6):f}"]
        # Without client_composed, `@path` in a prompt inlines that file and `/word` runs a command.
        message = {"role": "user", "content": request.prompt}
        stdin = json.dumps({"type": "user", "client_composed": True, "message": message}) + "\n"
        return Invocation(tuple(argv), stdin, env | _UNATTENDED)

    def interactive(
        self, conversation: str, policy: SandboxPolicy | None, environ: Mapping[str, str]
    ) -> Invocation:
        argv, env = self._common(Request("", conversation), policy, environ)
        return Invocation(tuple(argv), env=env)

    def _common(
        self, request: Request, policy: SandboxPolicy | None, environ: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        # --restricted ignores the operator's settings along with the checkout's, so carry the login over.
        own, env = _own_settings(environ), self.login(environ)
        settings: Json = {"hooks": {name: _hook(argv) for name, argv in request.hooks.items()}}
        settings |= {name: f"cd / && {own[name]}" for name in _HELPERS if own.get(name)}
        settings |= {name: own[name] for name in ("modelOverrides",) if name in own}

        tools = ["Read", "Glob", "Grep"]
        if not request.read_only:
            tools += ["Edit", "Write"]
        if policy or not request.read_only:
            tools += ["Bash"]
        argv = [*(self.spec.command or ["claude"]), "--restricted", "--strict-mcp-config"]
        # Unless Bash is allowed outright, any command with a variable in it is refused.
        argv += ["--tools", ",".join(tools), "--allowedTools", "Bash", "--permission-mode", "acceptEdits"]
        if policy:
            policy = tighten(policy, request.read_only)
            settings["sandbox"] = _sandbox(
                policy, request.read_only, [name for name in env if name not in _NETWORK]
            )
            # The sandbox keeps its sockets in TMPDIR, and a socket's path holds about 100 bytes.
            # Claude Code makes this folder, and lets its tools write only a folder inside it.
            env |= dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR"), str(temp_folder(policy.checkout)))
        argv += ["--settings", json.dumps(settings)]
        if model := self.spec.model or env.get("ANTHROPIC_MODEL") or own.get("model"):
            argv.append(f"--model={model}")
        if request.conversation:
            argv.append(f"--resume={request.conversation}")
        return argv, env

    def login(self, environ: Mapping[str, str]) -> dict[str, str]:
        own = _own_settings(environ).get("env", {})
        both = {**environ, **{name: str(value) for name, value in own.items()}}
        starts = _LOGIN + tuple(start for flag, names in _CLOUDS.items() if both.get(flag) for start in names)
        return {name: value for name, value in both.items() if name.startswith(starts) or name in _NETWORK}

    def scripted_login(self, url: str, folder: Path, environ: Mapping[str, str]) -> dict[str, str]:
        return {"CLAUDE_CONFIG_DIR": str(folder), "ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "none"}

    def login_check(self, environ: Mapping[str, str]) -> Invocation | None:
        argv = (*(self.spec.command or ["claude"]), "auth", "status")
        return Invocation(argv, env=self.login(environ) | _UNATTENDED)

    def listener(self, request: Request, environ: Mapping[str, str]) -> "ClaudeListener":
        return ClaudeListener(request)

    def narrate(self, line: str) -> str | None:
        match event(line):
            case {"type": "assistant", "message": {"content": [*blocks]}}:
                return printable("\n".join(map(_describe, blocks)))
            case {"type": "system", "subtype": "api_retry", "error": str(error)}:
                return printable(f"Retrying: {error}")
        return None


def temp_folder(checkout: Path) -> Path:
    """The item's TMPDIR in the sandbox. Given a long path, Claude Code takes one that all its runs share."""
    name = hashlib.sha256(bytes(checkout.resolve())).hexdigest()[:10]
    return Path(f"/tmp/loop-{os.getuid()}", name)


def _own_settings(environ: Mapping[str, str]) -> Json:
    try:
        settings = event((claude_home(environ) / "settings.json").read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    return settings if isinstance(settings, dict) else {}  # as Claude Code treats a broken file


def _hook(argv: tuple[str, ...]) -> list[Json]:
    # A hook runs outside the sandbox, so it must not start in the checkout. The turn's limit bounds it.
    command = f"cd / && exec {shlex.join(argv)}"
    return [{"hooks": [{"type": "command", "command": command, "timeout": 86400}]}]


def _sandbox(policy: SandboxPolicy, read_only: bool, secrets: list[str]) -> Json:
    temp = temp_folder(policy.checkout).resolve()
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "filesystem": {
            "denyRead": [str(path) for path in (*policy.hidden, temp.parent)],
            "allowRead": [str(path) for path in (*policy.readable, *policy.writable, temp)],
            "allowWrite": [str(path) for path in policy.writable],
            "denyWrite": [str(policy.checkout)] if read_only else [],
        },
        # On Linux the sandbox has a loopback of its own for test servers.
        "network": {
            "allowedDomains": policy.domains,
            "strictAllowlist": True,
            "allowLocalBinding": sys.platform == "darwin",
        },
        "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in secrets]},
    }


def _describe(block: object) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "tool_use", "input": {"command": command}}:
            return f"$ {command}"
        case {"type": "tool_use", "name": name, "input": {"file_path": what} | {"pattern": what}}:
            return f"{name} {what}"
    return ""


class ClaudeListener:
    def __init__(self, request: Request) -> None:
        self.conversation: str | None = None
        self._request = request
        self._streamed = Usage()  # all that a killed run leaves: tokens, but no price
        self._result: Json = {}
        self._error = ""
        self._retry_at: datetime | None = None
        self._commands: dict[str, str] = {}  # by the id of the tool call
        self._shell = ShellWatch()

    @property
    def must_end(self) -> bool:
        return self._shell.problem is not None

    def read_line(self, line: str) -> None:
        match event(line):
            case {"type": "assistant", "session_id": str(name)} as said:
                # The id comes earlier, but a run that is killed by then leaves nothing to resume.
                self.conversation = name
                self._error = said.get("error", "")
                self._follow_shell(said)
            case {"type": "user"} as said:
                self._follow_shell(said)
            case {"type": "stream_event", "event": {"type": "message_start", "message": {"usage": usage}}}:
                kinds = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
                self._streamed += Usage(input_tokens=sum(usage.get(kind) or 0 for kind in kinds))
            case {"type": "stream_event", "event": {"usage": {"output_tokens": int(tokens)}}}:
                self._streamed += Usage(output_tokens=tokens)
            case {"rate_limit_info": {"status": "rejected", "resetsAt": int(time)} as limit}:
                # With extra usage it works on past the limit.
                self._retry_at = None if limit.get("isUsingOverage") else datetime.fromtimestamp(time, UTC)
            case {"type": "result"} as result:
                self._result = result

    def _follow_shell(self, said: Json) -> None:
        for block in said.get("message", {}).get("content", ()):
            match block:
                case {"type": "tool_use", "name": "Bash", "id": str(id), "input": {"command": str(command)}}:
                    self._commands[id] = command
                case {"type": "tool_result", "tool_use_id": str(id), "content": output} if (
                    id in self._commands
                ):
                    self._shell.read_line(
                        self._commands.pop(id), str(output), failed=bool(block.get("is_error"))
                    )

    def answer(self, exit_code: int, stderr: str) -> Answer:
        result, usage = self._result, self._streamed
        if result:
            # The running total brings in the price of an earlier run that was killed before it could tell it.
            own = _usage(result.get("model_usage_since_last_result", {}))
            usage = since(_usage(result.get("modelUsage", {})), self._request.spent, at_least=own)
        if self._shell.problem:
            return Answer(Ending.UNAVAILABLE, self._shell.problem, usage, sandbox_failed=True)
        text = result.get("result") or "\n".join(result.get("errors", ()))
        if result.get("subtype") == "success" and not result.get("is_error") and exit_code == 0:
            return Answer(Ending.ANSWERED, text, usage)
        if result.get("subtype") == "error_max_budget_usd":
            return Answer(Ending.OVER_BUDGET, text, usage)
        if self._request.conversation and _wedged(result, text):
            return Answer(Ending.FORGOTTEN, text, usage)
        text = text or no_result("Claude Code", exit_code, stderr)
        if result.get("startup_failure_reason"):
            return Answer(Ending.UNAVAILABLE, text, usage)
        # Without an API error, and once the model has spoken, the text may be the model's.
        is_programs = self._error or not self.conversation
        advice = is_programs and remedy(f"{self._error} status {result.get('api_error_status')} {text}")
        if advice or self._error not in _MAYBE_THE_INPUTS_FAULT:
            retry_at = self._retry_at if self._error == "rate_limit" else None
            return Answer(Ending.UNAVAILABLE, f"{text}\n{advice or WAIT}", usage, retry_at)
        return Answer(Ending.FAILED, text, usage)


def _wedged(result: Json, text: str) -> bool:
    """The conversation is gone, has outgrown the model, or holds a message that the API refuses."""
    return (
        result.get("startup_failure_reason", "").startswith("resume_")
        or result.get("terminal_reason") == "prompt_too_long"
        or result.get("api_error_status") == 413
        or (result.get("api_error_status") == 400 and "messages." in text)
    )


def _usage(by_model: Mapping[str, Any]) -> Usage:
    total = Usage()
    for model in by_model.values():
        read = model["inputTokens"] + model["cacheReadInputTokens"] + model["cacheCreationInputTokens"]
        total += Usage(read, model["outputTokens"], model["costUSD"])
    return total
