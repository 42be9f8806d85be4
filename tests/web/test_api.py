import os
import pty
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from openapi_spec_validator import validate

from tests.support.loop import eventually, replies
from tests.web.serving import plant


def test_the_api_shows_an_item_and_steers_it(serve, loop, issue):
    issue.comment("the-loop do\n$ printf 'one \\033[31mred\\033[0m line\\n'")
    loop.poll()
    server, ref = serve(loop), loop.ref(issue)
    validate(server.description)

    assert server.get("instance")["managed"] == [ref]
    (record,) = server.get("work-items")["items"]
    assert record["poll"]["lastPolledAt"] and "lastPolledAt" not in loop.record(issue)["poll"]
    assert server.get("overview", text="GREET user")["matching"] == {"person": 1}
    assert server.get("overview", text="farewell")["status"]["items"] == []
    detail = server.get("work-item", ref=ref)
    assert detail["output"] == "one red line"
    assert "the agent began a turn" in [moment["text"] for moment in detail["timeline"]]
    assert [line["event"] for line in server.get("events", event="turn.*", limit=1)["events"]] == [
        "turn.ended"
    ]
    days = server.get("spend", days=7)["days"]
    assert (len(days), sum(day["turns"] for day in days)) == (7, 1)
    metrics = server.send("GET", "/metrics").text.splitlines()
    assert {"the_loop_healthy 1", 'the_loop_items{next="person"} 1', "the_loop_turns 1"} <= set(metrics)

    assert server.control(ref, "pause")["control"]["actor"] == "api"
    assert loop.record(issue)["control"]["command"] == "pause"
    server.control(ref, "stop")
    assert "cannot pause" in server.control(ref, "pause", 409)["error"]
    server.control(ref, "do")
    eventually(lambda: len(loop.turns()) == 2)  # with no cycle


def test_only_the_token_from_our_own_host_and_origin_gets_in(serve, loop):
    server = serve(loop, "--allow-host", "Loop.example")
    assert server.token_file.stat().st_mode & 0o777 == 0o600
    assert server.token not in str(server.serving)
    for path, methods in server.description["paths"].items():
        for method in methods.keys() - {"parameters"} if path != "/webhook" else ():
            server.call(method.upper(), path.format(number=0), 401, headers={"Authorization": None})
    for path in ("/metrics", "/api/v1/openapi.json"):
        assert server.send("GET", path, {"Authorization": "Bearer wröng"}).status_code == 401
    for headers, status in [
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.rebound.example:80"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": server.url}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "loop.example", "Origin": "https://loop.example"}, 200),
        ({"Origin": "https://loop.example"}, 200),
    ]:
        server.call("GET", "/api/v1/instance", status, headers=headers)
    page = server.send("GET", "/", {"Authorization": None})
    assert page.ok and page.headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_an_agent_cannot_read_the_token(serve, make_loop, issue):
    loop = make_loop(sandbox={"enabled": True})
    loop.configure(agent={"command": ["sh", "-c", f"cat {serve(loop).token_file} || echo Hidden."]})
    issue.comment("the-loop do")
    loop.poll()
    assert replies(issue) == ["Hidden."]


def test_bad_input_gets_a_json_error_that_names_the_cause(serve, loop):
    server = serve(loop)
    for name, query, status, cause in [
        ("work-item", {}, 400, "`ref`"),
        ("work-item", {"ref": "../../x"}, 400, "is not a ref"),
        ("work-item", {"ref": "github:not/ours#1"}, 404, "repositories"),
        ("work-items", {"limit": 0}, 400, "limit"),
        ("events", {"levle": "info"}, 400, "levle"),
        ("events", {"event": "nonesuch"}, 400, "no event is called"),
        ("instances/0/instance", {}, 404, "no instance 0"),
    ]:
        assert cause in server.get(name, status, **query)["error"]
    assert "command" in server.control("github:octo/repo#1", "merge", 400)["error"]
    for body, status in [(b"\xff", 400), (b"[" * 50_000, 400), (b" " * 70_000, 413)]:
        server.call("POST", "/api/v1/control", status, data=body)
    assert server.send("GET", "/nowhere").json()["error"]
    loop.config.write_text("repositries: []")
    assert "Did you mean" in server.get("instance", 503)["error"]
    assert str(loop.config) not in server.hook(b"{}", 503, secret=None)["error"]


def test_a_scope_edit_keeps_the_file_and_takes_effect(serve, loop, issue, tmp_path):
    real = loop.config.rename(tmp_path / "dotfiles.yaml")
    loop.config.symlink_to(real)
    real.write_text(f"# Mine\n{real.read_text()}\n# The end\n")
    real.chmod(0o600)
    server = serve(loop)
    assert server.scope(mode="locked")["mode"] == "locked"
    assert "locked" in server.control(loop.ref(issue), "do", 409)["error"]
    assert server.scope(add=[loop.ref(issue)])["managed"] == [loop.ref(issue)]
    before = real.read_text()
    server.scope(400, mode="addressed", remove=[loop.ref(issue)])
    server.scope(404, add=["github:not/ours#1"])
    assert real.read_text() == before
    assert before.startswith("# Mine\n") and before.endswith("\n# The end\n")
    assert loop.config.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    issue.comment("the-loop do")
    loop.poll()
    assert len(loop.turns()) == 1


def test_ten_thousand_items_come_in_pages_and_one_bad_record_hides_no_other(serve, loop):
    for number in range(1, 10_001):
        plant(loop, number, f"Item {number}", "stop" if number % 2 else "pause")
    (loop.root / "portable/github-octo-repo-1.json").write_text("{")
    server = serve(loop)
    page = server.get("work-items", offset=9_990, limit=5)
    assert (page["total"], len(page["errors"])) == (9_999, 1)
    assert [item["ref"] for item in page["items"]] == [f"github:octo/repo#{n}" for n in range(9_992, 9_997)]
    board = server.get("overview", limit=10)
    assert (board["matching"], len(board["status"]["items"])) == ({"person": 5_000, "nobody": 4_999}, 20)


@pytest.fixture
def impostor():
    """Redirects under /moved, and elsewhere answers with the wrong shape."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(307 if self.path.startswith("/moved") else 200)
            self.send_header("Location", "/followed")
            self.end_headers()
            self.wfile.write(b'{"name": 7}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", paths
        server.shutdown()


def test_another_instance_is_read_and_steered_and_one_that_is_down_says_so(serve, make_loop, issue, impostor):
    far, (fake, paths) = make_loop("far", instance={"name": "far"}), impostor
    issue.comment("the-loop do")
    far.poll()
    there = serve(far)
    wrong = far.folder / "wrong-token"
    wrong.write_text("x" * 43)
    others = [(there.url, there.token_file), (there.url, wrong), (fake, wrong), (f"{fake}/moved/", wrong)]
    here = serve(make_loop("near"), *(word for other in others for word in ("--instance", *other)))

    assert here.get("instances")["urls"] == [there.url, there.url, fake, f"{fake}/moved"]
    assert here.get("instances/0/work-item", ref=far.ref(issue)) == there.get("work-item", ref=far.ref(issue))
    here.control(far.ref(issue), "stop", via="instances/0/")
    assert far.record(issue)["control"]["command"] == "stop"
    here.control(far.ref(issue), "pause", 409, via="instances/0/")
    assert here.scope(via="instances/0/", mode="addressed")["name"] == "far"
    assert here.get("instance")["mode"] == "open"

    for number, cause in [(1, "answered 401"), (2, "does not answer as"), (3, "redirects")]:
        assert cause in here.get(f"instances/{number}/instance", 502)["error"]
    assert "/followed" not in paths
    there.process.kill()
    there.process.wait()
    assert "cannot be reached" in here.get("instances/0/overview", 502)["error"]


def test_bad_options_are_refused_before_serving(loop):
    for args, cause in [
        (["--port", 70_000], "--port"),
        (["--host", "é" * 70], "--host"),
        (["--allow-host", "https://loop.example"], "--allow-host"),
        (["--instance", "http://far.example", "token"], "unencrypted"),
        (["--instance", "https://far.example/#token=hush", "token"], "plain address"),
        (["--instance", "https://far.example", "missing"], "cannot read missing"),
    ]:
        error = loop.run("serve", *args, code=2).stderr
        assert cause in error and "hush" not in error
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in loop.run("serve", "--port", taken.getsockname()[1], code=1).stderr


def test_a_terminal_gets_a_link_with_the_token_which_outlives_a_restart(serve, loop):
    token, (screen, terminal) = serve(loop).token, pty.openpty()
    process = loop.start("serve", "--port", 0, stdout=terminal)
    os.close(terminal)
    try:
        with open(screen) as lines:
            assert lines.readline().endswith(f"/#token={token}\n")
    finally:
        process.kill()
        process.communicate()


def test_without_the_extra_there_is_help_and_advice(loop):
    script = (
        "import sys; sys.modules.update(flask=None, waitress=None, werkzeug=None); import the_loop.__main__"
    )

    def run(*args):
        return subprocess.run(
            [sys.executable, "-c", script, "serve", *args], env=loop.env, capture_output=True
        )

    assert b"Example:" in run("--help").stdout
    assert (done := run()).returncode == 2 and b"pipx install --force '.[web]'" in done.stderr


def test_the_events_of_a_pull_request_are_those_of_its_item(serve, loop, repo, issue):
    issue.comment("the-loop do\n$ touch a; echo Done.")
    loop.poll()
    server = serve(loop)
    of_pull, of_issue = (server.get("events", ref=loop.ref(each))["events"] for each in (*repo.pulls, issue))
    assert of_pull == of_issue != []
