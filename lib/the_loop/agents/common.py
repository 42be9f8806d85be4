"""What the adapters for Claude Code and Codex share."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from the_loop.base.errors import LoopError
from the_loop.model.usage import Usage
from the_loop.sandbox.policy.sandbox_policy import SandboxPolicy

WILDCARD = re.compile(r"[*?\[\]]")


def claude_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CLAUDE_CONFIG_DIR") or _home(environ) / ".claude")


def codex_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CODEX_HOME") or _home(environ) / ".codex")


def _home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or Path.home())


def tighten(policy: SandboxPolicy, read_only: bool) -> SandboxPolicy:
    """With real paths, and the checkout among either the writable or the readable."""
    (checkout,) = _real([policy.checkout])
    scratch = tuple(path for path in _real(policy.writable) if path != checkout)
    readable = dict.fromkeys([*map(Path.resolve, policy.readable), *[checkout] * read_only])
    return replace(
        policy,
        checkout=checkout,
        writable=scratch if read_only else (*scratch, checkout),
        readable=tuple(filter(is_plain, readable)),
        hidden=_real(policy.hidden),
        aliases=tuple(filter(is_plain, policy.aliases)),
    )


def is_plain(path: Path) -> bool:
    """Whether an agent's sandbox would take it as it is written."""
    return str(path).isprintable() and not WILDCARD.search(str(path))


def _real(paths: Iterable[Path]) -> tuple[Path, ...]:
    real = tuple(dict.fromkeys(path.resolve() for path in paths))
    for path in real:
        if WILDCARD.search(str(path)):
            raise LoopError(
                f"The agent's sandbox would take {path} for a pattern. Rename it without * ? [ ]."
            )
    return real


def event(line: str) -> Any:
    """None for a line that is not JSON, such as a warning or the half line that a kill leaves."""
    try:
        return msgspec.json.decode(line)
    except msgspec.DecodeError:
        return None


def since(total: Usage, spent: Usage, at_least: Usage) -> Usage:
    """One run's share of a conversation's running total."""
    return Usage(
        max(total.input_tokens - spent.input_tokens, at_least.input_tokens),
        max(total.output_tokens - spent.output_tokens, at_least.output_tokens),
        round(max(total.usd - spent.usd, at_least.usd), 6),
    )


def no_result(name: str, exit_code: int, stderr: str) -> str:
    return f"{name} exited with status {exit_code} and no result. {stderr.strip()[-2000:]}".strip()


def printable(text: str) -> str | None:
    """Without the control characters by which a model's words could steer a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text).strip() or None
