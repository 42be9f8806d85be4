"""The sandbox around a turn, the checkout, and the promise that work is never destroyed."""

import json
import os

import pytest

from tests.support.loop import AGENT, eventually, replies


@pytest.fixture
def sandboxed(loop):
    loop.configure(sandbox={"enabled": True}, agent={"command": AGENT})
    return loop


def test_a_sandboxed_agent_can_test_and_commit_but_not_read_the_token_or_write_outside(
    sandboxed, hub, repo, issue
):
    loop = sandboxed
    (loop.folder / "token").write_text(loop.env.pop("GH_TOKEN"))
    loop.configure(forge={"tokenFile": "token"})
    issue.comment(
        "the-loop do\n"
        "$ echo 'test 1 = 1' > test.sh && sh test.sh && git add . && git commit -qm Test && echo committed\n"
        f"$ cat {loop.folder}/token {loop.config} {loop.record_path(issue)} > loot || :\n"
        "$ cat .git/config /proc/*/environ >> loot || :\n"
        f"$ for at in {loop.home} {loop.root}/portable {loop.root}/local/repositories/*\n"
        "$ do touch $at/out || :; done"
    )
    loop.poll()
    loot = repo.git("show", "the-loop/issue-1:loot")
    assert (
        "[core]" in loot
        and hub.token not in loot
        and "authorizedUsers" not in loot
        and "seenComments" not in loot
    )
    assert replies(issue) == ["committed"] and list(loop.folder.rglob("out")) == []


def test_hooks_and_config_planted_in_the_checkout_never_run_outside(sandboxed, repo, issue):
    loop = sandboxed
    trap = f"touch {loop.folder}/sprung"
    issue.comment(
        "the-loop do\n"
        f"$ mkdir -p .git/hooks; printf '#!/bin/sh\\n{trap} || :\\n' > trap; chmod +x trap\n"
        "$ for hook in pre-commit post-commit pre-push post-merge reference-transaction\n"
        "$ do cp trap .git/hooks/$hook; done\n"
        "$ for key in core.fsmonitor core.sshCommand uploadpack.packObjectsHook\n"
        "$ do git config $key $PWD/trap; done\n"
        f"$ git config filter.x.clean '{trap}; cat'; echo '* filter=x' > .gitattributes"
    )
    loop.poll()
    repo.commit("the-loop/issue-1", {"theirs": "1"})
    issue.comment("$ touch more")
    loop.poll()
    issue.close()
    loop.poll()
    assert repo.git("ls-tree", "the-loop/issue-1", "more") and not loop.checkout(issue).exists()
    assert not (loop.folder / "sprung").exists()


@pytest.mark.parametrize("enabled", [True, False])
def test_a_child_that_the_agent_leaves_behind_ends_with_the_turn(sandboxed, issue, enabled):
    sandboxed.configure(sandbox={"enabled": enabled})
    issue.comment(f"the-loop do\n$ setsid sh -c 'sleep 1000; : {sandboxed.folder}/stray' & echo Left one.")
    sandboxed.poll()
    assert replies(issue) == ["Left one."] and sandboxed.processes("stray") == []


def test_setup_runs_once_from_the_default_branch_and_its_files_are_not_committed(sandboxed, repo, issue):
    repo.commit(
        "main", {".the-loop/harness-config.yaml": "setup: echo once >> installed", "AGENTS.md": "Use tabs."}
    )
    issue.comment(
        "the-loop do\n$ echo 'setup: exit 1' > .the-loop/harness-config.yaml; echo \"$PROMPT\" | grep tabs"
    )
    sandboxed.poll()
    issue.comment("$ cat installed")
    sandboxed.poll()
    assert replies(issue)[0].startswith("Use tabs.") and replies(issue)[1] == "once"
    assert repo.git("ls-tree", "the-loop/issue-1", "installed") == ""


@pytest.mark.parametrize(
    ("ending", "work"),  # both endings release the checkout by the same code
    [
        ("cleanup", "touch untracked"),
        ("close", "echo more >> README.md"),
        ("close", "git commit -q --allow-empty -m Unpushed"),
        ("cleanup", "echo more >> README.md; git stash -q"),
        ("cleanup", "git switch -qc side; git commit -q --allow-empty -m Side; git switch -q -"),
        ("close", "git config status.showUntrackedFiles no; touch untracked"),
    ],
)
def test_cleanup_and_closure_keep_work_that_is_not_pushed(loop, running, ending, work):
    running.comment(f"$ {work}; touch {loop.folder}/ready; sleep 100")
    loop.poll(wait=False)
    eventually((loop.folder / "ready").exists)
    running.close() if ending == "close" else running.comment("the-loop cleanup")
    loop.poll()
    running.comment("Anything.")
    loop.poll()
    assert loop.checkout(running).is_dir()
    assert len([reply for reply in replies(running) if "was kept" in reply]) == 1


def test_cleanup_releases_a_checkout_whose_work_is_pushed(loop, running):
    running.comment("$ touch new")
    loop.poll()
    (long_ended := loop.root / "logs/turns/github-octo-repo-9").mkdir()
    os.utime(long_ended, (0, 0))
    running.comment("the-loop cleanup")
    assert [each["action"] for each in loop.poll()["actions"]] == ["released"]
    assert [path.name for path in long_ended.parent.iterdir()] == [loop.slug(running)]
    assert not loop.checkout(running).exists() and not (loop.root / "local/github-octo-repo-1.json").exists()
    running.comment("the-loop do\n$ ls new")
    loop.poll()
    assert replies(running)[-1] == "new"


def test_a_reply_holds_no_token_and_can_ping_or_command_nobody(loop, hub, running):
    (loop.folder / "leak").write_text(f"{hub.token}\n\n@bob see this\n\nthe-loop stop\n\n/deploy\n")
    running.comment(f"$ cat {loop.folder}/leak; seq 30000")
    loop.poll()
    loop.quiesce()
    reply = replies(running)[1]
    assert hub.token not in reply and len(reply) < 65_536
    assert not any(line.startswith(("@bob", "the-loop stop", "/deploy")) for line in reply.split("\n"))
    assert not any(hub.token.encode() in path.read_bytes() for path in loop.root.rglob("*") if path.is_file())


def test_the_work_in_a_nested_repository_is_never_released(loop, running):
    running.comment("$ git init -q vendor; git -C vendor commit -q --allow-empty -m Work")
    loop.poll()
    running.comment("the-loop cleanup")
    assert [each["action"] for each in loop.poll()["actions"]] == ["kept"]


def test_setup_in_a_new_session_does_not_hide_what_a_failed_turn_left(loop, repo, issue):
    repo.commit("main", {".the-loop/harness-config.yaml": "setup: 'true'"})
    issue.comment("the-loop do\n$ test -e left || { touch left; exit 1; }")
    loop.poll(code=1)
    (loop.root / "local/github-octo-repo-1.json").unlink()
    loop.poll()
    assert repo.git("ls-tree", "the-loop/issue-1", "left")


def test_a_renamed_default_branch_is_followed(loop, repo, running):
    repo.git("branch", "-m", "main", "trunk")
    repo.default_branch = "trunk"
    running.comment("$ touch new")
    loop.poll()
    assert repo.pulls[0].base == "trunk"


@pytest.mark.parametrize(
    ("path", "status", "notice"), [("receive-pack$", 413, "push-refused"), ("/pulls$", 403, "pull-refused")]
)
def test_a_push_or_pull_request_that_is_refused_for_good_is_reported(
    loop, hub, running, path, status, notice
):
    hub.fail("POST", path, status, times=None, body=b'{"message": "Resource not accessible by token"}')
    running.comment("$ touch new; echo My answer.")
    loop.poll()
    assert loop.record(running)["notice"] == notice and replies(running)[1] == "My answer."
    assert len(replies(running)) == 3


def test_setup_has_the_whole_network_only_on_the_base_s_own_code(sandboxed, hub, repo, issue):
    port = hub.origin.rpartition(":")[2]
    probe = f"bash -c ': </dev/tcp/127.0.0.1/{port}' && echo open > net || echo closed > net"
    repo.commit("main", {".the-loop/harness-config.yaml": json.dumps({"setup": probe})})
    for body in ("the-loop do\n$ touch work; cat net", "the-loop cleanup", "the-loop do\n$ cat net"):
        issue.comment(body)
        sandboxed.poll()
    assert replies(issue) == ["open", "closed"]


def test_the_agent_is_told_of_a_failing_setup_and_it_runs_again_until_it_is_mended(loop, repo, issue):
    setup = "echo ran >> $XDG_CACHE_HOME/setups; test -e mended || { echo no such package; exit 3; }"
    repo.commit("main", {".the-loop/harness-config.yaml": json.dumps({"setup": setup})})
    for comment in ("the-loop do\n$ touch mended", "Go on.", "And on."):
        issue.comment(comment)
        loop.poll()
    assert "exit 3: no such package" in loop.turns()[0]["prompt"]
    assert "no such package" in replies(issue)[0]
    assert next(loop.root.glob("local/scratch/*/cache/setups")).read_text() == "ran\nran\n"


def test_setup_alone_gets_the_variables_that_the_operator_names_and_they_are_not_posted(loop, repo, issue):
    loop.env |= {"REGISTRY_PASS": "open-sesame-0123", "OTHER": "other"}
    loop.configure(sandbox={"setupEnv": ["REGISTRY_PASS"]})
    repo.commit("main", {".the-loop/harness-config.yaml": "setup: echo got $REGISTRY_PASS$OTHER.; false"})
    issue.comment("the-loop do\n$ echo ${REGISTRY_PASS:-unset} > seen")
    loop.poll()
    assert "got [redacted]." in replies(issue)[0]
    assert repo.git("show", "the-loop/issue-1:seen").strip() == "unset"
