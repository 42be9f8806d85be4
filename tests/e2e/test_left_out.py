"""Only what the agent committed on its branch is published, and nothing else is left out in silence."""

import json

import pytest

from tests.support.loop import AGENT, eventually, replies

BRANCH = "the-loop/issue-1"
HARNESS = ".the-loop/harness-config.yaml"
COMMIT_A = "echo a > a.txt; git add a.txt; git commit -qm 'Add a'"


def published(repo, branch=BRANCH):
    return repo.git("ls-tree", "-r", "--name-only", branch).split()


@pytest.mark.parametrize(
    ("debris", "named"),
    [
        ("echo KEY=1 > .env", "Not committed: `.env`"),
        ("echo more >> README.md", "Not committed: `README.md`"),
        ("mkdir -p out/deep; for n in $(seq 30); do touch out/deep/$n; done", "Not committed: `out/deep/`"),
        ("echo '{}' > .mcp.json; git add -A", "Not committed: `.mcp.json`"),
        ("git update-index --skip-worktree README.md; echo x > README.md", "Not committed: `README.md`"),
        ("echo more >> README.md; git stash -q", "Stashed changes"),
        (
            "git switch -qc side; git commit -q --allow-empty -m Side; git switch -q -",
            "another branch: `side`",
        ),
        ("git switch -q --detach; git commit -q --allow-empty -m Loose", "Commits on no branch"),
        ("git init -q app; touch app/main.py", "inside the checkout: `app/`"),
    ],
)
def test_what_is_not_committed_is_told_to_the_agent_once_then_named_and_kept(
    loop, repo, running, debris, named
):
    running.comment(f"$ {COMMIT_A}; {debris}; echo Finished.; exit")
    loop.poll()
    assert published(repo) == ["README.md", "a.txt"]
    assert repo.git("show", f"{BRANCH}:README.md") == "# Demo"
    _, turn, reminder = loop.turns()
    assert named in reminder["prompt"]
    assert reminder["turn_id"] == turn["turn_id"]
    assert replies(running)[-1].startswith("Finished.")
    assert named in replies(running)[-1]

    running.comment("$ echo Only words.; exit")
    loop.poll()
    assert len(loop.turns()) == 4
    assert replies(running)[-1].startswith("Only words.")
    running.comment("the-loop cleanup")
    assert [each["action"] for each in loop.poll()["actions"]] == ["kept"]


def test_an_agent_that_commits_after_the_reminder_has_all_its_work_published(loop, repo, issue):
    script = """if grep -q 'Before this turn ends'
        then git add forgotten; git commit -qm More; rm debris; echo Committed now.
        else touch forgotten debris
        printf 'Wrote it.\\n<pull-request>\\nThe title\\n</pull-request>\\n'; fi"""
    loop.configure(agent={"command": ["sh", "-c", script]}, sandbox={"enabled": True})
    issue.comment("the-loop do")
    loop.poll()
    assert published(repo) == ["README.md", "forgotten"]
    assert replies(issue) == ["Wrote it.\n\nCommitted now."]
    assert repo.pulls[0].title == "The title"
    assert loop.record(issue)["turns"] == 1


def test_the_answer_stands_if_the_reminded_run_fails(loop, issue):
    script = "if grep -q 'Before this turn ends'; then exit 1; fi; touch debris; echo The answer."
    loop.configure(agent={"command": ["sh", "-c", script]})
    issue.comment("the-loop do")
    loop.poll()
    (reply,) = replies(issue)
    assert reply.startswith("The answer.")
    assert "`debris`" in reply


def test_a_turn_that_commits_nothing_opens_no_pull_request(loop, repo, running):
    running.comment("$ mkdir __pycache__; touch __pycache__/a.pyc; echo It prints a greeting.; exit")
    loop.poll()
    assert repo.pulls == []
    assert list(repo.branches) == ["main"]


def test_a_file_that_the_agent_untracked_stays_untracked(loop, repo, issue):
    repo.commit("main", {".env": "KEY=1"})
    issue.comment("the-loop do\n$ git rm -q --cached .env; git commit -qm 'Untrack .env'; exit")
    loop.poll()
    assert published(repo) == ["README.md"]
    assert (loop.checkout(issue) / ".env").exists()


def test_work_that_a_hook_rejected_is_not_pushed(loop, repo, issue):
    hook = "mkdir .git/hooks; printf '#!/bin/sh\\nexit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/*"
    repo.commit("main", {HARNESS: json.dumps({"setup": hook})})
    issue.comment("the-loop do\n$ touch bad; git add bad; git commit -qm Bad || echo What now?; exit")
    loop.poll()
    assert list(repo.branches) == ["main"]
    assert replies(issue)[0].startswith("What now?")


def test_the_item_s_branch_is_published_whatever_is_checked_out(loop, repo, issue):
    repo.commit("theirs", {"theirs": "1"})
    issue.comment(f"the-loop do\n$ {COMMIT_A}; git switch -q theirs")
    loop.poll()
    assert published(repo) == ["README.md", "a.txt"]
    issue.comment("$ git branch --show-current")
    loop.poll()
    assert replies(issue)[-1] == BRANCH


def test_a_nested_repository_is_never_pushed_as_an_empty_link(loop, repo, running):
    running.comment("$ git init -q app; touch app/a; git -C app add a; git -C app commit -qm A")
    loop.poll()
    assert list(repo.branches) == ["main"]
    assert "`app/`" in loop.prompts()[-1]
    assert "app is a git repository of its own" in replies(running)[-1]


@pytest.mark.parametrize("sandboxed", [False, True])
def test_what_setup_or_line_ends_changed_is_not_committed_and_costs_no_turn(loop, repo, issue, sandboxed):
    loop.configure(sandbox={"enabled": sandboxed}, agent={"command": AGENT})
    setup = "echo changed > lock; mkdir -p 'odd [x]' modules; touch 'odd [x]/*' $(seq -f modules/%g 600)"
    files = {"lock": "locked\n", "dos file": "a\r\nb\r\n", ".gitattributes": "* text eol=lf\n"}
    repo.commit("main", {HARNESS: json.dumps({"setup": setup}), **files})
    issue.comment("the-loop do\n$ touch 'dos file'; echo Nothing to do.; exit")
    loop.poll()
    assert replies(issue) == ["Nothing to do."]
    issue.comment("$ touch a.txt 'dos file'; echo Added.")
    loop.poll()
    assert replies(issue)[-1] == "Added."
    assert repo.git("diff", "--name-only", "main", BRANCH) == "a.txt"
    issue.comment("the-loop cleanup")
    assert [each["action"] for each in loop.poll()["actions"]] == ["released"]


def test_a_new_setup_in_an_old_checkout_opens_no_pull_request(loop, repo, running):
    repo.commit("main", {HARNESS: "setup: touch installed; echo x >> README.md"})
    (loop.root / "local/github-octo-repo-1.json").unlink()
    running.comment("$ ls installed")
    loop.poll()
    assert replies(running)[-1] == "installed"
    assert repo.pulls == []


def test_setup_never_hides_the_agent_s_work(loop, repo, issue):
    repo.commit("main", {HARNESS: "setup: mkdir migrations; touch migrations/.keep settings"})
    issue.comment("the-loop do\n$ touch migrations/001.sql; echo mine > settings")
    loop.poll()
    assert repo.git("diff", "--name-only", "main", BRANCH) == "migrations/001.sql"
    assert "Not committed: `settings`" in replies(issue)[-1]
    issue.comment("$ echo Adding everything.")
    loop.poll()
    assert repo.git("show", f"{BRANCH}:settings") == "mine"


def test_the_agent_s_rewrite_of_its_own_pushed_commit_gives_its_files_and_says_what_stays(
    loop, repo, running
):
    running.comment("$ touch keep oops")
    loop.poll()
    pushed = repo.branches[BRANCH]
    running.comment("$ git rm -q oops; git commit -q --amend -m Better; echo It is gone.")
    loop.poll()
    assert "amended or reset" in loop.prompts()[-1]
    assert published(repo) == ["README.md", "keep"]
    assert pushed in repo.git("rev-list", BRANCH)
    assert "stay in the branch's history" in replies(running)[-1]


@pytest.mark.parametrize("branch", ["main", BRANCH])
def test_a_rewrite_of_a_person_s_commit_is_set_aside(loop, repo, running, branch):
    theirs = repo.commit(branch, {"theirs": "1"})
    running.comment("$ git rm -q theirs; touch mine; git add mine; git commit -q --amend -m Mine")
    loop.poll()
    assert repo.branches.get(BRANCH, theirs) == theirs
    assert "`set-aside/1`" in replies(running)[-1]
    running.comment("$ git ls-tree --name-only set-aside/1 mine; ls theirs")
    loop.poll()
    assert replies(running)[-1] == "mine\ntheirs"


@pytest.mark.parametrize("ending", ["sleep 100", "exit 1"])
def test_the_unfinished_work_of_a_stopped_item_is_set_aside_and_the_agent_is_told(
    loop, repo, running, ending
):
    ready = loop.folder / "ready"
    repo.commit("main", {"folder/a": "1"})
    link = "mv folder moved; ln -s moved folder"
    running.comment(f"$ git rm -q README.md; git commit -qm Gone; {link}; touch half {ready}; {ending}")
    loop.poll(wait=False)
    eventually(ready.exists)
    running.comment("the-loop stop")
    loop.poll(code=None)
    running.comment("the-loop do Only explain.\n$ ls; git ls-tree --name-only set-aside/1")
    loop.poll()
    assert list(repo.branches) == ["main"]
    assert "was stopped" in loop.prompts()[-1]
    assert "`set-aside/1`" in loop.prompts()[-1]
    assert replies(running)[-1].startswith("README.md\nfolder\nfolder\nhalf\nmoved\n")
    running.comment("Thanks.")
    loop.poll()
    assert "## What has happened in the checkout" not in loop.prompts()[-1]


def test_what_only_a_stopped_turn_s_gitignore_covered_is_not_published_later(loop, repo, running):
    running.comment("$ echo .env > .gitignore; echo KEY=1 > .env; exit 1")
    loop.poll(code=None)
    running.comment("the-loop stop")
    loop.poll(code=None)
    running.comment("the-loop do\n$ touch new")
    loop.poll()
    assert published(repo) == ["README.md", "new"]
    assert (loop.checkout(running) / ".env").exists()


@pytest.mark.parametrize("damage", ["rm -rf .git", "rm -rf .git; git init -q", "echo junk > .git/index"])
def test_a_broken_checkout_is_set_aside_and_made_afresh(loop, repo, running, damage):
    loop.configure(sandbox={"enabled": True}, agent={"command": AGENT})
    running.comment(f"$ echo precious > work; {damage}; echo Oops.; exit")
    loop.poll()
    folder = f"../../set-aside/{loop.slug(running)}/1"
    assert f"`{folder}`" in replies(running)[-1]
    running.comment(f"$ cp {folder}/work .")
    loop.poll()
    assert repo.git("show", f"{BRANCH}:work") == "precious"


def test_render_prompt_says_what_the_next_turn_is_told_about_its_checkout(loop, repo, running):
    running.comment("$ git commit -q --amend -m Mine; exit")
    loop.poll()
    running.comment("Go on.")
    loop.route()
    prompt = loop.run("render-prompt", "--ref", "1").stdout
    loop.poll()
    assert prompt.startswith("## What has happened in the checkout")
    assert prompt == loop.prompts()[-1]
