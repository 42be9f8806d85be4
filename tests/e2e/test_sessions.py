"""`sessions`: the operator's view of the records, and commands that need no comment."""

import json
import shutil
import time

import pytest

from tests.support.loop import eventually, replies, status


def sessions(loop, action, issue):
    (record,) = loop.json("sessions", action, issue.number, schema="clocked-record")
    return record


def refusal(loop, action, number):
    before = {path: path.read_text() for path in loop.root.glob("portable/*")}
    done = loop.run("sessions", action, number, code=1)
    assert done.stdout == "" and before == {path: path.read_text() for path in loop.root.glob("portable/*")}
    return done.stderr


def test_a_start_needs_neither_label_nor_poll_and_later_comments_reach_the_agent(loop, repo):
    issue = repo.open_issue("Greet the user", "Print a greeting.")
    issue.comment("In French, please.")
    control = sessions(loop, "do", issue)["control"]
    assert (control["command"], control["source"]) == ("do", "cli")
    eventually(lambda: replies(issue) == ["Done."])
    assert "Print a greeting." in loop.prompts()[0] and "In French, please." in loop.prompts()[0]
    sessions(loop, "do", issue)
    issue.comment("$ echo Heard.")
    loop.poll()
    assert replies(issue) == ["Done.", "Heard."]


def test_pause_resume_stop_and_cleanup_act_at_once_without_the_forge(loop, hub, running):
    running.comment("$ touch busy; sleep 600")
    loop.poll(wait=False)
    eventually((loop.checkout(running) / "busy").exists)
    outage = hub.fail(None, ".", times=None)
    token = loop.env.pop("GH_TOKEN")
    assert sessions(loop, "pause", running)["control"]["command"] == "pause"
    assert sessions(loop, "stop", running)["poll"]["pending"] == []
    eventually(lambda: loop.log("turn.ended")[-1]["reason"] == "stopped")
    outage.times = 0
    eventually(lambda: not loop.processes())
    assert "not running" in refusal(loop, "resume", running.number)
    assert "not pushed" in loop.run("sessions", "cleanup", running.number, code=1).stderr

    (loop.checkout(running) / "busy").unlink()
    sessions(loop, "cleanup", running)
    assert not loop.checkout(running).exists()
    loop.env["GH_TOKEN"] = token
    loop.poll()
    assert "Stopped" in status(running)


def test_each_cleanup_looks_again_even_if_it_bears_the_time_of_the_last(loop, running):
    record = loop.record(running)
    record["control"]["requestedAt"] = "2999-01-01T00:00:00Z"  # no later command is given an earlier time
    loop.record_path(running).write_text(json.dumps(record))
    (work := loop.checkout(running) / "unpushed").touch()
    for _ in range(2):
        assert "not pushed" in loop.run("sessions", "cleanup", running.number, code=1).stderr
    work.unlink()
    sessions(loop, "cleanup", running)
    assert not loop.checkout(running).exists()


def test_a_resume_gives_the_agent_what_was_said_during_the_pause(loop, running):
    sessions(loop, "pause", running)
    said = running.comment("Use French.")
    loop.poll()
    assert loop.outcomes(said) == ["session-paused"] and "Paused" in status(running)
    sessions(loop, "resume", running)
    eventually(lambda: len(replies(running)) == 2)
    assert "Use French." in loop.prompts()[1]


@pytest.mark.parametrize("skew", [-3600, 3600], ids=["machine-ahead", "machine-behind"])
def test_commands_and_comments_count_in_their_true_order_though_the_clock_is_off(loop, hub, issue, skew):
    hub.advance(skew)
    sessions(loop, "do", issue)
    loop.poll()

    def knows_the_skew():  # an answer that is dated in one second and read in the next puts it a second off
        loop.run("doctor", "--no-cron", code=None)
        return abs(json.loads((loop.root / "local/rate-limit.json").read_text())["forgeAhead"] - skew) <= 1

    eventually(knows_the_skew)
    issue.comment("the-loop do")
    time.sleep(3.1)  # that second, and the stamps' grain of one on each side
    sessions(loop, "pause", issue)
    loop.poll()
    assert loop.record(issue)["control"]["command"] == "pause"
    issue.comment("the-loop stop")
    loop.poll()
    assert loop.record(issue)["control"]["command"] == "stop"


def test_a_start_claims_a_refused_item_but_does_not_unlock(make_loop, issue):
    loop = make_loop(instance={"name": "b", "scope": {"mode": "locked"}}, graph={"enabled": False})
    refused = issue.comment("the-loop start\n\nIn French, please.")
    loop.poll()
    assert "instance.scope.workItems" in refusal(loop, "start", issue.number)
    loop.configure(instance={"scope": {"mode": "addressed"}})
    assert sessions(loop, "start", issue)["control"]["instance"] == "b"
    loop.poll()
    assert loop.outcomes(refused) == ["instance-locked"] and "In French, please." in loop.prompts()[0]


def test_a_start_claims_a_carried_record_and_goes_on_from_its_branch(make_loop, repo, issue):
    old, new = (make_loop(name, instance={"name": name}) for name in "ab")
    issue.comment("the-loop do\n\n$ echo one > work.txt; echo Begun.")
    old.poll()
    shutil.copytree(old.root / "portable", new.root / "portable")
    new.poll()
    assert new.turns() == [] and "instance a" in refusal(new, "stop", issue.number)
    (pull,) = repo.pulls
    assert sessions(new, "do", pull)["ref"] == new.ref(issue)
    new.poll()
    pull.comment("$ cat work.txt")
    new.poll()
    assert replies(pull) == ["one"] and new.record(issue)["control"]["instance"] == "b"


def test_what_cannot_be_done_says_why_and_changes_nothing(loop, hub, issue):
    for action in ("show", "stop", "pause", "resume", "cleanup"):
        assert "the-loop sessions" in refusal(loop, action, 99)
    assert "99" in refusal(loop, "start", 99)
    assert "not a ref" in loop.run("sessions", "start", "fifteen", code=2).stderr
    issue.close()
    assert "reopen" in refusal(loop, "start", issue.number)
    assert issue.comments == [] and loop.turns() == []


def test_list_and_show_join_the_clocks_and_an_unreadable_record_hides_no_other(loop, running):
    (listed,) = loop.json("sessions", schema="clocked-records")
    assert listed == [sessions(loop, "show", running)]
    assert listed[0]["poll"]["lastPolledAt"] and "lastPolledAt" not in json.dumps(loop.record(running))
    assert str(loop.checkout(running)) in loop.run("sessions", "show", running.number, "--plain").stdout

    (loop.root / "portable/github-octo-repo-7.json").write_text("{")
    done = loop.run("sessions", "--plain", "list", code=1)
    assert "Waiting for you" in done.stdout.splitlines()[1] and "github-octo-repo-7.json" in done.stderr
