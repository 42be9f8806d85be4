"""The moments that matter most, each on its own, so that the quick form never leaves them to chance."""

import shutil

import pytest

from tests.support.loop import eventually, replies


@pytest.fixture
def running(machine, issue):
    issue.comment("the-loop do")
    machine.cycle()
    machine.recover()
    return issue


def test_a_reply_whose_response_is_lost_is_not_posted_again(machine, hub, running):
    running.comment("$ echo Once.")
    hub.fail("POST", "/comments$", status=None, after=True)
    machine.recover()
    assert replies(running) == ["Done.", "Once."]


def test_a_disk_that_fills_under_a_record_leaves_the_old_one(machine, running):
    def fill(command, event, path):
        machine.disk_is_full |= path.startswith("portable/")

    before, machine.on_event = machine.record(running), fill
    running.comment("Hello.")
    machine.cycle()
    assert machine.disk_is_full and machine.record(running) == before


def test_a_comment_survives_a_kill_just_before_it_is_recorded(machine, running):
    running.comment("$ echo Heard.")
    machine.on_event = lambda command, event, path: path.startswith("portable/") and command.kill()
    machine.cycle()
    machine.on_event = lambda *_: None
    assert replies(running) == ["Done."]
    machine.recover()
    assert replies(running) == ["Done.", "Heard."]


def test_a_long_outage_of_git_spends_no_attempt(machine, hub, running):
    outage = hub.fail(None, "/info/refs", status=503, times=None)
    running.comment("$ echo At last.")
    for _ in range(5):
        machine.cycle()
    outage.times = 0
    machine.recover()
    assert replies(running) == ["Done.", "At last."]


def test_replies_keep_their_order_when_the_clock_is_set_back(machine, hub, running):
    outage = hub.fail("POST", "/comments$", status=503, times=None)
    for word in ("First", "Second"):
        running.comment(f"$ echo {word}.")
        machine.cycle()
        machine.jump(-3600)
    outage.times = 0
    machine.recover()
    assert replies(running) == ["Done.", "First.", "Second."]


def test_what_another_instance_answered_is_not_delivered_after_a_hand_off(make_machine, issue):
    old, new = (make_machine(folder, instance={"name": "here"}) for folder in ("old", "new"))
    for text in ("the-loop do instance:there", "[say-1]", "the-loop do instance:here", "[say-2]"):
        old.let_pass(5)
        issue.comment(text)
        old.cycle()
    shutil.copytree(old.root / "portable", new.root / "portable")
    new.recover()
    assert [*old.heard()[old.ref(issue)].values()] == [[], ["[say-2]"]] and new.heard() == {}


def test_a_kill_just_after_the_first_push_does_not_cost_the_pull_request(machine, hub, repo, issue):
    def kill_at_the_first_child_after_it(command, event, _):
        if event == "spawn" and any("git-receive-pack" in request.path for request in hub.git_requests):
            command.kill()

    issue.comment("the-loop do\n$ touch work; echo Worked.")
    machine.on_event = kill_at_the_first_child_after_it
    machine.cycle()
    machine.on_event = lambda *_: None
    assert not repo.pulls
    machine.recover()
    assert len(repo.pulls) == 1


def test_a_failed_check_keeps_its_text_until_the_record_lets_go_of_it(machine, repo, issue):
    def kill_after_the_thread_is_written(command, event, path):
        if command.argv[0] == "run-turn" and path.startswith("local/outbox/"):
            command.kill()

    issue.comment("the-loop do\n$ touch work")
    machine.recover()
    (pull,) = repo.pulls
    repo.check_run(pull.sha, "tests", "failure", log="$ touch fix; echo Fixed.")
    machine.on_event = kill_after_the_thread_is_written
    machine.cycle()
    machine.on_event = lambda *_: None
    machine.recover()
    assert replies(pull) == ["Fixed."] and not machine.log("poll.comment_settled")


@pytest.mark.parametrize(("times", "answer"), [(1, "Fixed."), (None, "Done.")])
def test_a_failed_check_waits_for_its_log_but_not_for_ever(machine, hub, repo, issue, times, answer):
    issue.comment("the-loop do\n$ touch work")
    machine.recover()
    (pull,) = repo.pulls
    repo.check_run(pull.sha, "tests", "failure", log="$ echo Fixed.")
    hub.fail("GET", "^/logs/", status=None, times=times)
    machine.cycle()
    machine.recover()
    assert replies(pull) == [answer]


def test_a_second_run_turn_leaves_a_busy_item_alone(machine, running):
    once = machine.folder / "once"
    running.comment(f"$ test -e {once} || {{ touch {once}; sleep 1000; }}")
    machine.launch("poll-once").wait()
    machine.start_turns()
    eventually(once.exists)
    assert "session-occupied" in machine.launch("run-turn", machine.ref(running)).wait()
    assert len(machine.turns()) == 2


def test_an_edit_does_not_bring_a_delivered_comment_back(machine, running):
    comment = running.comment("$ echo Once.")
    machine.recover()
    comment.edit("$ echo Twice.")
    machine.recover()
    *answers, note = replies(running)
    assert answers == ["Done.", "Once."] and "was edited after it had been read" in note


def test_a_clock_that_jumps_past_the_time_limits_does_not_end_a_running_turn(make_machine, issue):
    machine = make_machine()
    gate = machine.folder / "gate"
    issue.comment(f"the-loop do\n$ touch {gate}; while test -e {gate}; do sleep 0.05; done; sleep 1; echo Ok")
    machine.launch("poll-once").wait()
    (turn,) = machine.start_turns()
    eventually(gate.exists)
    machine.jump(7200)
    gate.unlink()
    turn.wait()
    assert replies(issue) == ["Ok"]
