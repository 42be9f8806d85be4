"""Real git-lfs on a real Gitea, with the agent in its sandbox."""

import hashlib
import shutil
import socket
from contextlib import closing
from pathlib import Path

import pytest
from the_loop.text.redact import Redactor

from tests.real.gitea import BOT, Gitea
from tests.real.model import Model, Run, Say
from tests.real.project import BRANCH, Project
from tests.support.loop import LABEL

COMMIT = "git add -A; git commit -qm Work; echo Done."
TRACK = "git lfs track '*.bin' >&2"


def stored(hub):
    """The ids of the LFS objects that the forge keeps."""
    return {"".join(path.parts[-3:]) for path in hub.folder.glob("data/lfs/??/??/*")}


@pytest.fixture(scope="module")
def gitea():
    with Gitea() as hub:
        yield hub


@pytest.fixture
def plain(gitea, tmp_path):
    gitea.wipe()
    with closing(Project(gitea, tmp_path)) as project:
        yield project


@pytest.fixture
def project(plain):
    plain.colleague.push("octo/repo", f"{TRACK}; echo one > a.bin")
    return plain


def test_files_are_whole_for_the_agent_and_its_own_reach_a_colleague_through_lfs(project):
    colleague = project.colleague
    assert project.say("cat a.bin; git status --porcelain") == "one"
    colleague.push("octo/repo", "echo two > a.bin")
    assert project.say("cat a.bin; git status --porcelain") == "two"
    project.say(f"echo draft > 'b c.bin'; {COMMIT}; echo mine > 'b c.bin'; touch empty.bin; {COMMIT}")
    assert (
        colleague.run("octo/repo", "cat 'b c.bin'; git checkout -q HEAD~; cat 'b c.bin'", BRANCH)
        == "mine\ndraft"
    )
    assert colleague.run("octo/repo", "git show 'HEAD:b c.bin'", BRANCH).startswith("version https://git-lfs")
    colleague.push("octo/repo", "echo three > a.bin")
    assert project.say("git merge -q forge/base >&2; cat a.bin") == "three"


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_real_agent_commits_a_pointer_and_what_it_plants_in_a_submodule_never_runs_outside(project, kind):
    project.add_library("lib")
    project.colleague.push("octo/repo", "git submodule -q add ../lib.git lib")
    loop = project.loop
    plant = f"git -C lib config core.fsmonitor 'touch {loop.folder}/sprung; false'"
    steps = Run(f"cat a.bin a.bin > b.bin; {COMMIT}"), Run(plant), Run("git status"), Say("Done.")
    with Model(lambda conversation: conversation.play(*steps)) as model:
        loop.configure(agent=model.agent(kind))
        loop.env |= model.login(kind, loop.home)
        project.comment("the-loop do")
        (loop.root / f"local/{loop.slug(project.issue)}.json").unlink()  # the next conversation is a new one
        project.comment("Once more.")
    assert (
        project.colleague.run("octo/repo", "git lfs ls-files -n; cat b.bin", BRANCH)
        == "a.bin\nb.bin\none\none"
    )
    assert not (loop.folder / "sprung").exists()


def test_a_checkout_that_was_made_without_lfs_gets_its_files(project):
    forget = "git config --remove-section filter.lfs; git config --remove-section lfs; rm -r .git/lfs a.bin"
    project.say(f"{forget}; git checkout a.bin; echo Done.")
    assert project.say("cat a.bin; git status --porcelain") == "one"


def test_an_agent_can_be_the_first_to_use_lfs(plain):
    plain.say(f"{TRACK}; echo mine > b.bin; {COMMIT}")
    assert plain.colleague.run("octo/repo", "git lfs ls-files -n; cat b.bin", BRANCH) == "b.bin\nmine"


def test_an_older_version_can_come_back_without_its_object_in_the_checkout(project):
    project.colleague.push("octo/repo", "echo two > a.bin")
    project.say("git revert --no-edit HEAD >&2; echo Done.")
    assert project.colleague.run("octo/repo", "cat a.bin", BRANCH) == "one"


def test_a_file_that_the_agent_deleted_is_not_brought_back(project):
    project.say("rm a.bin; echo Done.")
    project.say("echo Again.")
    assert not (project.loop.checkout(project.issue) / "a.bin").exists()


def test_a_submodules_lfs_files_are_whole_too(project):
    project.add_library("lib")
    project.colleague.push("octo/lib", f"{TRACK}; echo inner > c.bin")
    project.colleague.push("octo/repo", "git submodule -q add ../lib.git lib")
    assert project.say("cat a.bin lib/c.bin; git status --porcelain") == "one\ninner"
    project.world.close(project.issue)
    project.loop.poll()
    assert not project.loop.checkout(project.issue).exists()


def test_the_checkout_has_no_say_in_where_objects_go(project):
    elsewhere = f"{project.hub.site}/octo/elsewhere.git/info/lfs"
    redirect = f"git config lfs.url {elsewhere}; git config -f .lfsconfig lfs.url {elsewhere}"
    project.say(f"{redirect}; echo redirected > b.bin; {COMMIT}")
    assert hashlib.sha256(b"redirected\n").hexdigest() in stored(project.hub)
    assert project.say("cat b.bin") == "redirected"


RAW = "$(git hash-object -w --no-filters b.bin)"
OBJECT = "$(find .git/lfs/objects -name $(sha256sum < b.bin | cut -c-64))"


@pytest.mark.parametrize(
    ("script", "why"),
    [
        (f"git update-index --add --cacheinfo 100644,{RAW},b.bin", "was committed whole"),
        (f"git add b.bin; rm {OBJECT}", "an object that is missing"),
        (f"git add b.bin; o={OBJECT}; rm $o; echo other > $o", "an object that is missing"),
        (f"git add b.bin; o={OBJECT}; rm $o; mkfifo $o", "an object that is missing"),
        ("echo ghp_$(printf %036d 7) >> b.bin; git add b.bin", "holds a secret"),
    ],
)
def test_nothing_is_pushed_or_uploaded_and_the_thread_names_the_file(project, script, why):
    before = stored(project.hub)
    reply = project.say(f"echo held > b.bin; {script}; rm b.bin; git commit -qm Work; echo Done.")
    assert why in reply and "b.bin" in reply
    assert project.branches == ["main"]
    assert stored(project.hub) == before


def test_the_logs_that_git_lfs_leaves_of_a_failure_do_not_hold_the_token(project):
    project.say(f"echo lost > b.bin; git add b.bin; rm {OBJECT} b.bin; git commit -qm Work; echo Done.")
    logs = list(project.loop.root.glob("local/repositories/*/lfs/logs/*"))
    assert logs
    assert [log for log in logs if Redactor([project.hub.bot_token]).find(log.read_bytes())] == []


def test_the_bases_lfsconfig_chooses_what_is_fetched(project):
    project.colleague.push(
        "octo/repo", "echo huge > huge.bin; git config -f .lfsconfig lfs.fetchexclude huge.bin"
    )
    assert project.say("cat a.bin; head -c 7 huge.bin") == "one\nversion"


def test_a_server_that_is_down_is_waited_for_and_no_attempt_is_spent(project):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/lfs"
        project.world.commit("main", {".lfsconfig": f"[lfs]\nurl = {url}\n"})
        assert project.say("cat a.bin") == ""
    project.world.commit("main", {".lfsconfig": "# The forge has them again.\n"})
    assert project.comment("$ cat a.bin").startswith("one")


def test_a_forks_files_come_from_the_fork_and_go_back_to_it(project):
    hub, world = project.hub, project.world
    world.call("alice", "POST", "/forks", name="repo")
    hub.call("alice", "PUT", f"/repos/alice/repo/collaborators/{BOT}", permission="write")
    project.colleague.push("alice/repo", "git checkout -qb topic; echo forked > f.bin")
    pull = world.call("alice", "POST", "/pulls", title="A change", head="alice:topic", base="main")["number"]
    world.call("alice", "PATCH", f"/pulls/{pull}", allow_maintainer_edit=True)
    world.call("alice", "POST", f"/issues/{pull}/labels", labels=[LABEL])
    project.issue = world.ref(pull)
    project.say(f"cat f.bin a.bin > both.bin; {COMMIT}")
    assert project.colleague.run("alice/repo", "cat both.bin", "topic") == "forked\none"


def test_an_object_that_the_forge_lacks_is_explained_and_nothing_is_pushed(project):
    project.colleague.run("octo/repo", f"echo lost > b.bin; {COMMIT}; git push -q --no-verify")
    reply = project.say("cat a.bin; touch work; git add work; git commit -qm Work")
    assert reply.startswith("one") and "could not be fetched" in reply
    assert [each["name"] for each in project.world.call("alice", "GET", "/branches")] == ["main"]


def test_without_git_lfs_the_thread_says_so_and_no_agent_runs(project):
    (programs := project.loop.folder / "bin").mkdir()
    for program in Path(shutil.which("git-lfs")).parent.iterdir():
        if program.name != "git-lfs":
            (programs / program.name).symlink_to(program)
    project.loop.env["PATH"] = str(programs)
    assert "git-lfs is not installed" in project.say("echo Done.")
    assert project.loop.log("turn.started") == []
