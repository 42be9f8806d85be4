"""How Claude Code reaches its model: directly, or by way of a cloud."""

import json
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from the_loop.agents.common import event, home_folder
from the_loop.agents.protocol import AwsLogin, Invocation, ModelRequest
from the_loop.base.errors import LoopError
from the_loop.base.structs import Json
from the_loop.sandbox.policy.environment import PROXIES

# The login's variables, by how their names begin. A cloud's count only when that cloud is in use.
_LOGIN = (
    *("ANTHROPIC_", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_", "CLAUDE_CODE_USE_", "CLAUDE_CODE_SKIP_"),
    *("CLAUDE_CODE_CLIENT_", "CLAUDE_CODE_CERT_STORE", "CLAUDE_CODE_PROXY_", "CLAUDE_CODE_API_KEY_HELPER_"),
    *("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "DISABLE_PROMPT_CACHING", "API_TIMEOUT_MS"),
)
_NETWORK = (*PROXIES, "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR")
# Those of them that are no secret, and that the program in the sandbox needs too.
_SETTINGS = re.compile(
    r"ANTHROPIC_(\w*MODEL\w*|BETAS|BEDROCK_REGION_PREFIX)|DISABLE_PROMPT_CACHING\w*|API_TIMEOUT_MS"
    r"|CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS|CLOUD_ML_REGION|VERTEX_REGION_\w+"
)
# Settings that name a command which gets or renews a login.
_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
_PLACEHOLDER = "added-outside-the-sandbox"
# USD for a million input tokens of each family's newest and cheapest model, as Claude Code 2.1 prices them.
_LEAST_PRICES = {"haiku": 0.1, "sonnet": 2, "opus": 4}


class _Service(NamedTuple):
    url_variable: str
    variables: tuple[str, ...]
    paths: str  # those that ask a model; nothing else is passed on


_MESSAGES = r"/v1/messages(/count_tokens)?"
_ANTHROPIC = _Service("ANTHROPIC_BASE_URL", (), _MESSAGES)
_CLOUDS = {
    "BEDROCK": _Service(
        "ANTHROPIC_BEDROCK_BASE_URL",
        ("AWS_",),
        r"/model/\w[\w.:%/-]*/(invoke(-with-response-stream)?|count-tokens)",
    ),
    "VERTEX": _Service(
        "ANTHROPIC_VERTEX_BASE_URL",
        ("CLOUD_ML_REGION", "CLOUDSDK_", "GCLOUD_PROJECT", "GOOGLE_", "VERTEX_REGION_"),
        r"/projects/PROJECT/locations/[a-z0-9-]+/publishers/anthropic/models/[\w.@-]+:(streamR|r)awPredict",
    ),
    "FOUNDRY": _Service("ANTHROPIC_FOUNDRY_BASE_URL", ("AZURE_",), _MESSAGES),
}


def operator_settings(environ: Mapping[str, str]) -> Json:
    folder = Path(environ.get("CLAUDE_CONFIG_DIR") or home_folder(environ) / ".claude")
    try:
        settings = event((folder / "settings.json").read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    return settings if isinstance(settings, dict) else {}  # as Claude Code treats a broken file


def _is_on(env: Mapping[str, str], flag: str) -> bool:
    return env.get(f"CLAUDE_CODE_USE_{flag}", "").strip().lower() in ("1", "true", "yes", "on")


class ClaudeLogin:
    def __init__(self, program: tuple[str, ...], environ: Mapping[str, str]) -> None:
        self._program, self._own = program, operator_settings(environ)
        env = {**environ, **{name: str(value) for name, value in self._own.get("env", {}).items()}}
        self._cloud = next((name for name in _CLOUDS if _is_on(env, name)), "")
        self._service = _CLOUDS.get(self._cloud, _ANTHROPIC)
        starts = _LOGIN + self._service.variables
        self.variables = {k: value for k, value in env.items() if k.startswith(starts) or k in _NETWORK}
        custom = re.findall(r"(?m)^\s*([\w-]+)\s*:", env.get("ANTHROPIC_CUSTOM_HEADERS", ""))
        self.headers = ("authorization", "x-api-key", "api-key", "x-goog-user-project", *custom)
        self.authorities = tuple(filter(None, [env.get("NODE_EXTRA_CA_CERTS")]))
        parts = (env.get(f"CLAUDE_CODE_CLIENT_{part}") for part in ("KEY", "KEY_PASSPHRASE"))
        certificate = env.get("CLAUDE_CODE_CLIENT_CERT")
        self.client_certificate = (certificate, next(parts), next(parts)) if certificate else None

    def paths(self, sample: ModelRequest) -> str:
        # Another project's owner could read the requests.
        return self._service.paths.replace("PROJECT", re.escape(sample.path.split("/")[2]))

    def least_price(self, model: str) -> float:
        return next(
            (usd for family, usd in _LEAST_PRICES.items() if family in model), _LEAST_PRICES["sonnet"]
        )

    def check(self) -> Invocation:
        env = self.variables | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        return Invocation((*self._program, "auth", "status"), env=env)

    def sample(self, url: str) -> Invocation:
        for flag in ("MANTLE", "ANTHROPIC_AWS", "GATEWAY"):
            if _is_on(self.variables, flag):
                raise LoopError(f"CLAUDE_CODE_USE_{flag} is not supported: log in another way")
        # --restricted ignores the operator's settings, so carry the login over.
        settings = {name: self._own[name] for name in _HELPERS if self._own.get(name)}
        argv = [*self._program, "-p", "--restricted", "--strict-mcp-config", "--tools=", "--verbose"]
        argv += [
            "--no-session-persistence",
            "--output-format=stream-json",
            "--settings",
            json.dumps(settings),
        ]
        env = self._with_address(self.variables, url) | {"CLAUDE_CODE_MAX_RETRIES": "2"}
        return Invocation(tuple(argv), "Say OK.", env | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"})

    def _with_address(self, env: Mapping[str, str], url: str) -> dict[str, str]:
        # Foundry refuses an address together with a resource.
        kept = {name: value for name, value in env.items() if name != "ANTHROPIC_FOUNDRY_RESOURCE"}
        return kept | {self._service.url_variable: url}

    def upstream(self, sample: ModelRequest, path: str) -> str:
        if address := self.variables.get(self._service.url_variable):
            return address
        if self._cloud == "BEDROCK":
            return f"https://bedrock-runtime.{self._aws_region(sample)}.amazonaws.com"
        if self._cloud == "FOUNDRY":
            resource = self.variables.get("ANTHROPIC_FOUNDRY_RESOURCE")
            return f"https://{resource}.services.ai.azure.com/anthropic"
        if self._cloud == "VERTEX":
            region = path.split("/")[4]
            hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
            return f"https://{hosts.get(region, f'{region}-aiplatform')}.googleapis.com/v1"
        return "https://api.anthropic.com"

    def _aws_region(self, sample: ModelRequest) -> str:
        named = self.variables.get("AWS_REGION") or self.variables.get("AWS_DEFAULT_REGION")
        return sample.aws_scope[0] if sample.aws_scope else named or "us-east-1"

    def aws(self) -> AwsLogin:
        if not (command := self._own.get("awsCredentialExport")):
            return AwsLogin()
        done = subprocess.run(command, shell=True, input="", capture_output=True, text=True, timeout=120)
        printed = event(done.stdout)
        match printed.get("Credentials", printed) if isinstance(printed, dict) else None:
            case {"AccessKeyId": str(key), "SecretAccessKey": str(secret), **rest}:
                return AwsLogin(keys=(key, secret, str(rest.get("SessionToken") or "")))
        raise LoopError("awsCredentialExport printed no credentials. Renew the cloud's credentials.")

    def point_at(self, url: str, sample: ModelRequest, home: Path) -> dict[str, str]:
        env = self._with_address({k: v for k, v in self.variables.items() if _SETTINGS.fullmatch(k)}, url)
        betas = sample.headers.get("anthropic-beta", "")
        if self._cloud:
            env |= dict.fromkeys(
                (f"CLAUDE_CODE_USE_{self._cloud}", f"CLAUDE_CODE_SKIP_{self._cloud}_AUTH"), "1"
            )
        if self._cloud == "BEDROCK":
            env["AWS_REGION"] = self._aws_region(sample)
        elif self._cloud == "VERTEX":
            env["ANTHROPIC_VERTEX_PROJECT_ID"] = sample.path.split("/")[2]
        elif self._cloud == "FOUNDRY":
            env["ANTHROPIC_FOUNDRY_API_KEY"] = _PLACEHOLDER
        elif "oauth-" in betas:
            # A subscription has requests of its own kind, and its plan chooses the default model.
            env["CLAUDE_CODE_OAUTH_TOKEN"] = _PLACEHOLDER
            env.setdefault("ANTHROPIC_MODEL", sample.model + "[1m]" * ("context-1m" in betas))
        else:
            env["ANTHROPIC_AUTH_TOKEN"] = _PLACEHOLDER
        # The repository's tests may call a model themselves, and must not find ours.
        (home / "shell.sh").write_text(f"unset {' '.join(env)}\n")
        return env | {"CLAUDE_ENV_FILE": str(home / "shell.sh")}
