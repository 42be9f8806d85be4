"""What the adapters for Claude Code and Codex share."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from the_loop.model.usage import Usage


def home_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or Path.home())


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{toml(key)}={toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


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
