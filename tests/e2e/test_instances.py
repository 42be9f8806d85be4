"""Several instances on one repository, each under a token of its own so that the forge can tell who wrote."""

import re

import pytest

from tests.support.loop import LABEL, eventually, replies, status


@pytest.fixture
def instance(make_loop, hub):
    def make(name, mode):
        loop = make_loop(name, instance={"name": name, "scope": {"mode": mode}})
        loop.env["GH_TOKEN"] = f"token-of-instance-{name}"
        hub.other_tokens[loop.env["GH_TOKEN"]] = "alice"
        return loop

    return make


def writes(hub, loop):
    """The paths that it has written to. GraphQL is only ever asked questions."""
    ours = (each for each in hub.requests if loop.env["GH_TOKEN"] in each.headers.get("Authorization", ""))
    return [each.path for each in ours if each.method != "GET" and not each.path.endswith("/graphql")]


def tracked(loop):
    return {path.name: path.read_text() for path in loop.root.glob("portable/*")}


def test_each_of_thirty_addressed_items_runs_on_one_instance_and_the_others_write_nothing(
    hub, repo, instance
):
    loops = {"a": instance("a", "open"), "b": instance("b", "addressed"), "c": instance("c", "open")}
    owners = {repo.open_issue(f"Task {n}", "Do it.", labels=[LABEL]): "abc"[n % 3] for n in range(30)}
    commands = {issue.comment(f"the-loop do instance:{name}").id: issue for issue, name in owners.items()}
    talked = list(owners)[:3]
    for _ in range(2):
        for polling in [loop.start("poll-once", "--wait", "--quiet") for loop in loops.values()]:
            assert (*polling.communicate(timeout=240), polling.returncode) == ("", "", 0)
        if len(commands) == 30:
            commands |= {issue.comment("$ echo $THE_LOOP_INSTANCE again").id: issue for issue in talked}

    about = {issue.number: issue for issue in owners} | commands
    about |= {comment.id: issue for issue in owners for comment in issue.comments}
    for name, loop in loops.items():
        own = {issue for issue in owners if owners[issue] == name}
        assert {(turn["ref"], turn["instance"]) for turn in loop.turns()} == {
            (loop.ref(i), name) for i in own
        }
        assert {about[int(re.search(r"/(\d+)", path)[1])] for path in writes(hub, loop)} == own
        assert tracked(loop).keys() == {loop.record_path(issue).name for issue in own}
        for issue in own:
            assert loop.record(issue)["control"]["instance"] == name and f"`{name}`" in status(issue)
            assert replies(issue) == ["Done.", *[f"{name} again"] * (issue in talked)]


def test_a_refused_comment_is_not_judged_again_when_the_scope_changes(hub, issue, instance):
    loop = instance("a", "adressed")
    first = issue.comment("the-loop do instance:a")
    loop.poll()
    assert "adressed" in loop.log("instance.scope_narrowed")[0]["detail"]
    assert "adressed" in loop.run("status", "--plain", code=None).stdout

    loop.configure(instance={"scope": {"mode": "addressed"}})
    second = issue.comment("the-loop do")
    loop.poll()
    loop.configure(instance={"scope": {"mode": "open"}})
    for cursor in loop.root.glob("local/cursors/*"):
        cursor.unlink()  # so that the whole thread is read again
    loop.poll()
    assert (loop.outcomes(first), loop.outcomes(second)) == (["instance-locked"], ["unaddressed"])
    assert (loop.turns(), tracked(loop), writes(hub, loop)) == ([], {}, [])

    issue.comment("the-loop do")
    loop.poll()
    assert replies(issue) == ["Done."]


def test_a_moved_item_goes_on_from_its_pushed_branch_and_the_old_owner_stops(hub, repo, issue, instance):
    old, new, bystander = instance("a", "open"), instance("b", "addressed"), instance("c", "open")
    issue.comment("the-loop do instance:a\n\n$ echo one > work.txt; echo Begun.")
    for loop in (old, new, bystander):
        loop.poll()
    (pull,) = repo.pulls
    issue.comment("$ touch busy; sleep 600")
    for loop in (old, new):
        loop.poll(wait=False)
    eventually((old.checkout(issue) / "busy").exists)
    written = writes(hub, old)

    issue.comment("the-loop start instance:b\n\n$ echo two >> work.txt; cat work.txt")
    new.configure(graph={"enabled": False})
    for loop in (old, new, bystander):
        loop.poll()
    assert old.log("turn.ended")[-1]["reason"] == "stopped" and not old.processes()
    assert replies(issue) == ["Begun.", "one\ntwo"] and "`b`" in status(issue)
    assert repo.pulls == [pull] and repo.git("show", f"{pull.branch}:work.txt").split() == ["one", "two"]

    pull.comment("$ echo $THE_LOOP_INSTANCE here")
    issue.comment("the-loop resume")
    for loop in (old, new, bystander):
        loop.poll()
    assert replies(pull) == ["b here"]
    (listed,) = old.json("sessions", "list", schema="clocked-records")[0]
    assert listed["elsewhere"] == "b"
    assert "instance b" in old.run("sessions", "resume", issue.number, code=1).stderr

    (old.checkout(issue) / "busy").unlink()
    old.run("sessions", "cleanup", issue.number)
    issue.comment("$ echo Still mine.")
    for loop in (old, new):
        loop.poll()
    assert not old.checkout(issue).exists() and replies(issue)[-1] == "Still mine."
    assert (len(old.turns()), writes(hub, old), writes(hub, bystander)) == (2, written, [])


def test_only_a_start_claims_an_item_and_only_a_sound_one_makes_the_owner_let_go(instance, issue):
    a, b = instance("a", "addressed"), instance("b", "addressed")
    for body in (
        "the-loop stop instance:b",
        "the-loop do instance:a",
        "the-loop review instance:b",
        "Still a's.",
        "the-loop do instance:b",
        "the-loop cleanup instance:a",
        "the-loop stop",
        "the-loop do",
    ):
        issue.comment(body)
        a.poll()
        b.poll()
    assert (len(a.turns()), len(b.turns())) == (2, 2) and "Still a's." in a.prompts()[1]
    assert "instance `b`" in status(issue) and not a.checkout(issue).exists()


def test_what_a_locked_standby_refused_is_heard_once_the_record_arrives(make_loop, hub, loop, running):
    standby = make_loop("standby", instance={"scope": {"mode": "locked"}})
    hub.advance(5)
    running.comment("Said in between.")
    standby.poll()
    (loop.root / "portable").rename(standby.root / "portable")
    standby.poll()
    (prompt,) = standby.prompts()
    assert "Said in between." in prompt.partition("New for this turn")[2]
