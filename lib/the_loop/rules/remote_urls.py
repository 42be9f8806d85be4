"""Where the URL in a `.gitmodules` or `.lfsconfig` leads, and whether that is the forge."""

import re
from urllib.parse import urljoin, urlsplit

_PORTS = {"http": 80, "https": 443}


def resolve_url(url: str, parent: str, forge: str) -> str | None:
    """The URL to fetch from, or None for one that is no server's, such as a local path.

    A relative URL starts from `parent`, that of the repository which names it. `forge` is the site's URL.
    SSH becomes HTTPS, since the toolkit has a token and no key.
    """
    if url.startswith(("./", "../")):
        url = urljoin(f"{parent.rstrip('/')}/", url)
    elif short := re.fullmatch(r"(?:[\w.-]+@)?([\w.-]+):(?!:|//)/?(.+)", url):
        url = f"ssh://{short[1]}/{short[2]}"
    try:
        parts, site = urlsplit(url), urlsplit(forge)
        port = parts.port
    except ValueError:
        return None
    if not parts.hostname or parts.scheme not in ("http", "https", "git", "ssh", "git+ssh"):
        return None
    if parts.scheme not in _PORTS:
        site_url = forge if parts.hostname == site.hostname else f"https://{parts.hostname}"
        return site_url + parts.path
    if parts.hostname == site.hostname and port in (site.port, _PORTS[parts.scheme] if not site.port else -1):
        return f"{site.scheme}://{site.netloc}{parts.path}"
    return url


def is_on_forge(url: str, forge: str) -> bool:
    """Of a resolved URL. Another port or another folder of the same host is another site."""
    return url.startswith(f"{forge}/") and ".." not in url.split("/")
