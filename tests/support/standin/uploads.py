"""Attachments. The site redirects to its storage, and wants the token for a private repository's files."""

import re
import uuid

from .wire import Response


def add(hub, repo, name, data, by):
    is_image = name.endswith(".png")
    key = str(uuid.uuid4()) if is_image else f"{next(hub.ids)}/{name}"
    stored = (
        f"{hub.user(by).id}/{next(hub.ids)}-{key}.png"
        if is_image
        else f"github-production-repository-file-5c1aeb/{repo.id}/{key.partition('/')[0]}"
    )
    hub.uploads[key] = repo, data, f"/{stored}"
    return f"{hub.origin}/user-attachments/{'assets' if is_image else 'files'}/{key}"


def _signed(hub, key):
    return f"{hub.storage_origin}{hub.uploads[key][2]}?a=1&sig=signed"


def key_at(hub, path):
    return next((key for key, (_, _, stored) in hub.uploads.items() if stored == path), None)


def redirect(hub, request):
    key = request.path.split("/", 3)[3]
    has_token = request.headers.get("Authorization") == f"Bearer {hub.token}" and not hub.fine_grained
    if key in hub.uploads and (has_token or not hub.uploads[key][0].settings.get("private", True)):
        return Response(302, headers={"Location": _signed(hub, key)})
    return Response(404, b"Not Found")


def render_images(hub, text):
    keys = (key for key in re.findall(r"!\[\]\(\S+/assets/(\S+)\)", text) if key in hub.uploads)
    html = "".join(f'<img src="{_signed(hub, key).replace("&", "&amp;")}" alt="">' for key in keys)
    return Response(200, html.encode(), {"Content-Type": "text/html"})


def download(hub, request):
    if "Authorization" in request.headers or request.query.get("sig") != "signed":
        return Response(403, b"Only one auth mechanism allowed")
    key = key_at(hub, request.path)
    named = {"Content-Disposition": f"attachment;filename={key.partition('/')[2]}"} if "/" in key else {}
    return Response(200, hub.uploads[key][1], named)
