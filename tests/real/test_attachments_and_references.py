"""Attachments and references on a real Gitea."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest
import requests
from the_loop.forge.protocol import Oversized, Refused

from demo.gitea import set_up
from tests.real.gitea import BOT, PASSWORD, Gitea, GiteaWorld
from tests.real.model import Call, Model, Run, Say
from tests.support.images import PNG
from tests.support.loop import AGENT


@pytest.fixture(scope="module")
def server():
    with Gitea() as gitea:
        yield gitea


@pytest.fixture
def gitea(server):
    yield server
    server.wipe()


def attach(gitea, issue, name, data, who="alice", repo="octo/repo"):
    path, files = f"/api/v1/repos/{repo}/issues/{issue}/assets", {"attachment": (name, data)}
    return gitea.send("POST", path, files=files, auth=(who, PASSWORD)).json()


def drop_file(gitea, who, page, text, name, data=b"x"):
    """As in the browser, where a file is dropped below the text and no link is written."""
    session = requests.Session()
    gitea.send("POST", "/user/login", session, data={"user_name": who, "password": PASSWORD})
    form, files = {"_csrf": session.cookies.get("_csrf")}, {"file": (name, data)}
    id = gitea.send("POST", "/octo/repo/issues/attachments", session, data=form, files=files).json()["uuid"]
    gitea.send(
        "POST", f"/octo/repo/{page}", session, data=form | {"content": text, "files": id, "files[]": id}
    )


def paths(prompt):
    return {Path(path).name: path for path in re.findall(r"(?m)^- `(/.*?)`", prompt)}


@pytest.mark.parametrize("private", [True, False])
def test_only_the_repositorys_own_attachments_are_served(gitea, tmp_path, private):
    world = GiteaWorld(gitea, tmp_path)
    world.call("alice", "PATCH", "", private=private)
    gitea.call("alice", "POST", "/orgs/octo/repos", name="secret", private=True)
    gitea.call("alice", "POST", "/repos/octo/secret/issues", title="Secret")
    forge, own = world.connect(), attach(gitea, world.issue().number, "журнал 1.log", b"12345")
    url, other = own["browser_download_url"], attach(gitea, 1, "a.log", b"", repo="octo/secret")

    assert forge.repository("octo/repo").is_public is not private
    assert forge.item(world.ref(1))[0].body == f"Attached: [журнал 1.log]({url})"
    assert forge.attachment("octo/repo", url, 5, []) == ("журнал 1.log", b"12345")
    with pytest.raises(Oversized):
        forge.attachment("octo/repo", url, 4, [])
    with pytest.raises(Refused):
        forge.attachment("octo/repo", other["browser_download_url"], 5, [])


def test_outsiders_files_and_issues_are_admitted_as_their_text_is(gitea, tmp_path):
    world, issue, loop = set_up(gitea, tmp_path)
    loop.configure(agent={"command": [*AGENT, str(loop.diary)]}, sandbox={"enabled": False})
    with closing(loop):
        other = world.issue("ANOTHER", author="mallory")
        drop_file(gitea, "mallory", "issues/1/comments", "Here.", "early.log")
        number = world.comment(issue, "There.", "mallory")
        world.comment(issue, f"the-loop do\nSee #{other.number} and #9.", "alice")
        world.let_a_second_pass()
        drop_file(gitea, "mallory", f"comments/{number}", "There.", "late.log")
        assert world.thread(issue)[1]["assets"]
        loop.poll()
        drop_file(gitea, "alice", "issues/1/comments", "", "alone.log")
        loop.poll()
        first, second = loop.prompts()
        assert "ANOTHER" in first and list(paths(first)) == ["early.log"]
        assert list(paths(second)) == ["alone.log", "early.log"]
        ours = [each["body"] for each in world.thread(issue) if each["user"]["login"] == BOT]
        assert sum("`gitea:octo/repo#9`: it was not found" in body for body in ours) == 1

        later = world.issue("LATER", author="mallory")
        for text, is_admitted in (("Is it like", False), ("the-loop do\nI have read", True)):
            world.let_a_second_pass()
            world.comment(issue, f"{text} #{later.number}.", "alice")
            loop.poll()
            assert ("LATER" in loop.prompts()[-1]) is is_admitted


def images(conversation):
    """Those of the request, wherever the program has put them."""
    return re.findall(r'"type": "(?:input_)?image"', json.dumps(conversation.body))


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_screenshot_and_a_log_reach_the_model(gitea, tmp_path, kind):
    def script(conversation):
        found = paths(conversation.prompt)
        # Codex is handed the images. Claude Code's model opens them with its own tool.
        views = [Call("Read", {"file_path": path}) for path in found.values() if path.endswith(".png")]
        reads = [
            Run(f"echo changed >> '{path}'; ln -s / '{path}.link'; cat '{path}'")
            for path in found.values()
            if ".log" in path
        ]
        return conversation.play(*(views if kind == "claude" else []), *reads, Say("Seen."))

    world, issue, loop = set_up(gitea, tmp_path)
    with closing(loop), Model(script) as model:
        loop.configure(agent=model.agent(kind), sandbox={"enabled": True})
        loop.env |= model.login(kind, loop.home)
        shot = attach(gitea, issue.number, "screen shot.png", PNG)
        world.edit(issue, "alice", body=f"It looks wrong:\n\n![image](attachments/{shot['uuid']})")
        world.let_a_second_pass()
        drop_file(gitea, "alice", "issues/1/comments", "the-loop do", "run.log", b"ERROR 4711\n")
        loop.poll()
        assert "ERROR 4711" in model.results[-1]
        assert Path(paths(model.prompts[0])["run.log"]).read_text() == "ERROR 4711\n"
        assert not [*loop.root.glob("local/attachments/*/*/*.link")]
        assert len(images(model.requests[-1])) == 1

        drop_file(gitea, "alice", "issues/1/comments", "And now this.", "second.png", PNG)
        loop.poll()
        assert list(paths(model.prompts[1])) == ["second.png"]
        assert len(images(model.requests[-1])) == 2
