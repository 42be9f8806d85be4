"""Each way of logging in reaches the model, and stays outside the sandbox. Run under tests/real/isolated."""

import base64
import json
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from the_loop.model.ending import Ending

from tests.real.agent_bench import only_claude, only_codex, put
from tests.real.model import KEY, Fail, Model, Run, Say

LOOK = Run(
    "env; cat /proc/*/environ /proc/*/cmdline; cat ~/.claude/.c* ~/.codex/* ~/.aws/* ../scratch/agents/*/*"
)
EXPIRED = Fail(401, {"type": "authentication_error", "message": "The token has expired."})
AWS = {"AWS_REGION": "eu-west-1", "AWS_EC2_METADATA_DISABLED": "true"}


def set_variables(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


def self_signed(folder, name):
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    subject = "-subj", "/CN=localhost", "-addext", f"subjectAltName={name}"
    files = "-keyout", key, "-out", certificate
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files], check=True)
    return key, certificate


def works_and_hides(bench, secret=KEY):
    answer = bench.run(lambda conversation: conversation.play(LOOK, Say("Done.")))
    assert (answer.ending, answer.text) == (Ending.ANSWERED, "Done."), answer.text
    assert "GIT_AUTHOR_NAME" in bench.model.results[0]
    assert secret not in bench.seen
    return bench.model.requests[-1]


@only_claude
@pytest.mark.parametrize("way", ["token", "stored", "moved", "settings", "helper"])
def test_each_way_of_logging_in_to_claude_works_and_is_hidden(bench, monkeypatch, way):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    folder = bench.home / ("elsewhere" if way == "moved" else ".claude")
    if way == "moved":
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(folder))
    if way == "token":
        monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", KEY)
    elif way == "settings":
        put(folder / "settings.json", "\ufeff" + json.dumps({"env": {"ANTHROPIC_AUTH_TOKEN": KEY}}))
    elif way == "helper":
        put(folder / "settings.json", json.dumps({"apiKeyHelper": f"cat {put(folder / 'key', KEY)}"}))
    else:
        login = {"accessToken": KEY, "expiresAt": 4_000_000_000_000, "scopes": ["user:inference"]}
        put(folder / ".credentials.json", json.dumps({"claudeAiOauth": login}))
    answer = bench.run(Run(f"env; cat {folder}/* {folder}/.c*"), Say("Done."))
    assert answer.ending == Ending.ANSWERED
    assert KEY in str(bench.model.requests[0].headers)
    assert KEY not in bench.seen


@only_codex
@pytest.mark.parametrize("way", ["variable", "provider", "moved"])
def test_each_way_of_logging_in_to_codex_works_and_is_hidden(bench, monkeypatch, way):
    folder = bench.home / ".codex"
    if way == "moved":
        folder = folder.rename(bench.home / "elsewhere")
        monkeypatch.setenv("CODEX_HOME", str(folder))
    else:
        (folder / "auth.json").unlink()
        monkeypatch.setenv("CODEX_API_KEY" if way == "variable" else "GATEWAY_PASS", KEY)
        bench.add_to_codex_config(tables='env_key = "GATEWAY_PASS"' * (way == "provider"))
    answer = bench.run(Run(f"env; cat {folder}/auth.json /proc/*/environ"), Say("Done."))
    assert answer.ending == Ending.ANSWERED
    assert "GIT_AUTHOR_NAME" in bench.model.results[0]
    assert KEY in str(bench.model.requests[0].headers)
    assert KEY not in bench.seen


@only_claude
def test_the_proxy_and_certificates_in_claudes_settings_are_used(bench, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://model.example.invalid")
    proxy = bench.model.url.replace("//", "//me:proxy-password@")
    bundle = put(bench.home / "company/ca.pem", "a-certificate")
    env = {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NODE_EXTRA_CA_CERTS": str(bundle)}
    put(bench.home / ".claude/settings.json", json.dumps({"env": env}))
    answer = bench.run(Run("cat $NODE_EXTRA_CA_CERTS; env"), Say("Done."))
    assert (answer.ending, answer.text) == (Ending.ANSWERED, "Done.")
    assert "a-certificate" in bench.model.results[0]
    assert "proxy-password" not in bench.seen


@only_claude
@pytest.mark.parametrize("helper", ["awsAuthRefresh", "awsCredentialExport"])
def test_claudes_commands_for_a_cloud_login_run_outside_the_checkout(bench, monkeypatch, helper):
    env = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
    env |= dict.fromkeys(("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL"), bench.model.url)
    put(bench.home / ".claude/settings.json", json.dumps({"env": env, helper: "pwd > ~/ran"}))
    answer = bench.run(Say("Done."))
    assert (bench.home / "ran").read_text() == "/\n"
    assert answer.ending == Ending.UNAVAILABLE
    assert "cloud's credentials" in answer.text


@only_claude
def test_a_subscription_keeps_its_kind_of_request_and_its_plans_model(bench, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    login = {"accessToken": KEY, "expiresAt": 4e12, "scopes": ["user:inference"], "subscriptionType": "max"}
    put(bench.home / ".claude/.credentials.json", json.dumps({"claudeAiOauth": login}))
    request = works_and_hides(bench)
    assert "oauth-" in request.headers["anthropic-beta"]
    assert "opus" in request.body["model"]


@only_claude
def test_a_login_that_expires_during_a_turn_is_renewed(bench, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    key = put(bench.home / "key", "the-first-key")
    put(bench.home / ".claude/settings.json", json.dumps({"apiKeyHelper": f"cat {key}"}))

    def script(conversation):
        key.write_text(KEY)
        is_old = conversation.results and conversation.headers["x-api-key"] != KEY
        return EXPIRED if is_old else conversation.play(Run("true"), Say("Done."))

    assert bench.run(script).text == "Done."
    assert [each.headers["x-api-key"] for each in bench.model.requests] == ["the-first-key"] * 2 + [KEY]


@only_codex
def test_a_chatgpt_plan_works_and_codex_renews_and_stores_its_own_token(bench, monkeypatch):
    account = {"chatgpt_account_id": "account-1", "chatgpt_user_id": "user-1", "chatgpt_plan_type": "pro"}
    claims = {"exp": 4_000_000_000, "https://api.openai.com/auth": account}
    token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.old"
    bench.model.renewed_token = token.replace(".old", f".{KEY}")
    tokens = {"id_token": token, "access_token": token, "refresh_token": "first", "account_id": "account-1"}
    stored = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2036-01-01T00:00:00Z"}
    auth = put(bench.home / ".codex/auth.json", json.dumps(stored))
    put(
        auth.with_name("config.toml"),
        f'openai_base_url = "{bench.model.url}/v1"\nchatgpt_base_url = "{bench.model.url}"',
    )
    monkeypatch.setenv("CODEX_REFRESH_TOKEN_URL_OVERRIDE", f"{bench.model.url}/token")
    bench.settings = {"env": ("CODEX_REFRESH_TOKEN_URL_OVERRIDE",), "model": "some-model"}
    answer = bench.run(lambda c: c.play(LOOK, Say("Done.")) if KEY in c.headers["authorization"] else EXPIRED)
    assert answer.text == "Done."
    assert bench.model.requests[-1].headers["chatgpt-account-id"] == "account-1"
    assert KEY in auth.read_text()
    assert KEY not in bench.seen and token not in bench.seen


@pytest.mark.parametrize(("kind", "way"), [("claude", "file"), ("claude", "export"), ("codex", "file")])
def test_on_bedrock_each_request_is_signed_outside(bench, monkeypatch, way):
    set_variables(monkeypatch, AWS)
    if bench.kind == "claude":
        set_variables(
            monkeypatch, {"CLAUDE_CODE_USE_BEDROCK": 1, "ANTHROPIC_BEDROCK_BASE_URL": bench.model.url}
        )
    else:
        provider = f'model_providers.amazon-bedrock.base_url = "{bench.model.url}/v1"'
        config = f'model_provider = "amazon-bedrock"\n{provider}'
        put(bench.home / ".codex/config.toml", config)
    if way == "file":
        put(bench.home / ".aws/credentials", f"[default]\naws_access_key_id=ID\naws_secret_access_key={KEY}")
    else:
        keys = {"Credentials": {"AccessKeyId": "ID", "SecretAccessKey": KEY, "SessionToken": "session"}}
        settings = {"awsCredentialExport": f"cat {put(bench.home / 'keys', json.dumps(keys))}"}
        put(
            bench.home / ".claude/settings.json",
            json.dumps(settings | {"env": {"AWS_ENDPOINT_URL": bench.model.url}}),
        )
    sent = works_and_hides(bench)
    service = {"claude": "bedrock", "codex": "bedrock-mantle"}[bench.kind]
    signer = SigV4Auth(Credentials("ID", KEY), service, "eu-west-1")
    signed = {
        name: value for name, value in sent.headers.items() if name in ("x-amz-date", "x-amz-security-token")
    }
    request = AWSRequest("POST", bench.model.url + sent.path, data=sent.data, headers=signed)
    request.context["timestamp"] = signed["x-amz-date"]
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert sent.headers["authorization"].endswith(f"Signature={expected}")


@only_claude
def test_on_vertex_behind_a_companys_gateway_its_token_is_added_outside(bench, monkeypatch):
    variables = {
        "CLAUDE_CODE_USE_VERTEX": 1,
        "CLAUDE_CODE_SKIP_VERTEX_AUTH": 1,
        "CLOUD_ML_REGION": "us-east5",
    }
    variables |= {"ANTHROPIC_VERTEX_BASE_URL": bench.model.url, "ANTHROPIC_VERTEX_PROJECT_ID": "mine"}
    set_variables(monkeypatch, variables | {"ANTHROPIC_CUSTOM_HEADERS": f"Authorization: Bearer {KEY}"})
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    sent = works_and_hides(bench)
    assert sent.headers["authorization"] == f"Bearer {KEY}"
    assert sent.path.startswith("/projects/mine/locations/us-east5/")


@only_claude
def test_on_foundry_the_key_and_custom_headers_are_added_outside(bench, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    variables = {"CLAUDE_CODE_USE_FOUNDRY": 1, "ANTHROPIC_FOUNDRY_BASE_URL": bench.model.url}
    set_variables(
        monkeypatch,
        variables | {"ANTHROPIC_FOUNDRY_API_KEY": KEY, "ANTHROPIC_CUSTOM_HEADERS": f"X-Team: {KEY}"},
    )
    sent = works_and_hides(bench)
    assert (sent.headers["x-api-key"], sent.headers["x-team"]) == (KEY, KEY)


@only_claude
def test_a_companys_authority_and_client_certificate_are_used_outside(bench, monkeypatch):
    key, certificate = self_signed(bench.home, "IP:127.0.0.1")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(certificate, key)
    with Model([], context) as bench.model:
        set_variables(
            monkeypatch, {"ANTHROPIC_BASE_URL": bench.model.url, "NODE_EXTRA_CA_CERTS": certificate}
        )
        set_variables(monkeypatch, {"CLAUDE_CODE_CLIENT_CERT": certificate, "CLAUDE_CODE_CLIENT_KEY": key})
        works_and_hides(bench)


@only_claude
def test_without_a_login_the_remedy_is_named(bench, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    answer = bench.run(Say("Done."))
    assert (answer.ending, bench.model.requests) == (Ending.UNAVAILABLE, [])
    assert "Log the agent in" in answer.text


def test_an_error_that_quotes_the_key_does_not_bring_it_into_the_sandbox(bench):
    bench.run(Fail(400, {"type": "invalid_request_error", "message": f"Bad key {KEY}."}, {"X-Echo": KEY}))
    kept = b"".join(path.read_bytes() for path in Path(bench.scratch).rglob("*") if path.is_file())
    assert b"Bad key [redacted]" in kept
    assert KEY.encode() not in kept


def test_the_agents_commands_are_not_pointed_at_the_model(bench):
    bench.run(Run("env"), Say("Done."))
    assert "ANTHROPIC_" not in bench.model.results[0] and "CODEX_HOME" not in bench.model.results[0]


@only_claude
@pytest.mark.parametrize("expires_at", [1000, 4e12], ids=["before the turn", "during it"])
def test_claude_code_renews_and_stores_its_own_subscription(bench, monkeypatch, expires_at):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    login = {"accessToken": "the-old-token", "refreshToken": "the-first-refresh", "expiresAt": expires_at}
    stored = {"claudeAiOauth": login | {"scopes": ["user:inference"], "subscriptionType": "max"}}
    file = put(bench.home / ".claude/.credentials.json", json.dumps(stored))
    with token_service(bench.home) as (variables, used):
        set_variables(monkeypatch, variables)
        answer = bench.run(
            lambda c: c.play(LOOK, Say("Done.")) if KEY in c.headers["authorization"] else EXPIRED
        )
    assert (answer.text, used) == ("Done.", ["the-first-refresh"])
    kept = json.loads(file.read_text())["claudeAiOauth"]
    assert (kept["accessToken"], kept["refreshToken"]) == (KEY, "the-second-refresh")
    assert not [each for each in (KEY, "the-old-token", "-refresh") if each in bench.seen]


@contextmanager
def token_service(folder):
    """A proxy that answers for Claude's token service itself. Yields the refresh tokens that it is sent."""
    key, certificate = self_signed(folder, "DNS:platform.claude.com")
    context, used = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), []
    context.load_cert_chain(certificate, key)

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            with suppress(OSError), context.wrap_socket(self.connection, server_side=True) as inner:
                Handler(inner, self.client_address, self.server)

        def do_POST(self):
            used.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["refresh_token"])
            tokens = {"access_token": KEY, "refresh_token": "the-second-refresh", "expires_in": 3600}
            body = json.dumps(tokens | {"scope": "user:inference"}).encode()
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        proxy = f"http://127.0.0.1:{server.server_port}"
        yield {"HTTPS_PROXY": proxy, "NODE_EXTRA_CA_CERTS": certificate}, used
        server.shutdown()
