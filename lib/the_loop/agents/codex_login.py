"""How Codex reaches its model: OpenAI, by key or by plan, or the provider in the operator's config."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

from the_loop.agents.common import home_folder, toml
from the_loop.agents.protocol import AwsLogin, Invocation, ModelRequest
from the_loop.base.errors import LoopError
from the_loop.base.structs import Json

_LOGIN = (
    "OPENAI_",
    "CODEX_HOME",
    "CODEX_API_KEY",
    "CODEX_ACCESS_TOKEN",
    "CODEX_CA_CERTIFICATE",
    "CODEX_OSS_",
)
SYSTEM_CONFIG = Path("/etc/codex/config.toml")
_BEDROCK = "amazon-bedrock"
_LOCAL_PORTS = {"ollama": "11434", "lmstudio": "1234"}
# What the program in the sandbox takes from the operator's config.
_MODEL_SETTINGS = (
    *("model_reasoning_effort", "model_reasoning_summary", "model_verbosity", "model_context_window"),
    *("model_auto_compact_token_limit", "service_tier"),
)
_PROVIDER_SETTINGS = ("name", "request_max_retries", "stream_max_retries", "stream_idle_timeout_ms")
# They act on the account or the machine. The adapter turns hooks and sub-agents on inside the sandbox.
FEATURES_OFF = (
    *("apps", "browser_use", "computer_use", "hooks", "plugins", "image_generation", "multi_agent"),
    *("shell_snapshot", "unbounded_connection_retries", "enable_request_compression"),
)
QUIET: Json = {"approval_policy": "never", "web_search": "disabled", "analytics.enabled": False, "notify": []}


def operator_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CODEX_HOME") or home_folder(environ) / ".codex")


def options(config: Json) -> list[str]:
    return [f"--config={key}={toml(value)}" for key, value in config.items()]


def _read_config(file: Path) -> Json:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise LoopError(f"Cannot read {file}: {error}") from error


def _merged(below: Json, above: Json) -> Json:
    tables = (key for key in above if isinstance(above[key], dict) and isinstance(below.get(key), dict))
    return below | above | {key: _merged(below[key], above[key]) for key in tables}


class CodexLogin:
    client_certificate: tuple[str, str | None, str | None] | None = None

    def __init__(self, program: tuple[str, ...], environ: Mapping[str, str]) -> None:
        self._program = program
        self._own = _merged(_read_config(SYSTEM_CONFIG), _read_config(operator_home(environ) / "config.toml"))
        self._chosen = self._own.get("model_provider", "openai")
        self._provider = self._own.get("model_providers", {}).get(self._chosen, {})
        from_variables = self._provider.get("env_http_headers", {})
        named = {self._provider.get("env_key"), *from_variables.values()}
        starts = (*_LOGIN, "AWS_") if "bedrock" in self._chosen else _LOGIN
        self.variables = {k: value for k, value in environ.items() if k in named or k.startswith(starts)}
        self.headers: tuple[str, ...] = (
            *("authorization", "chatgpt-account-id", "openai-organization", "openai-project", "version"),
            *("x-openai-fedramp", *self._provider.get("http_headers", {}), *from_variables),
        )
        self.authorities = tuple(filter(None, [environ.get("CODEX_CA_CERTIFICATE")]))

    def paths(self, sample: ModelRequest) -> str:
        return r"/responses(/compact)?"

    def least_price(self, model: str) -> None:
        return None

    def check(self) -> Invocation:
        # `login status` knows only of a stored login to OpenAI.
        if key := self._provider.get("env_key"):
            return Invocation(("printenv", key), env=self.variables)
        needs_login = self._provider.get("requires_openai_auth", self._chosen == "openai")
        words = (
            ("login", "status") if needs_login and not self.variables.get("CODEX_API_KEY") else ("--version",)
        )
        return Invocation((*self._program, *words), env=self.variables)

    def sample(self, url: str) -> Invocation:
        # We would not know that address, and would send its key to another.
        if any(re.search(r"base_url\s*=|model_provider|^--profile|^-p$", word) for word in self._program[1:]):
            raise LoopError("agent.command names a profile or a provider: move it into Codex's config.toml")
        env, config = dict(self.variables), QUIET | {"features": dict.fromkeys(FEATURES_OFF, False)}
        config["mcp_servers"] = {name: {"enabled": False} for name in self._own.get("mcp_servers", {})}
        if self._chosen == "openai":
            config["openai_base_url"] = url
        elif self._chosen in _LOCAL_PORTS:
            env["CODEX_OSS_BASE_URL"] = url
        else:
            config["model_providers"] = {self._chosen: {"base_url": url}}
        argv = (*self._program, "exec", "--json", "--ephemeral", "--skip-git-repo-check", "--ignore-rules")
        return Invocation((*argv, "--sandbox=read-only", *options(config), "-"), "Say OK.", env)

    def upstream(self, sample: ModelRequest, path: str) -> str:
        if (
            address := self._own.get("openai_base_url")
            if self._chosen == "openai"
            else self._provider.get("base_url")
        ):
            return str(address)
        if self._chosen == _BEDROCK:
            return f"https://bedrock-mantle.{self._aws_region(sample)}.api.aws/openai/v1"
        if self._chosen in _LOCAL_PORTS:
            port = self.variables.get("CODEX_OSS_PORT") or _LOCAL_PORTS[self._chosen]
            return self.variables.get("CODEX_OSS_BASE_URL") or f"http://localhost:{port}/v1"
        if self._chosen != "openai" and not self._provider.get("name"):
            raise LoopError(f"Give the provider {self._chosen} a base_url in Codex's config.toml")
        is_plan = "chatgpt-account-id" in sample.headers
        return "https://chatgpt.com/backend-api/codex" if is_plan else "https://api.openai.com/v1"

    def _aws_region(self, sample: ModelRequest) -> str:
        named = self._provider.get("aws", {}).get("region") or self.variables.get("AWS_REGION")
        return sample.aws_scope[0] if sample.aws_scope else named or "us-east-1"

    def aws(self) -> AwsLogin:
        return AwsLogin(profile=self._provider.get("aws", {}).get("profile"))

    def point_at(self, url: str, sample: ModelRequest, home: Path) -> dict[str, str]:
        provider = {"name": "OpenAI" if self._chosen == "openai" else self._chosen, "base_url": url}
        provider |= {key: self._provider[key] for key in _PROVIDER_SETTINGS if key in self._provider}
        name, env = "the-loop", {}
        if self._chosen == _BEDROCK:  # it has models and tools of its own
            name, provider = _BEDROCK, {"base_url": url}
            env = {
                "AWS_BEARER_TOKEN_BEDROCK": "added-outside-the-sandbox",
                "AWS_REGION": self._aws_region(sample),
            }
        config = {key: self._own[key] for key in _MODEL_SETTINGS if key in self._own}
        config |= {"model": sample.model, "model_provider": name, "model_providers": {name: provider}}
        (home / "config.toml").write_text(
            "".join(f"{key} = {toml(value)}\n" for key, value in config.items())
        )
        return env
