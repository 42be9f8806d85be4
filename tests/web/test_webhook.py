import socket
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import psutil
import pytest
from the_loop.state.files import lock
from the_loop.web.webhook_trigger import BURST, WebhookTrigger

from tests.support.loop import LABEL, eventually, replies


def settle(hub):
    """Until the forge has heard nothing for a while."""
    count = None
    while count != (count := len(hub.requests)):
        time.sleep(1)


def test_a_ring_delivers_a_comment_that_the_lists_do_not_show_yet(serve, loop, repo, hub):
    server = serve(loop, "--webhook")
    loop.poll()
    issue = repo.open_issue("New", labels=[LABEL])
    issue.comment("the-loop do\n$ echo Heard.", lag=3600)
    assert server.ring(issue) == {"ref": loop.ref(issue)}
    eventually(lambda: replies(issue) == ["Heard."])
    eventually(lambda: not psutil.Process(server.process.pid).children())  # not even a zombie

    for _ in range(3):  # as our own posts do
        server.ring(issue)
    settle(hub)
    assert len(loop.turns()) == 1
    assert replies(issue) == ["Heard."]


def test_rings_outlast_a_running_cycle_that_clears_the_note_and_become_one(serve, loop, running, hub):
    server = serve(loop)
    with lock(loop.root / "local/locks/cycle.lock"):
        running.comment("$ echo Late.", lag=3600)
        hub.requests.clear()
        for _ in range(30):
            server.ring(running)
        time.sleep(0.3)
        for note in loop.root.glob("local/reread/*"):
            note.unlink()
    eventually(lambda: replies(running)[-1] == "Late.")
    settle(hub)
    assert 1 <= sum(request.path.endswith("/issues/comments") for request in hub.requests) <= 2


def test_a_webhook_and_a_poll_racing_on_one_comment_deliver_it_once(serve, loop, running):
    server = serve(loop)
    for number in range(3):
        comment = running.comment(f"$ echo Answer {number}.")
        poll = loop.start("poll-once")
        while poll.poll() is None:
            server.ring(running)
            time.sleep(0.2)
        poll.communicate()
        eventually(lambda comment=comment: comment.node_id in loop.record(running)["poll"]["seenComments"])
    loop.quiesce()
    assert replies(running)[1:] == ["Answer 0.", "Answer 1.", "Answer 2."]
    assert len(loop.turns()) == 4


def test_a_ring_for_an_item_that_is_not_watched_reads_no_thread_and_leaves_no_state(serve, loop, repo, hub):
    server, chat = serve(loop), repo.open_issue("Chat", author="mallory")
    loop.poll()
    hub.requests.clear()
    assert server.ring(chat, "other/repo") == {"ref": None}
    server.ring(chat, secret="wrong", status=403)
    server.ring(chat, secret=None, status=403)
    server.hook(b"not JSON", status=403)
    server.hook(b" " * (25 * 2**20 + 1), status=413)
    assert not hub.requests
    server.ring(chat)
    eventually(lambda: hub.requests)
    settle(hub)
    assert not any(request.path.endswith(f"/{chat.number}/comments") for request in hub.requests)
    assert not list(loop.root.rglob(f"{loop.slug(chat)}.*"))


def test_endless_ringing_spends_a_fifth_of_the_rate_limit():
    bell, spent = WebhookTrigger(None, print), 0
    at = began = time.monotonic() + 86400  # a quiet day saves up no more than the burst
    while at < began + 3600:
        at += 0.1 + bell.spend(7, at)
        spent += 7
    assert 1000 < spent <= 1000 + BURST + 7


def test_without_a_secret_only_the_webhook_is_off(serve, loop, issue, tmp_path):
    assert "needs a secret" in loop.run("serve", "--webhook", code=2).stderr
    server = serve(loop, secret="")
    assert "is off" in server.ring(issue, secret="", status=403)["error"]
    assert server.get("instance")["mode"] == "open"

    file = tmp_path / "secret"
    file.write_text("\n")
    assert str(file) in loop.run("serve", "--webhook-secret-file", file, code=2).stderr
    file.write_bytes("\ufeffsaved on Windows\r\n".encode())
    serve(loop, "--webhook-secret-file", file).ring(issue, secret="saved on Windows")


@pytest.mark.parametrize("said", [b"", b"POST /webhook HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"])
def test_idle_connections_do_not_keep_a_webhook_out(loop, issue, serve, said):
    server = serve(loop)
    server.http.close()
    address = urlsplit(server.url)
    with ExitStack() as idle:
        for _ in range(300):
            idle.enter_context(socket.create_connection((address.hostname, address.port))).sendall(said)
        assert server.ring(issue, repo="octo/other") == {"ref": None}
