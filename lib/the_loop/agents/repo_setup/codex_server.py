"""An entry of `mcp_servers` in `.codex/config.toml`. With one that it cannot read, Codex would not start."""

from typing import Annotated

from msgspec import Meta, Struct

_Seconds = Annotated[float, Meta(ge=0, le=10**6)]


class CodexServer(Struct, frozen=True, omit_defaults=True):
    """Other keys are dropped. `required` is one of them, since a turn goes on without a server."""

    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    bearer_token_env_var: str = ""
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    http_headers_helper: Annotated[str, Meta(pattern=r"\S")] = ""
    enabled: bool = True
    enabled_tools: list[str] | None = None
    disabled_tools: list[str] = []
    startup_timeout_sec: _Seconds | None = None
    startup_timeout_ms: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    tool_timeout_sec: _Seconds | None = None

    def __post_init__(self) -> None:
        of_program = self.command or self.args or self.env or self.cwd
        headers = self.http_headers or self.env_http_headers or self.http_headers_helper
        if not (self.command or self.url) or (
            of_program and (self.url or self.bearer_token_env_var or headers)
        ):
            raise ValueError(
                "an MCP server needs either a `command` or a `url`, and only the keys that fit it"
            )
