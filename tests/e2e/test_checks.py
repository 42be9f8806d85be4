"""The repository's checks on the committed files, the evidence that tests give, and signed commits."""

import json
import subprocess

import pytest

from tests.support.loop import AGENT, eventually, replies, status

BRANCH = "the-loop/issue-1"


def harness(repo, files=(), **settings):
    repo.commit("main", {".the-loop/harness-config.yaml": json.dumps(settings), **dict(files)})


@pytest.mark.parametrize("sandboxed", [False, True])
def test_a_forgotten_file_fails_the_checks_and_goes_back_to_the_agent(loop, repo, issue, sandboxed):
    loop.configure(sandbox={"enabled": sandboxed}, agent={"command": AGENT})
    check = "test -e installed; touch output; sh main.sh || { echo '$ echo Fixed.'; exit 1; }"
    harness(repo, setup="touch installed", checks=[check])
    work = "echo '. ./helper.sh' > main.sh; touch helper.sh; git add main.sh; git commit -qm Main"
    issue.comment(f"the-loop do\n$ {work}; echo Done.; exit")
    loop.poll()
    first, second = replies(issue)
    assert "The repository's checks fail" in first
    assert second == "Fixed."
    assert repo.git("diff", "--name-only", "main", BRANCH).split() == ["helper.sh", "main.sh"]
    assert loop.record(issue)["verification"] == {"commit": repo.branches[BRANCH], "passed": True}


def test_checks_that_keep_failing_end_after_the_automatic_fixes_and_the_status_says_so(loop, repo, issue):
    harness(repo, checks=["echo '$ date +%N >> work'; false"])
    issue.comment("the-loop do\n$ touch work")
    loop.poll()
    assert len(loop.turns()) == 4
    assert "Waiting for review" not in status(issue)
    assert loop.record(issue)["verification"]["passed"] is False


def test_an_answer_to_a_question_runs_no_checks(loop, repo, issue):
    harness(repo, checks=[f"echo ran >> {loop.folder}/runs"])
    for comment in ("the-loop do", "$ touch work", "Why?"):
        issue.comment(comment)
        loop.poll()
    assert (loop.folder / "runs").read_text() == "ran\n"


def test_a_forgotten_file_that_git_ignores_fails_the_checks_but_dependencies_stay(loop, repo, issue):
    files = {".gitignore": "lib/\nbuilt/\nnode_modules/\nenv/\n"}
    checks = ["ls built/later node_modules/a env/a", "ls lib/helper"]
    harness(repo, files, setup="mkdir built; touch built/first", checks=checks)
    work = "mkdir lib node_modules env; touch main lib/helper built/later node_modules/a env/a env/pyvenv.cfg"
    issue.comment(f"the-loop do\n$ {work}")
    loop.poll()
    assert "ls lib/helper failed" in replies(issue)[0]
    assert "`lib`" in loop.prompts()[-1]

    issue.comment("$ git add --force lib/helper")
    loop.poll()
    assert loop.record(issue)["verification"]["passed"] is True


def test_what_only_the_agent_s_gitignore_covers_outlives_the_run_on_the_base(loop, repo, issue):
    harness(repo, {".env": "old"}, checks=["true"])
    ignore = "printf '%s\\n' data node_modules .env > .gitignore; git rm -q --cached .env"
    fill = "mkdir tests data node_modules; echo mine | tee code tests/t data/a node_modules/a .env"
    issue.comment(f"the-loop do\n$ {ignore}; {fill}")
    loop.poll()
    assert loop.record(issue)["verification"]["failsWithoutChange"] is False
    kept = [(loop.checkout(issue) / name).read_text() for name in ("data/a", "node_modules/a", ".env")]
    assert kept == ["mine\n"] * 3


def test_what_setup_made_stays_for_the_checks_when_the_agent_adds_it_to_gitignore(loop, repo, issue):
    harness(repo, setup="mkdir tools; touch tools/a", checks=["ls tools/a"])
    issue.comment("the-loop do\n$ echo tools > .gitignore")
    loop.poll()
    assert loop.record(issue)["verification"]["passed"] is True


MESS = (
    "echo edited > README.md; git rm -q gone; rm missing; echo staged > staged; git add staged; "
    "mkdir 'a b'; echo new > 'a b/-new'; ln -s nowhere link; git init -q nested; "
    "rm -r folder; echo file > folder; mv linked moved; ln -s moved linked; "
    "echo '*.log' > .gitignore; echo ignored > 'a b/-x.log'"
)
LOOK = "git status --porcelain --branch; cat README.md folder linked/a staged 'a b/-new' 'a b/-x.log'"


@pytest.mark.parametrize("killed", [False, True])
def test_uncommitted_work_is_hidden_from_the_checks_and_comes_back_whole(loop, repo, issue, killed):
    gate = loop.folder / "gate"
    wait = f"touch output; test -e {gate} || {{ touch {gate}; sleep {100 * killed}; }}"
    check = f'test -z "$(git status --porcelain)"; test -e gone; test -e missing; echo x >> gone; {wait}'
    harness(repo, dict.fromkeys(["gone", "missing", "folder/a", "linked/a"], "1"), checks=[check])
    before = loop.folder / "before"
    issue.comment(f"the-loop do\n$ touch a; git add a; git commit -qm A; {MESS}; ({LOOK}) > {before}; exit")
    if killed:
        loop.poll(wait=False)
        eventually(gate.exists)
        loop.close()
        eventually(lambda: not loop.processes("run-turn"))
    loop.poll()
    assert loop.record(issue)["verification"]["passed"] is True
    issue.comment(f"$ ({LOOK}) | diff {before} - && echo The same.; exit")
    loop.poll()
    assert replies(issue)[-1] == "The same."


@pytest.mark.parametrize(
    ("change", "settings", "fails_without"),
    [
        ("echo fixed > code; echo 'grep fixed code' > tests/t.sh", {}, True),
        ("echo fixed > code; echo 'test -e code' > tests/t.sh", {}, False),
        ("echo fixed > code", {}, None),
        ("echo 'test -e code' > tests/t.sh; mkdir -p docs/specs; touch docs/specs/plan.md", {}, None),
        ("echo fixed > code; echo 'grep fixed code' > tests/t.sh", {"tests": ["t.sh"]}, True),
        ("echo fixed > code; echo 'grep fixed code' > tests/t.sh", {"tests": ["checks/**"]}, None),
    ],
)
def test_changed_tests_are_also_run_without_the_change(loop, repo, issue, change, settings, fails_without):
    harness(repo, {"code": "broken", "tests/t.sh": ":"}, checks=["sh tests/t.sh"], **settings)
    issue.comment(f"the-loop do\n$ {change}")
    loop.poll()
    verification = loop.record(issue)["verification"]
    assert verification["passed"]
    assert verification.get("failsWithoutChange") is fails_without
    assert len(loop.turns()) == 1


def test_every_pushed_commit_is_signed_and_signed_off_outside_the_sandbox(loop, repo, issue):
    key, signers = loop.home / "key", loop.folder / "signers"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signers.write_text(f"* {key.with_suffix('.pub').read_text()}")
    commits = {"name": "Bot", "email": "bot@example.com", "signoff": True, "signingKey": str(key)}
    loop.configure(commits=commits, sandbox={"enabled": True}, agent={"command": AGENT})
    issue.comment(f"the-loop do\n$ git commit -q --allow-empty -m One; touch two; cat {key} || echo No key.")
    loop.poll()
    first = repo.branches[BRANCH]
    issue.comment("$ touch three; echo Three.")
    loop.poll()
    log = ("-c", f"gpg.ssh.allowedSignersFile={signers}", "log", f"main..{BRANCH}")
    lines = repo.git(*log, "--format=%G? %an %(trailers:separator=%x2C)").split("\n")
    assert lines == ["G Bot Signed-off-by: Bot <bot@example.com>"] * 3
    assert repo.git("rev-parse", f"{BRANCH}~") == first
    assert replies(issue) == ["No key.", "Three."]


def test_a_key_that_cannot_sign_pushes_nothing_and_says_why(loop, repo, running):
    loop.configure(commits={"signingKey": str(loop.home / "no-such-key")})
    running.comment("$ touch work; echo The answer.")
    loop.poll()
    assert BRANCH not in repo.branches
    assert replies(running)[1] == "The answer."
    assert "commits.signingKey" in replies(running)[2]


def test_after_a_limit_of_the_sandbox_the_next_attempt_and_the_thread_are_told(loop, issue):
    loop.configure(sandbox={"enabled": True, "memory": "100M"}, agent={"command": AGENT})
    hog = f"{AGENT[0]} -c 'import time; kept = b\"x\" * 150_000_000; time.sleep(600)'"
    issue.comment(f'the-loop do\n$ case $PROMPT in *"MB of mem"ory*) echo Told.;; *) {hog};; esac')
    loop.poll(code=None)
    loop.poll(code=None)
    (reply,) = replies(issue)
    assert reply.startswith("Told.") and "more than 100 MB of memory" in reply
