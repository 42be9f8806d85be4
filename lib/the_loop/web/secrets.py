"""The bearer tokens and the webhook's secret. No error repeats one."""

import re
import secrets
from pathlib import Path

from the_loop.base.errors import InputError
from the_loop.state.files import lock
from the_loop.state.paths import LOCK, WEB_TOKEN


def read_secret(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(4097).strip()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
    if not (0 < len(text) <= 4096 and text.isprintable()):
        raise InputError(f"{path} must hold the secret on one line, and nothing else")
    return text


def read_token(path: Path) -> str:
    if not re.fullmatch(r"[\w.~+/=-]{16,}", token := read_secret(path), re.ASCII):
        raise InputError(f"{path} must hold a token of 16 or more letters and digits, as `serve` makes it")
    return token


def own_token(root: Path) -> str:
    """Made on first use."""
    path = WEB_TOKEN.path(root)
    with lock(LOCK.path(root, "web-token")):
        path.touch(0o600)
        if not path.stat().st_size:
            path.write_text(secrets.token_urlsafe(32) + "\n")
    return read_token(path)
