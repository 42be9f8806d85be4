"""GitHub's uploads, which its API does not serve. Only older addresses name their repository."""

import re
from urllib.parse import urlsplit

from the_loop.forge.github_like.rest import Rest, file_of
from the_loop.forge.protocol import Download, Refused
from the_loop.model.refs import REPOSITORY_PATTERN

_UUID = r"[0-9a-f-]{36}"
_MEDIA = rf"/(?:user-attachments/assets|{REPOSITORY_PATTERN}/assets/\d+|storage/user/\d+/files)/{_UUID}"
_FILE = rf"/(?:user-attachments|{REPOSITORY_PATTERN})/files/\d+/[^/?#\\]+"
_OLD_MEDIA = r"https://(?:private-)?user-images\.githubusercontent\.com/\d+/[\w.-]+(?:\?jwt=[\w.-]+)?"


def _site(api_url: str) -> str:
    scheme, host = urlsplit(api_url)[:2]
    return f"{scheme}://{host if api_url.endswith('/api/v3') else host.removeprefix('api.')}"


def is_attachment(api_url: str, url: str) -> bool:
    is_plain = not re.search(r"(?i)/(?:\.|%2e){1,2}(?:/|$)", url)  # or it could lead to any page
    site = _site(api_url)
    old = f"|{_OLD_MEDIA}" if site == "https://github.com" else ""
    return is_plain and bool(re.fullmatch(rf"{re.escape(site)}(?:{_MEDIA}|{_FILE}){old}", url))


def download(forge: Rest, repo: str, url: str, most: int, *, is_private: bool) -> Download:
    """Unless the repository is private, only what anyone could download."""
    site = _site(forge.base)
    named = re.match(rf"/({REPOSITORY_PATTERN})/(?:assets|files)/\d+/", url.removeprefix(site))
    is_foreign = named is not None and named[1].lower() != repo.lower()
    with_token = is_private and url.startswith(f"{site}/") and not is_foreign
    if with_token and re.fullmatch(_MEDIA, url.removeprefix(site)):
        # The site takes no fine-grained token, but rendered Markdown has a signed address for an image.
        data = {"text": f"![]({url})", "mode": "gfm", "context": repo}
        html = forge.send("POST", forge.url("/markdown"), data).body.decode(errors="replace")
        signed = re.search(rf'src="([^"]+{url[-36:]}[^"]*\?[^"]+)"', html)
        if signed:
            from html import unescape  # late, to keep a quiet cycle fast

            url, with_token = unescape(signed[1]), False
    if file := file_of(forge.download(url, most, with_token=with_token)):
        return file
    raise Refused("the forge answers with a web page")
