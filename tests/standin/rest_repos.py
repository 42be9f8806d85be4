"""Routes for the token's user, a repository and its labels."""

import re

from . import render
from .rest import Routes
from .wire import Refusal, invalid, reply

routes = Routes()


@routes("GET", "/user")
def get_user(call):
    return reply(render.profile(call.hub, call.login))


@routes("GET", "~")
def get_repository(call):
    return reply(render.repository(call.repo))


@routes("GET", "~/labels/{name}")
def get_label(call, name):
    if not (label := call.repo.find_label(name)):
        raise Refusal(404, "Not Found")
    return reply(render.label(call.repo, label.name))


@routes("POST", "~/labels")
def create_label(call):
    if not call.repo.can_push:
        raise Refusal(404, "Not Found")
    name = call.text("Label", "name", longest=50)
    description = call.text("Label", "description", required=False, longest=100)
    color = call.json.get("color", "ededed")
    if not re.fullmatch("[0-9a-fA-F]{6}", color):
        raise invalid("Label", "invalid", field="color")
    if call.repo.find_label(name):
        raise invalid("Label", "already_exists", field="name")
    return reply(render.label(call.repo, call.repo.add_label(name, color, description).name), 201)
