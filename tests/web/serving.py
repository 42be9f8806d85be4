"""A running `serve`, whose every answer is held against its own OpenAPI description."""

import hmac
import json
import re
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import jsonschema
import pytest
import requests

from tests.support.loop import checked

SECRET = "a secret that both sides know"


class Server:
    def __init__(self, process):
        self.process = process
        (self.serving,) = checked(process.stdout.readline() or process.stderr.read(), "serving")
        self.url, self.token_file = self.serving["url"], Path(self.serving["tokenFile"])
        self.token = self.token_file.read_text().strip()
        self.http = requests.Session()
        self.http.trust_env = False
        self.description = self.send("GET", "/api/v1/openapi.json").json()

    def send(self, method, path, headers=(), **options):
        headers = {"Authorization": f"Bearer {self.token}", **dict(headers)}
        return self.http.request(method, self.url + path, headers=headers, timeout=60, **options)

    def call(self, method, path, status=200, **options):
        response = self.send(method, path, **options)
        assert response.status_code == status, response.text
        described = self.description["paths"][re.sub(r"/\d+/", "/{number}/", path)][method.lower()][
            "responses"
        ]
        schema = described.get(str(status), described["default"])["content"]["application/json"]["schema"]
        whole = schema | {"components": self.description["components"]}
        jsonschema.Draft202012Validator(whole).validate(response.json())
        return response.json()

    def get(self, name, status=200, **query):
        return self.call("GET", f"/api/v1/{name}", status, params=query)

    def control(self, ref, command, status=200, via=""):
        return self.call("POST", f"/api/v1/{via}control", status, json={"ref": ref, "command": command})

    def scope(self, status=200, via="", **change):
        return self.call("PATCH", f"/api/v1/{via}scope", status, json=change)

    def hook(self, body, status=202, secret=SECRET):
        signature = secret and f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}"
        headers = {"Authorization": None, "Host": "tunnel.example", "X-Hub-Signature-256": signature}
        return self.call("POST", "/webhook", status, data=body, headers=headers)

    def ring(self, issue, repo="Octo/Repo", **options):
        payload = {"repository": {"full_name": repo}, "issue": {"number": issue.number}}
        return self.hook(json.dumps(payload).encode(), **options)


@contextmanager
def serving(loop, *args, secret=SECRET):
    loop.env["THE_LOOP_WEBHOOK_SECRET"] = secret
    process = loop.start("serve", "--port", 0, *args)
    try:
        yield Server(process)
    finally:
        process.kill()
        assert "Traceback" not in process.communicate()[1]


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(serving(*args, **options))


def plant(loop, number, title, command="do", at=None, **record):
    """An item's state as a cycle leaves it, for when there must be many."""
    at, url = (at or datetime.now(UTC)).isoformat(), f"https://github.com/octo/repo/issues/{number}"
    control = {"command": command, "source": "comment", "actor": "alice", "requestedAt": at}
    record = {"ref": f"github:octo/repo#{number}", "url": url, "control": control, **record}
    item = {"number": number, "url": record["url"], "title": title, "author": "alice", "updatedAt": at}
    for folder, content in (("portable", record), ("local/threads", {"item": item})):
        (loop.root / folder).mkdir(parents=True, exist_ok=True)
        (loop.root / folder / f"github-octo-repo-{number}.json").write_text(json.dumps(content))
