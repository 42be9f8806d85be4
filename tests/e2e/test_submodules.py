"""The checkout has submodules as a colleague's clone does, and only links that work are pushed."""

import json
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.colleague import Colleague
from tests.support.loop import AGENT, eventually, replies

BRANCH = "the-loop/issue-1"
COMMIT = "git add -A; git commit -qm Work; echo Done."


@pytest.fixture
def loop(make_loop):
    return make_loop(sandbox={"enabled": True}, agent={"command": AGENT}, polling={"maxRetries": 1})


@pytest.fixture
def colleague(tmp_path, hub, repo):
    """Has given octo/repo the private submodule vendor/lib, which has the submodule deep."""
    hub.add_repo("octo/lib", files={"version": "lib 1\n"})
    hub.add_repo("other/deep", files={"version": "deep 1\n"})
    colleague = Colleague(tmp_path / "colleague", hub.origin, hub.token)
    colleague.push("octo/lib", "git submodule -q add ../../other/deep.git deep")
    colleague.push("octo/repo", "git submodule -q add ../lib.git vendor/lib")
    return colleague


def say(loop, issue, script):
    issue.comment(f"the-loop do\n$ {script}")
    loop.poll(code=None)
    return replies(issue)[-1]


def bump(colleague):
    colleague.push("other/deep", "echo deep 2 > version")
    colleague.push("octo/lib", "echo lib 2 > version; git submodule -q update --remote")
    colleague.push("octo/repo", "git submodule -q update --remote")


def link(sha, path, url):
    """What `git submodule add` would commit."""
    entry = f"git config -f .gitmodules submodule.{path}"
    add = f"mkdir -p {path}; git update-index --add --cacheinfo 160000,{sha},{path}"
    return f"{entry}.path {path}; {entry}.url {url}; {add}"


@contextmanager
def another_host(repo):
    """Serves a repository to anyone. Yields its URL, and the headers of the requests."""
    repo.git("update-server-info")
    seen = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            seen.append(self.headers)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=repo.git_dir.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{repo.git_dir.name}", seen
        server.shutdown()


VERSIONS = "cat vendor/lib/version vendor/lib/deep/version; git status --porcelain"


def test_nested_relative_and_private_submodules_are_there_for_setup_and_the_agent(
    loop, hub, repo, issue, colleague
):
    repo.commit("main", {".the-loop/harness-config.yaml": "setup: test -s vendor/lib/deep/version"})
    assert say(loop, issue, VERSIONS) == "lib 1\ndeep 1"
    assert say(loop, issue, "git -C vendor/lib remote get-url origin") == f"{hub.origin}/octo/lib.git"
    files = (path for path in loop.checkout(issue).rglob("*") if path.is_file())
    assert not any(hub.token.encode() in path.read_bytes() for path in files)


def test_an_ssh_url_of_the_forge_is_fetched_with_the_token(loop, hub, issue, colleague):
    colleague.push(
        "octo/repo", "git config -f .gitmodules submodule.vendor/lib.url git@127.0.0.1:octo/lib.git"
    )
    assert say(loop, issue, VERSIONS) == "lib 1\ndeep 1"


def test_submodules_follow_the_base_and_cost_no_request_while_they_stay(loop, hub, issue, colleague):
    say(loop, issue, VERSIONS)
    bump(colleague)
    assert say(loop, issue, VERSIONS) == "lib 2\ndeep 2"
    hub.git_requests.clear()
    say(loop, issue, VERSIONS)
    assert [each.path for each in hub.git_requests if "/lib" in each.path or "/deep" in each.path] == []
    colleague.push("octo/repo", "git rm -q vendor/lib")
    assert (
        say(loop, issue, "find . -name version -not -path './.git/*'; git status --porcelain; echo None.")
        == "None."
    )


def test_a_submodule_that_the_base_moves_or_switches_off_is_followed(loop, hub, issue, colleague):
    say(loop, issue, VERSIONS)
    off = "git config -f .gitmodules submodule.off.update none"
    colleague.push(
        "octo/repo", f"git mv vendor/lib 'a [b] ü'; {link('1' * 40, 'off', '../missing.git')}; {off}"
    )
    listing = "find . -name version | LC_ALL=C sort; git status --porcelain"
    assert say(loop, issue, listing) == "./a [b] ü/deep/version\n./a [b] ü/version"


@pytest.mark.parametrize(
    "damage",
    [
        "rm -r vendor/lib/* vendor/lib/.gitmodules .git/modules/vendor/lib/index",  # as after a kill
        "git submodule -q deinit --all",
        "rm -rf vendor/lib/* vendor/lib/.git* .git/modules/vendor/lib/index .git/modules/vendor/lib/HEAD",
        "rm -rf .git/modules",
    ],
)
def test_a_submodule_that_was_emptied_or_broken_is_filled_again(loop, issue, colleague, damage):
    loop.configure(polling={"maxRetries": 2})
    say(loop, issue, VERSIONS)
    subprocess.run(["sh", "-ec", damage], cwd=loop.checkout(issue), env=colleague.env, check=True)
    assert say(loop, issue, VERSIONS).startswith("lib 1\ndeep 1")


def test_an_agent_that_merges_the_base_can_update_the_submodules_offline(loop, issue, colleague):
    say(loop, issue, f"touch work; {COMMIT}")
    bump(colleague)
    assert say(loop, issue, VERSIONS) == "lib 1\ndeep 1"
    update = "git merge -q forge/base >&2; git submodule -q update --init --recursive"
    assert say(loop, issue, f"{update}; {VERSIONS}") == "lib 2\ndeep 2"


def test_another_host_gets_no_token_even_on_another_port_of_the_forges(loop, hub, issue, colleague):
    public = hub.add_repo("else/where", files={"version": "public\n"})
    with another_host(public) as (url, requests):
        colleague.push("octo/repo", link(public.branches["main"], "public", url))
        assert say(loop, issue, "cat public/version") == "public"
    assert requests and not any("Authorization" in headers for headers in requests)


def test_a_url_that_is_not_the_bases_is_never_fetched(loop, hub, repo, issue, colleague):
    private = hub.add_repo("octo/private", files={"version": "private\n"})
    say(loop, issue, f"git config -f .gitmodules submodule.vendor/lib.url ../private.git; {COMMIT}")
    pushed = repo.branches[BRANCH]
    reply = say(loop, issue, f"{link(private.branches['main'], 'more', '../private.git')}; {COMMIT}")
    assert "a person must add the submodule" in reply
    assert repo.branches[BRANCH] == pushed
    assert [each.path for each in hub.git_requests if "private" in each.path] == []


@pytest.mark.parametrize(
    ("url", "why"),
    [("../async-timeout.git", "could not be fetched"), ("/srv/lib.git", "is not the URL of a server")],
)
def test_without_a_submodule_the_agent_still_answers_and_its_commits_wait(
    loop, repo, issue, colleague, url, why
):
    colleague.push("octo/repo", f"git config -f .gitmodules submodule.vendor/lib.url {url}")
    answer, _, remarks = say(loop, issue, "printenv PROMPT | grep '^- The checkout lacks'").partition("\n")
    assert why in answer
    assert why in remarks
    assert why in say(loop, issue, f"touch work; {COMMIT}")
    assert BRANCH not in repo.branches
    repo.commit("main", {".gitmodules": repo.git("show", "main~:.gitmodules")})
    assert say(loop, issue, VERSIONS) == "lib 1\ndeep 1"
    assert repo.git("diff", "--name-only", f"main...{BRANCH}") == "work"


def test_a_submodule_whose_new_commit_is_missing_does_not_look_like_a_change(loop, issue, colleague):
    say(loop, issue, VERSIONS)
    pin = f"git update-index --cacheinfo 160000,{'1' * 40},vendor/lib"
    colleague.run("octo/repo", f"{pin}; git commit -qm Bump; git push -q")
    assert say(loop, issue, "git status --porcelain; echo Clean.").startswith("Clean.")


def test_a_submodule_whose_name_leads_out_of_its_folder_is_ignored_as_git_does(loop, hub, issue, colleague):
    rename = "git config -f .gitmodules --rename-section submodule.vendor/lib submodule.../../lib"
    colleague.push("octo/repo", rename)
    hub.git_requests.clear()
    assert say(loop, issue, "ls -A vendor/lib; echo Empty.") == "Empty."
    assert [each.path for each in hub.git_requests if "/lib" in each.path] == []


def test_a_submodule_that_the_agent_moves_to_a_commit_of_its_remote_is_pushed(loop, issue, colleague):
    colleague.push("octo/lib", "echo lib 2 > version")
    say(loop, issue, f"git -C vendor/lib checkout -q origin/main; {COMMIT}")
    assert colleague.run("octo/repo", VERSIONS, BRANCH) == "lib 2\ndeep 1"


def test_the_checks_see_the_submodule_of_the_commit_that_they_judge(loop, repo, issue, colleague):
    repo.commit("main", {".the-loop/harness-config.yaml": "checks: [sh tests/run]", "tests/run": ":"})
    colleague.push("octo/lib", "echo lib 2 > version")
    test = "echo 'grep 2 vendor/lib/version' > tests/run"
    say(loop, issue, f"{test}; git -C vendor/lib checkout -q origin/main; {COMMIT}")
    assert "fail without the change and pass with it" in repo.pulls[0].body
    assert say(loop, issue, VERSIONS) == "lib 2\ndeep 1"


def test_the_checks_do_not_see_uncommitted_work_in_a_submodule_and_it_is_kept(loop, repo, issue, colleague):
    files = (
        "cd vendor/lib; cat version deep/version; ls; git status --porcelain --branch; git log -1 --format=%s"
    )
    pinned = colleague.run("octo/repo", files).replace("\nversion", "\nmade\nversion")
    harness = {"setup": "touch vendor/lib/made", "checks": [f'test "$({files})" = "{pinned}"']}
    repo.commit("main", {".the-loop/harness-config.yaml": json.dumps(harness)})
    edit = (
        "cd vendor/lib; git checkout -qb mine; git commit -q --allow-empty -m Mine; "
        "echo staged > version; git add version; echo edited > deep/version; touch new"
    )
    say(loop, issue, f"({edit}); ({files}) > before; git add before; git commit -qm Work; echo Done.; exit")
    assert "checks pass" in repo.pulls[0].body
    after = subprocess.check_output(["sh", "-ec", files], cwd=loop.checkout(issue), env=colleague.env)
    assert after == (loop.checkout(issue) / "before").read_bytes()


def test_what_setup_builds_in_a_submodule_is_not_the_agents_work(loop, repo, issue, colleague):
    repo.commit("main", {".the-loop/harness-config.yaml": "setup: touch 'vendor/lib/deep/built[1]'"})
    assert say(loop, issue, "ls vendor/lib/deep") == "built[1]\nversion"
    issue.close()
    loop.poll()
    assert not loop.checkout(issue).exists()


def test_a_stopped_turns_commit_in_a_submodule_is_set_aside_too(loop, issue, colleague):
    mine = "echo mine > vendor/lib/version; git -C vendor/lib commit -qam Mine"
    issue.comment(f"the-loop do\n$ {mine}; touch waiting; sleep 1000")
    loop.poll(wait=False)
    eventually((loop.checkout(issue) / "waiting").exists)
    issue.comment("the-loop stop")
    loop.poll()
    kept = "git -C vendor/lib log --no-walk --branches=kept --format=%s"
    assert say(loop, issue, f"{VERSIONS}; {kept}").startswith("lib 1\ndeep 1\nMine\n")


def test_a_commit_that_only_the_checkout_has_is_not_linked_to_and_not_lost(loop, repo, issue, colleague):
    reply = say(loop, issue, f"echo mine > vendor/lib/version; git -C vendor/lib commit -qam Mine; {COMMIT}")
    assert "vendor/lib" in reply and "lacks" in reply
    assert BRANCH not in repo.branches
    bump(colleague)
    say(loop, issue, "git reset -q --hard forge/base; echo Done.")
    say(loop, issue, "echo Again.")
    assert (loop.checkout(issue) / "vendor/lib/version").read_text() == "mine\n"


@pytest.mark.parametrize(
    ("work", "kept"),
    [
        (":", False),
        ("echo mine > version", True),
        ("echo mine > version; git stash -q", True),
        ("git checkout -qb mine; git commit -q --allow-empty -m Mine; git checkout -q -", True),
    ],
)
def test_a_released_checkout_is_removed_unless_a_submodule_holds_work(loop, issue, colleague, work, kept):
    say(loop, issue, f"cd vendor/lib/deep; {work}; echo Done.")
    issue.close()
    loop.poll()
    assert loop.checkout(issue).exists() == kept
