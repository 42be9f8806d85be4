"""The stand-in behaves as GitHub is known to, in the ways that the other tests lean on."""

import inspect
import random
import subprocess
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from email.utils import parsedate_to_datetime

import pytest
import requests

from tests.support.standin import GitHub
from tests.support.standin.git import environment
from tests.support.standin.graphql import schema
from tests.support.standin.graphql_resolvers import CONNECTION, RESOLVERS


@pytest.fixture
def repo(hub):
    return hub.add_repo("octo/repo", files={"README.md": "one\n"})


@pytest.fixture
def pull(repo):
    repo.commit("fix", {"README.md": "one\ntwo\nthree\n"})
    return repo.open_pull("A fix", "fix")


@pytest.fixture
def api(hub):
    """`~` stands for the repository. A request with `json` is a POST unless it says otherwise."""

    def ask(path, json=None, method=None, etag=None, token=None, **query):
        url = path if "://" in path else hub.url + path.replace("~", "/repos/octo/repo")
        headers = {"Authorization": f"Bearer {token or hub.token}", "If-None-Match": etag}
        method = method or ("POST" if json else "GET")
        return session.request(method, url, query, headers=headers, json=json, allow_redirects=False)

    with requests.Session() as session:
        session.trust_env = False
        yield ask


@pytest.fixture
def git(hub, tmp_path):
    def run(*args, token=hub.token):
        header = f"Authorization: Basic {b64encode(f'x-access-token:{token}'.encode()).decode()}"
        env = environment(("http.extraHeader", header)) | {"GIT_TERMINAL_PROMPT": "0"}
        return subprocess.run(["git", *args], cwd=tmp_path / "clone", env=env, capture_output=True, text=True)

    (tmp_path / "clone").mkdir()
    return run


def column(answer, key):
    return [entry[key] for entry in answer.json()]


def ago(hub, **span):
    return hub.now() - timedelta(**span)


def test_an_unchanged_list_is_a_free_304_until_a_comment_moves_its_issue(hub, repo, api):
    issue = repo.open_issue("Old", at=ago(hub, days=1))
    repo.open_issue("Newer", at=ago(hub, hours=1))
    first = api("~/issues", sort="updated")
    again = api("~/issues", sort="updated", etag=first.headers["ETag"])
    issue.comment("Hello")
    changed = api("~/issues", sort="updated", etag=first.headers["ETag"])
    assert [(one.status, one.charged) for one in hub.requests] == [(200, True), (304, False), (200, True)]
    assert [one.headers["X-RateLimit-Remaining"] for one in (first, again, changed)] == [
        "4999",
        "4999",
        "4998",
    ]
    assert (column(first, "number"), column(changed, "number")) == ([2, 1], [1, 2])


def test_an_etag_belongs_to_one_url_and_one_token_and_says_nothing_of_the_next_page(hub, repo, api):
    issue = repo.open_issue("A title")
    issue.comment("First")
    tag = api("~/issues/1/comments", per_page=1).headers["ETag"]
    issue.comment("Second")
    assert api("~/issues/1/comments", per_page=1, etag=tag).status_code == 304
    assert api("~/issues/1/comments", per_page=1, page=1, etag=tag).status_code == 200
    old, hub.token = hub.token, "renewed"
    assert api("~/issues/1/comments", per_page=1, etag=tag).status_code == 200
    assert api("~/issues/1/comments", token=old).status_code == 401


@pytest.mark.parametrize("path", ["~/issues", "~/issues/comments"])
def test_links_lead_through_every_page_by_the_repositorys_id(repo, api, path):
    for number in range(250):
        repo.open_issue("A title", str(number)).comment(str(number))
    pages = [api(path, sort="created", direction="asc", per_page=1000)]
    while link := pages[-1].links.get("next"):
        assert f"/repositories/{repo.id}/" in link["url"]
        pages.append(api(link["url"]))
    assert [len(page.json()) for page in pages] == [100, 100, 50]
    assert [body for page in pages for body in column(page, "body")] == [str(n) for n in range(250)]


def test_a_deep_page_is_refused_but_a_cursor_goes_on(hub, repo, api):
    assert api("~/issues/comments", per_page=100, page=101).status_code == 422
    hub.deepest = 1
    repo.open_issue("First")
    repo.open_issue("Second")
    assert api("~/issues", per_page=1, page=2).status_code == 422
    assert column(api(api("~/issues", per_page=1).links["next"]["url"]), "title") == ["First"]


def test_the_list_of_issues_is_filtered_by_state_labels_and_time(hub, repo, pull, api):
    repo.open_issue("Both", labels=["Bug", "ui"], at=ago(hub, days=2))
    one = repo.open_issue("One", labels=["bug"], at=ago(hub, days=1))
    repo.open_issue("Closed").close()
    since = api(f"~/issues/{one.number}").json()["updated_at"]
    assert column(api("/repos/OCTO/Repo/issues"), "title") == ["A fix", "One", "Both"]
    assert column(api("~/issues", state="closed"), "title") == ["Closed"]
    assert column(api("~/issues", labels="BUG,ui"), "title") == ["Both"]
    assert column(api("~/issues", labels="unknown"), "title") == []
    assert column(api("~/issues", since=since), "title") == ["A fix", "One"]
    hub.since_inclusive = False
    assert column(api("~/issues", since=since), "title") == ["A fix"]


def test_a_lagging_comment_is_in_its_thread_but_in_neither_list_until_its_time(hub, repo, api):
    issue = repo.open_issue("A title", at=ago(hub, days=1))
    tags = {path: api(path).headers["ETag"] for path in ("~/issues", "~/issues/comments")}
    issue.comment("Late", author=None, lag=300)
    hub.advance(240)
    assert column(api("~/issues/1/comments"), "user") == [None]
    assert [api(path, etag=tag).status_code for path, tag in tags.items()] == [304, 304]
    hub.advance(60)
    answer = api("~/issues/comments")
    assert column(api("~/issues"), "updated_at") == column(answer, "updated_at")
    assert parsedate_to_datetime(answer.headers["Date"]) - issue.updated_at >= timedelta(seconds=300)


def test_a_comment_may_have_65536_characters_and_no_more(repo, api):
    issue = repo.open_issue("A title")
    sent = ["é" * 65_536, "x" * 65_537, " "]
    assert [api("~/issues/1/comments", {"body": body}).status_code for body in sent] == [201, 422, 422]
    assert [comment.body for comment in issue.comments] == sent[:1]


def test_what_was_renamed_transferred_deleted_or_hidden_says_so(hub, repo, api):
    kept, moved, deleted = (repo.open_issue(title) for title in ("Kept", "Moved", "Deleted"))
    deleted.comment("Lost with it")
    deleted.delete()
    moved.transfer(hub.add_repo("octo/other"))
    assert (api("~/issues/3").status_code, api("~/issues/comments").json()) == (410, [])
    assert api(api("~/issues/2").headers["Location"]).json()["html_url"].endswith("/octo/other/issues/1")
    repo.rename("octo/new")
    read, write = api("~/issues", state="all"), api("~/issues/1/comments", {"body": "Hello"})
    assert (read.status_code, write.status_code, kept.comments) == (301, 307, [])
    assert read.headers["Location"] == f"{hub.url}/repositories/{repo.id}/issues?state=all"
    repo.visible = False
    assert api("/repos/octo/new").status_code == 404


def test_a_reopened_issue_tells_of_its_closure_only_in_its_events(repo, api):
    issue = repo.open_issue("A title")
    issue.close()
    issue.reopen()
    shown = api("~/issues/1").json()
    assert (shown["state"], shown["state_reason"], shown["closed_at"]) == ("open", "reopened", None)
    assert column(api("~/issues/1/events"), "event") == ["closed", "reopened"]


def test_a_pull_request_needs_a_branch_with_commits_and_no_twin(repo, pull, api):
    repo.git("branch", "empty", "main")
    for head, reason in {"fix": "already exists", "empty": "No commits", "missing": "invalid"}.items():
        answer = api("~/pulls", {"title": "A title", "head": head, "base": "main"})
        assert (answer.status_code, reason in answer.text) == (422, True)
    assert repo.pulls == [pull]


def test_a_merge_is_real_and_closes_the_issues_that_it_names(repo, pull, api):
    named, mentioned = repo.open_issue("Named"), repo.open_issue("Mentioned")
    pull.edit(body="Closes #2, like #3")
    repo.commit("main", {"README.md": "a conflict\n"})
    assert api("~/pulls/1").json()["mergeable"] is False
    with pytest.raises(ValueError, match="conflict"):
        pull.merge()
    repo.commit("main", {"README.md": "one\n", 'a "new" ü.txt': "kept"})
    pull.merge()
    assert repo.git("show", "main:README.md", 'main:a "new" ü.txt') == "one\ntwo\nthree\nkept"
    assert (api("~/pulls/1").json()["merged"], named.state, mentioned.state) == (True, "closed", "open")


def test_a_pending_review_shows_only_to_its_author_and_its_notes_keep_their_draft_time(hub, pull, api):
    hub.other_tokens["bobs"] = "bob"
    review = pull.review("Soon", "bob", "PENDING", [("README.md", 2, "Why?")], ago(hub, days=97))
    for path in ("~/pulls/1/reviews", "~/pulls/1/comments", "~/pulls/comments"):
        assert (len(api(path).json()), len(api(path, token="bobs").json())) == (0, 1)
    assert "submitted_at" not in api("~/pulls/1/reviews", token="bobs").json()[0]
    hub.advance(60)
    review.submit()
    [note], [submitted] = api("~/pulls/comments").json(), column(api("~/pulls/1/reviews"), "submitted_at")
    assert note["created_at"] < note["updated_at"] == submitted == api("~/issues/1").json()["updated_at"]
    assert note["diff_hunk"] == "@@ -1 +1,3 @@\n one\n+two"


def test_a_reply_comes_in_an_empty_review_of_its_own_and_takes_no_reply_itself(pull, api):
    note = pull.review("Hm", "bob", notes=[("README.md", 2, "Why?")]).notes[0]
    reply = api(f"~/pulls/1/comments/{note.id}/replies", {"body": "Because"}).json()
    assert [(review.author, review.body) for review in pull.reviews] == [("bob", "Hm"), ("alice", "")]
    assert (reply["in_reply_to_id"], reply["pull_request_review_id"]) == (note.id, pull.reviews[1].id)
    assert api(f"~/pulls/1/comments/{reply['id']}/replies", {"body": "More"}).status_code == 422
    assert [one.body for one in note.replies] == ["Because"]


def test_only_the_latest_checks_count_and_a_log_is_refused_to_one_who_sends_the_token(repo, pull, api):
    repo.check_run(pull.sha, "tests", "success")
    run = repo.check_run(pull.sha, "tests")
    assert api("~/commits/fix/status").json()["state"] == "pending"
    repo.status(pull.sha, "lint", "error")
    repo.status(pull.sha, "lint", "success")
    run.finish("failure", log="1 failed")
    assert api("~/commits/fix/status").json()["state"] == "success"
    assert [one["conclusion"] for one in api("~/commits/fix/check-runs").json()["check_runs"]] == ["failure"]
    assert api(api(f"~/actions/jobs/{run.id}/logs").headers["Location"]).status_code == 403


def test_graphql_tells_who_edited_and_reports_what_is_gone(repo, api):
    issue = repo.open_issue("A title")
    edited, untouched, deleted = (issue.comment("Hello") for _ in range(3))
    edited.edit("Goodbye", editor="bob")
    deleted.delete()
    query = "query($ids: [ID!]!) { nodes(ids: $ids) { ... on Comment { by: editor { login } } } }"
    ids = [comment.node_id for comment in (edited, untouched, deleted)]
    answer = api("/graphql", {"query": query, "variables": {"ids": ids}}).json()
    assert answer["data"] == {"nodes": [{"by": {"login": "bob"}}, {"by": None}, None]}
    assert [(error["type"], error["path"]) for error in answer["errors"]] == [("NOT_FOUND", ["nodes", 2])]


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("{ nodes(ids: []) { ... on IssueComment { editedBy } } }", "Cannot query field 'editedBy'"),
        ("{ nodes(ids: []) { body } }", "Cannot query field 'body' on type 'Node'"),
        ("{ nodes(ids: [], first: 1) { id } }", "'first'"),
        ("{ nodes(ids: $ids) { id } }", "'$ids' is not defined"),
        ("{ viewer }", "must have a selection"),
        ("{ viewer { login }", "Syntax Error"),
        ('{ repository(owner: "a", name: "b") { issue(number: "1") { id } } }', "Int cannot represent"),
        ('{ repository(owner: "a") { id } }', "is required"),
        ('{ repository(owner: "a", name: "b") { issues(states: [MERGED]) { totalCount } } }', "'MERGED'"),
    ],
)
def test_graphql_refuses_a_wrong_query_even_with_no_data_to_show(api, query, reason):
    answer = api("/graphql", {"query": query}).json()
    assert "data" not in answer
    assert reason in answer["errors"][0]["message"]


def test_graphql_serves_only_fields_and_arguments_that_github_has():
    for kind, resolvers in [*RESOLVERS.items(), ("IssueConnection", CONNECTION)]:
        for name, resolve in resolvers.items():
            arguments = list(inspect.signature(resolve).parameters)[2:]
            assert set(arguments) <= schema().type_map[kind].fields[name].args.keys(), f"{kind}.{name}"


def test_graphql_names_a_field_that_github_has_and_the_standin_lacks(api):
    (error,) = api("/graphql", {"query": "{ viewer { bio } }"}).json()["errors"]
    assert (error["type"], error["message"]) == ("NOT_SERVED", "The stand-in does not serve User.bio")


@pytest.mark.parametrize("after", [False, True])
def test_a_fault_strikes_before_or_after_the_work_and_then_passes(hub, repo, api, after):
    issue = repo.open_issue("A title")
    hub.fail("POST", "/comments$", after=after)
    hub.fail("POST", "/comments$", status=None, after=after)
    assert api("~/issues/1/comments", {"body": "Failed"}).status_code == 502
    with pytest.raises(requests.ConnectionError):
        api("~/issues/1/comments", {"body": "Lost"})
    api("~/issues/1/comments", {"body": "Sound"})
    assert [comment.body for comment in issue.comments] == ["Failed", "Lost"] * after + ["Sound"]
    assert [request.status for request in hub.requests] == [502, None, 201]


def test_rate_limits_hold_until_the_hubs_clock_passes_them(hub, api):
    hub.rate_limit(retry_after=30)
    assert 0 < int(api("/user").headers["Retry-After"]) <= 30
    hub.advance(30)
    hub.rate_limit(reset_in=600)
    assert api("/user").headers["X-RateLimit-Remaining"] == "0"
    assert api("/graphql", {"query": "{ viewer { login } }"}).json()["errors"][0]["type"] == "RATE_LIMITED"
    hub.advance(601)
    hub.quota = 2
    for _ in range(3):
        api("/user")
    assert [request.status for request in hub.requests] == [403, 403, 200, 200, 200, 403]


def test_the_hook_sees_a_request_before_and_after_its_work(hub, repo, api):
    issue, seen = repo.open_issue("A title"), []
    hub.on_request = lambda request, stage: seen.append((stage, request.status, len(issue.comments)))
    api("~/issues/1/comments", {"body": "Hello"})
    assert seen == [("before", None, 0), ("after", 201, 1)]


def test_a_crash_in_the_hub_fails_the_test_and_does_not_pass_for_a_lost_answer(tmp_path):
    with pytest.raises(ZeroDivisionError), GitHub(tmp_path) as hub, requests.Session() as session:
        hub.on_request, session.trust_env = lambda request, stage: 1 / 0, False
        with pytest.raises(requests.ConnectionError):
            session.get(f"{hub.url}/user")


def test_posts_and_reads_from_many_threads_lose_nothing(repo, api):
    issue = repo.open_issue("A title")

    def work(number):
        issue.comment(f"person {number}")
        api("~/issues/1/comments", {"body": f"program {number}"}).raise_for_status()
        return f"program {number}" in column(api("~/issues/comments", per_page=100), "body")

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(40)))
    assert len({comment.id for comment in issue.comments}) == 80


def test_git_needs_the_token_and_a_large_push_moves_the_pull_request(hub, repo, pull, git, tmp_path):
    assert git("clone", repo.clone_url, ".", token="wrong").returncode != 0
    assert {request.status for request in hub.git_requests} == {401}
    git("clone", "--branch=fix", repo.clone_url, ".").check_returncode()
    (tmp_path / "clone/large").write_bytes(random.Random(1).randbytes(2 << 20))
    git("add", "large")
    git("commit", "-m", "Add a large file")
    hub.advance(60)
    git("push").check_returncode()
    assert hub.git_requests[-1].headers["Transfer-Encoding"] == "chunked"
    assert pull.sha == git("rev-parse", "HEAD").stdout.strip() == repo.git("rev-parse", "refs/pull/1/head")
    assert pull.updated_at - pull.created_at >= timedelta(seconds=60)
    git("clone", repo.clone_url, "../second").check_returncode()
    assert hub.git_requests[-1].bytes_sent > 2 << 20


def test_git_takes_the_gzipped_request_of_a_clone_with_many_branches(hub, repo, git):
    for number in range(25):
        repo.commit(f"branch-{number}", {"file": str(number)})
    git("clone", repo.clone_url, ".").check_returncode()
    assert hub.git_requests[-1].headers["Content-Encoding"] == "gzip"


def test_a_push_is_refused_wherever_the_token_may_not_write(repo, git):
    fork = repo.fork("bob")
    fork.commit("idea", {"idea.txt": "An idea"})
    pull = repo.open_pull("An idea", "idea", author="bob", head_repo=fork)
    git("clone", "--branch=idea", fork.clone_url, ".")

    def pushes(target, ref):
        git("commit", "--allow-empty", "-m", "More")
        return git("push", target.clone_url, f"HEAD:{ref}").returncode == 0

    assert pushes(fork, "idea")
    assert repo.git("rev-parse", "refs/pull/1/head") == git("rev-parse", "HEAD").stdout.strip()
    assert not pushes(fork, "main")
    assert not pushes(repo, "refs/pull/1/head")
    pull.maintainer_can_modify = False
    assert not pushes(fork, "idea")
    assert pushes(repo, "main")
    repo.can_push = False
    assert not pushes(repo, "main")
