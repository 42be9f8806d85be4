"""What is particular to GitHub."""

import hmac
import json
import tracemalloc
from urllib.parse import urlencode

import pytest
from the_loop.forge.github_like.webhook import parse_webhook
from the_loop.forge.protocol import Gone, Refused, Unavailable
from the_loop.model.forge_objects import GHOST

from tests.support.standin import GitHub
from tests.support.world import GitHubWorld

REPO = "octo/repo"


def test_enterprise_server_is_asked_under_its_own_paths(tmp_path):
    with GitHub(tmp_path / "hub", prefix="/api/v3") as hub:
        world = GitHubWorld(hub, tmp_path / "root")
        hub.url += "/"
        forge = world.connect()
        hub.url = hub.url.rstrip("/")
        issue = world.issue()
        world.edit_comment(world.comment(issue, "Before"), "After", "carol")
        world.rename("octo/renamed")
        assert forge.with_editors(REPO, forge.comments(issue))[0].editors == ("carol",)
        assert {r.path for r in hub.requests if not r.path.startswith("/api/v3/")} == {"/api/graphql"}


def test_a_deleted_account_and_an_empty_body_are_read(world, forge, repo):
    issue = repo.open_issue("A title", None, author=None)
    issue.comment("Hello", author=None)
    issue.comment("Hello", author="ghost")
    item = forge.item(world.ref(1))[0]
    assert (item.author, item.body) == (GHOST, "")
    assert [comment.author for comment in forge.comments(world.ref(1))] == [GHOST, GHOST]


@pytest.mark.parametrize("renamed", [False, True])
def test_a_transferred_issue_is_gone_even_if_it_keeps_its_number(hub, world, forge, repo, renamed):
    ref = world.issue()
    moved = repo.issues[1].transfer(hub.add_repo("octo/other"))
    if renamed:
        world.rename("octo/renamed")
    assert moved.number == ref.number
    for ask in (forge.item, forge.comments, lambda ref: forge.post(ref, "Hello")):
        with pytest.raises(Gone, match="transferred"):
            ask(ref)
    assert moved.comments == []


def test_a_deleted_issue_is_gone_but_a_comment_in_a_hidden_repository_is_not(world, forge, repo):
    deleted, kept = world.issue(), world.issue()
    number = world.comment(kept, "Hello")
    repo.issues[1].delete()
    with pytest.raises(Gone):
        forge.item(deleted)
    repo.visible = False
    with pytest.raises(Refused) as caught:
        forge.comment(kept, number)
    assert not isinstance(caught.value, Gone)


def test_a_read_only_token_may_not_push(forge, repo):
    repo.can_push = False
    assert forge.repository(REPO).can_push is False


def test_the_token_may_push_to_its_owners_own_fork(world, forge, repo):
    fork = repo.fork("alice")
    fork.commit("topic", {"a.txt": "a"})
    repo.open_pull("A change", "topic", head_repo=fork, maintainer_can_modify=False)
    assert forge.item(world.ref(1))[0].pull.can_push is True


def test_a_backlog_of_a_thousand_is_read_whole_while_items_are_closed(hub, forge, repo):
    issues = []
    for n in range(1000):
        issues.append(repo.open_issue(f"Item {n}", labels=["Go"]))
        hub.advance(60)
    hub.on_request = lambda request, when: when == "after" and issues[len(hub.requests)].close()
    assert [item.number for item in forge.labelled(REPO, "go")] == list(range(1, 1001))
    assert len(hub.requests) == 11


def test_editors_are_asked_for_a_hundred_at_a_time(hub, world, forge, repo):
    issue = repo.open_issue("A title")
    comments = [issue.comment("Before") for _ in range(150)]
    hub.advance(1)
    for comment, editor in zip(comments, ["bob", "helper[bot]", None] * 50, strict=True):
        comment.edit("After", editor)
    thread = forge.comments(world.ref(1))
    comments[0].delete()
    hub.requests.clear()
    editors = [comment.editors for comment in forge.with_editors(REPO, thread)]
    assert editors == ([("bob",), ("helper[bot]",), (GHOST,)] * 50)[1:]
    assert sum(request.path == "/graphql" for request in hub.requests) == 2


def test_an_editor_is_never_paired_with_someone_elses_text(world, forge):
    issue = world.issue()
    number = world.comment(issue, "Hello", "alice")
    world.edit_comment(number, "Carol's words", "carol")
    stale = forge.comments(issue)
    world.edit_comment(number, "Alice's words", "alice")
    assert [(c.body, c.editors) for c in forge.with_editors(REPO, stale)] == [("Alice's words", ("alice",))]


def test_edits_to_a_review_and_to_its_last_note_are_found(world, forge, repo):
    pull = world.pull()
    world.review(pull, "Left alone", notes=[(1, "Fine")])
    world.review(pull, "Before", notes=[(1, "Note")] * 101)
    review = repo.issues[1].reviews[1]
    review.edit("After", "carol")
    review.notes[100].edit("Changed", "dave")
    assert [r.editors for r in forge.with_editors(REPO, forge.reviews(pull)[0])] == [(), ("carol", "dave")]


@pytest.mark.parametrize(
    "body",
    [b'{"errors": [{"message": "Timeout"}]}', b'{"data": {"nodes": []}}', b'{"data": {"nodes": [{}]}}'],
)
def test_a_failed_question_about_editors_is_never_taken_for_no_editors(hub, world, forge, body):
    issue = world.issue()
    world.edit_comment(world.comment(issue, "Before"), "After", "carol")
    hub.fail("POST", "/graphql", 200, body=body)
    with pytest.raises(Unavailable):
        forge.with_editors(REPO, forge.comments(issue))


def test_the_rate_limit_of_graphql_is_waited_for_too(hub, world, forge):
    issue = world.issue()
    item = forge.item(issue)[0]
    hub.rate_limit(reset_in=600)
    with pytest.raises(Unavailable):
        forge.with_edits(issue, item)
    hub.requests.clear()
    with pytest.raises(Unavailable, match="rate limit"):
        world.connect().with_edits(issue, item)
    assert hub.requests == []


def test_the_tag_of_reviews_covers_every_page_of_both_lists(hub, world, forge, repo):
    pull = world.pull()
    for _ in range(100):
        world.review(pull, "Full page")
    tag = forge.reviews(pull)[1]
    world.review(pull, "On the second page", notes=[(1, "Note")] * 101)
    reviews, tag = forge.reviews(pull, tag)
    assert len(reviews) == 101
    hub.requests.clear()
    assert forge.reviews(pull, tag) == (None, tag)
    assert [request.status for request in hub.requests] == [304] * 4
    repo.issues[1].reviews[-1].notes[-1].edit("Edited")
    assert forge.reviews(pull, tag)[0][-1].notes[-1].body == "Edited"


def test_a_review_that_is_submitted_while_being_read_never_comes_without_its_notes(hub, world, forge):
    pull = world.pull()
    number = world.review(pull, "Body", "bob", "pending", [(1, "Note")])
    hub.on_request = lambda _, when: when == "after" and len(hub.requests) == 1 and world.submit(pull, number)
    reviews, tag = forge.reviews(pull)
    assert reviews == []
    assert [len(review.notes) for review in forge.reviews(pull, tag)[0]] == [1]


def test_the_tag_of_checks_covers_every_page_of_both_lists(hub, world, forge, repo):
    sha = world.push("topic")
    oldest, *_ = [repo.check_run(sha, f"job {n}") for n in range(130)]
    tag = forge.checks(REPO, sha)[1]
    oldest.finish("failure")
    checks, tag = forge.checks(REPO, sha, tag)
    assert [check.name for check in checks if check.state == "failed"] == ["job 0"]
    world.status(sha, "ci", "success")
    assert len(forge.checks(REPO, sha, tag)[0]) == 131


@pytest.mark.parametrize("tag", ["\t", "x", "é\n\t*", "*", "* *\t*", "a\tb\tc"])
def test_a_damaged_tag_reads_afresh(world, forge, tag):
    pull = world.pull()
    assert forge.item(pull, tag)[0].number == pull.number
    assert forge.reviews(pull, tag)[0] == []


def test_each_conclusion_has_its_meaning(world, forge, repo):
    sha = world.push("topic")
    meanings = {None: "running"} | dict.fromkeys(["failure", "timed_out", "action_required"], "failed")
    meanings |= dict.fromkeys(["success", "neutral", "skipped", "cancelled"], "passed")
    for conclusion in meanings:
        repo.check_run(sha, str(conclusion), conclusion)
    assert {c.name: c.state for c in forge.checks(REPO, sha)[0]} == {str(k): v for k, v in meanings.items()}


def test_the_end_of_a_log_comes_from_another_host_without_the_token(hub, world, forge, repo):
    sha = world.push("topic")
    lines = "".join(f"2024-05-01T10:00:00.1234567Z Zeile {n} ✓\n" for n in range(50_000))
    repo.check_run(sha, "test", "failure", log=lines)
    log = forge.check_log(REPO, forge.checks(REPO, sha)[0][0])
    assert log.endswith("Zeile 49998 ✓\nZeile 49999 ✓\n")
    assert len(log) == 16_000
    assert hub.requests[-1].path.startswith("/logs/")
    assert hub.token not in str(hub.requests[-1].headers)


def test_another_apps_check_has_a_summary_but_no_log(world, forge, repo):
    sha = world.push("topic")
    repo.check_run(sha, "lint", "failure", summary="3 errors", app="linter")
    (check,), _ = forge.checks(REPO, sha)
    assert "3 errors" in check.summary
    assert forge.check_log(REPO, check) == ""


def test_an_apps_token_finds_its_own_post_and_no_other(hub, world, forge):
    hub.login = "github-actions[bot]"
    hub.fail("GET", "^/user$", 403, times=None)
    issue = world.issue()
    for author in ("github-actions", "other[bot]"):
        world.comment(issue, "key\nA copy", author)
    posted = forge.post(issue, "key\nOurs")
    assert forge.find_post(issue, "key") == posted
    assert forge.whoami() == "github-actions[bot]"


def test_an_answer_waits_while_the_tokens_owner_drafts_a_review(hub, world, forge):
    errors = ["User can only have one pending review per pull request"]
    hub.fail(
        "POST", "/reviews", 422, body=json.dumps({"message": "Unprocessable", "errors": errors}).encode()
    )
    with pytest.raises(Unavailable, match="once that review is submitted"):
        forge.post(world.pull(), "Hello", review=True)


def signed(body, secret="s3cret"):
    return {"x-hub-signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()}


@pytest.mark.parametrize("as_form", [False, True])
@pytest.mark.parametrize(
    ("event", "ref"),
    [
        ({"issue": {"number": 15, "title": "a+b é"}}, "github:octo/repo#15"),
        ({"pull_request": {"number": 16}}, "github:octo/repo#16"),
        ({"check_run": {"pull_requests": [{"number": 17}]}}, "github:octo/repo#17"),
        ({"check_suite": {"pull_requests": []}}, None),
        ({"zen": "A ping"}, None),
    ],
)
def test_a_signed_webhook_names_its_item(forge, event, ref, as_form):
    text = json.dumps({"repository": {"full_name": "Octo/Repo"}, **event})
    body = (urlencode({"payload": text}) if as_form else text).encode()
    assert forge.parse_webhook(signed(body), body, "s3cret") == ref


@pytest.mark.parametrize(
    "headers", [{}, signed(b"{}", "other"), signed(b"{ }"), {"X-Hub-Signature-256": "é"}]
)
def test_a_webhook_with_a_bad_signature_is_refused(forge, headers):
    with pytest.raises(Refused, match="signature"):
        forge.parse_webhook(headers, b"{}", "s3cret")


@pytest.mark.parametrize(("kind", "size"), [("github", 2**16), ("gitea", 2**21)])
def test_a_form_that_nobody_has_signed_takes_no_memory(kind, size):
    body = b"payload=" + b"%" * size
    tracemalloc.start()
    try:
        for headers in ({}, signed(b"{}")):
            with pytest.raises(Refused, match="signature"):
                parse_webhook(kind, headers, body, "s3cret")
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_an_empty_secret_admits_no_webhook(forge):
    with pytest.raises(Refused, match="signature"):
        forge.parse_webhook(signed(b"{}", ""), b"{}", "")


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b'{"x":' + b"[" * 100_000, b'{"repository":{"full_name":"../.."},"issue":{"number":1}}'],
    ids=["empty", "list", "deep", "path"],
)
def test_a_signed_webhook_that_makes_no_sense_is_refused(forge, body):
    with pytest.raises(Refused, match="body"):
        forge.parse_webhook(signed(body), body, "s3cret")
