"""What a person removed stays removed, and the pull request goes into the base that they chose."""

import shutil

import pytest

from tests.support.loop import eventually, replies, status

BRANCH = "the-loop/issue-1"


def files(repo, branch=BRANCH):
    return repo.git("ls-tree", "-r", "--name-only", branch).split()


def turn_with(loop, issue, script, act, *, during, keep_cache=True):
    """A turn, and what a person does before it or while it runs."""
    gate = loop.folder / "gate"
    issue.comment(f"$ {script}" + f"\n$ touch {gate}; while test -e {gate}; do sleep 0.02; done" * during)
    if during:
        loop.poll(wait=False)
        eventually(gate.exists)
    act()
    if not keep_cache:
        shutil.rmtree(loop.root / "local/repositories")
    gate.unlink(missing_ok=True)
    loop.poll()


timings = pytest.mark.parametrize(
    ("during", "keep_cache"), [(False, True), (False, False), (True, True), (True, False)]
)


@timings
def test_a_commit_that_was_purged_from_the_base_is_not_pushed(loop, repo, issue, during, keep_cache):
    clean, purged = repo.branches["main"], repo.commit("main", {"customers.csv": "1"})
    issue.comment("the-loop do")
    loop.poll()

    def purge():
        repo.git("update-ref", "refs/heads/main", clean)

    turn_with(loop, issue, "touch mine", purge, during=during, keep_cache=keep_cache)
    assert files(repo) == ["README.md", "mine"]
    assert purged not in repo.git("rev-list", "--branches")


@timings
@pytest.mark.parametrize("removal", ["rewind", "delete"])
def test_commits_that_were_removed_from_the_branch_are_not_pushed_again(
    loop, repo, running, removal, during, keep_cache
):
    for name in ("first", "second"):
        running.comment(f"$ touch {name}")
        loop.poll()
    ref = f"refs/heads/{BRANCH}"

    def remove():
        repo.git("update-ref", *((ref, f"{ref}~") if removal == "rewind" else ("-d", ref)))

    turn_with(loop, running, "touch third", remove, during=during, keep_cache=keep_cache)
    assert files(repo) == ["README.md", *["first"] * (removal == "rewind"), "third"]
    assert [pull.state for pull in repo.pulls][-1] == "open"


def test_a_rewind_just_before_the_push_is_not_undone(loop, hub, repo, running):
    for name in ("first", "second"):
        running.comment(f"$ touch {name}")
        loop.poll()
    rewound = []

    def rewind(request, stage):
        if "receive-pack" in str(request.query) and not rewound:
            rewound.append(repo.git("update-ref", f"refs/heads/{BRANCH}", f"{BRANCH}~"))

    hub.on_request = rewind
    running.comment("$ touch third")
    loop.poll()
    assert files(repo) == ["README.md", "first", "third"]


def test_commits_that_rest_on_a_removed_one_are_set_aside_for_the_agent_to_redo(loop, repo, running):
    running.comment("$ echo one > work")
    loop.poll()

    def delete():
        repo.git("update-ref", "-d", f"refs/heads/{BRANCH}")

    turn_with(loop, running, "echo two > work", delete, during=True)
    assert BRANCH not in repo.branches
    assert "Cherry-pick only those" in loop.prompts()[-1]
    assert "`set-aside/1`" in replies(running)[-1]


def test_the_thread_is_told_when_the_branch_holds_commits_that_the_base_lost(loop, repo, issue):
    clean = repo.branches["main"]
    repo.commit("main", {"customers.csv": "1"})
    issue.comment("the-loop do\n$ touch first")
    loop.poll()
    repo.git("update-ref", "refs/heads/main", clean)
    issue.comment("$ touch second")
    loop.poll()
    assert "Merging it would bring them in" in replies(issue)[-1]


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_after_a_merge_a_new_start_begins_from_the_base(loop, repo, running, method):
    running.comment("$ touch reverted")
    loop.poll()
    running.comment("$ touch debris; exit")  # so that the checkout is kept
    loop.poll()
    repo.pulls[0].merge(method=method)
    loop.poll()
    repo.commit("main", {"reverted": None})
    running.reopen()
    running.comment("the-loop do\n$ ls; touch again; git add again; git commit -qm Again; exit")
    loop.poll()
    assert replies(running)[-1] == "README.md\ndebris"
    assert repo.pulls[1].branch == f"{BRANCH}-2"
    assert repo.git("log", "--format=%s", f"main..{BRANCH}-2") == "Again"
    assert files(repo, f"{BRANCH}-2") == ["README.md", "again"]


def test_work_on_a_pull_request_that_is_merged_meanwhile_gets_a_new_one(loop, repo, issue):
    issue.comment("the-loop do closes:no\n$ touch first")
    loop.poll()
    turn_with(loop, issue, "touch second", lambda: repo.pulls[0].merge(method="squash"), during=True)
    assert repo.git("diff", "--name-only", f"main...{repo.pulls[1].branch}") == "second"


def test_a_base_with_an_unrelated_history_is_followed(loop, repo, running):
    def replace():
        repo.git("update-ref", "refs/heads/main", repo.git("commit-tree", "-m", "Anew", "main^{tree}"))

    turn_with(loop, running, "touch mine", replace, during=True)
    assert repo.git("log", "--format=%s", BRANCH).split("\n") == ["Do the work", "Anew"]


@pytest.mark.parametrize("chosen_by", ["comment", "config"])
def test_the_pull_request_goes_into_the_chosen_base(loop, repo, issue, chosen_by):
    repo.commit("release/1.x", {"old": "1"})
    config = "base: release/1.x" if chosen_by == "config" else "base: main"
    repo.commit("main", {".the-loop/harness-config.yaml": config})
    issue.comment(f"the-loop do{' base:release/1.x' * (chosen_by == 'comment')}\n$ touch fix")
    loop.poll()
    assert repo.pulls[0].base == "release/1.x"
    assert files(repo) == ["README.md", "fix", "old"]


def test_a_base_that_does_not_exist_is_named(loop, issue):
    loop.configure(polling={"maxRetries": 1})
    issue.comment("the-loop do base:relaese")
    loop.poll(code=1)
    assert "no branch relaese" in replies(issue)[-1]


def test_a_base_that_a_person_changes_is_followed(loop, repo, running):
    release = repo.commit("release", {"old": "1"})
    running.comment("$ touch fix")
    loop.poll()
    repo.pulls[0].base = "release"
    repo.pulls[0].touch()
    running.comment("$ git rev-parse forge/base")
    loop.poll()
    assert replies(running)[-1] == release


def test_a_push_that_keeps_failing_holds_back_neither_the_answer_nor_later_comments(loop, hub, repo, running):
    loop.configure(polling={"retrySeconds": 600})
    fault = hub.fail("POST", "receive-pack$", status=500, times=None)
    running.comment("$ touch work; printf 'First.\\n<pull-request>\\nThe title\\n</pull-request>'")
    loop.poll(code=1)
    assert replies(running)[1] == "First."
    assert "not pushed yet" in replies(running)[2]
    assert "not pushed yet" in status(running)
    running.comment("$ echo Second.")
    loop.poll(code=1)
    assert replies(running)[3:] == ["Second."]

    fault.times = 0
    (loop.root / f"local/wake/{loop.slug(running)}.json").write_text('{"since": "2020-01-01T00:00:00Z"}')
    loop.poll()
    assert [pull.title for pull in repo.pulls] == ["The title"]
    assert "not pushed yet" not in status(running)
    assert len(loop.turns()) == 3


@pytest.mark.parametrize("damage", ["object", "HEAD", "config"])
def test_a_damaged_cache_is_fetched_again(loop, repo, running, damage):
    running.comment("$ echo one > first")
    loop.poll()
    (cache,) = (loop.root / "local/repositories").iterdir()
    tip = repo.branches["main"]
    file = cache / (f"objects/{tip[:2]}/{tip[2:]}" if damage == "object" else damage)
    assert file.exists()
    file.unlink()
    file.write_text("" if damage == "object" else "[junk")
    running.comment("$ touch second")
    for _ in range(2):
        loop.poll(code=None)
    assert files(repo) == ["README.md", "first", "second"]
    assert loop.record(running)["turns"] == 3


def test_branches_whose_names_differ_only_in_case_do_not_both_reach_a_disk_that_ignores_case(
    loop, repo, running
):
    (cache,) = (loop.root / "local/repositories").iterdir()
    (cache / "head").symlink_to("HEAD")  # as such a disk would answer
    repo.commit("Main", {"twin": "1"})
    running.comment("$ git branch --remotes --list 'origin/*ain'")
    loop.poll()
    assert replies(running)[-1] == "origin/main"
