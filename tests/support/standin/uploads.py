"""Attachments. The site redirects to its storage, and wants the token for a private repository's files."""

import re
import uuid

from .wire import Response


def add(hub, repo, name, data):
    is_image = name.endswith(".png")
    key = str(uuid.uuid4()) if is_image else f"{next(hub.ids)}/{name}"
    hub.uploads[key] = repo, data
    return f"{hub.origin}/user-attachments/{'assets' if is_image else 'files'}/{key}"


def _signed(hub, key):
    return f"{hub.storage_origin}/uploads/{key}{'' if '/' in key else '.png'}?a=1&sig=signed"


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
    return Response(200, hub.uploads[request.path.removeprefix("/uploads/").removesuffix(".png")][1])
