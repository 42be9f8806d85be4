"""Which addresses a token may be sent to."""

import re
from urllib.parse import SplitResult, urlsplit


def plain_url(text: str) -> SplitResult | None:
    """Without its last slash. None unless it has a host, and no login, query or fragment."""
    url = text.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        return parts if parts.hostname and parts.port != 0 and not re.search(r"[@?#\\\s]", url) else None
    except ValueError:
        return None


def may_carry_token(url: SplitResult) -> bool:
    """It is encrypted, or stays on this machine."""
    is_loopback = re.fullmatch(r"localhost|::1|127(\.[0-9]{1,3}){3}", url.hostname or "") is not None
    return url.scheme == "https" or (url.scheme == "http" and is_loopback)
