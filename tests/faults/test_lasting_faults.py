"""One route of the forge fails in one way for several cycles, at each step of a story, with the sandbox on.

The long form tries each fault on each route that the story uses. The quick form tries a seeded few.
"""

import json
import random
import re
import shutil
from contextlib import closing, contextmanager

import pytest

from tests.faults.machine import LONG, Machine, assert_no_post_is_doubled
from tests.support.loop import AGENT, LABEL, ROOT, eventually, replies, status
from tests.support.standin import GitHub

CYCLES = 3
FAULTS = {
    **{str(code): {"status": code} for code in (401, 403, 404, 410, 422, 429, 500, 502)},
    "no answer": {"status": None},
    "carried out, with no answer": {"status": None, "after": True},
    "a login page": {"status": 200, "body": b"<html>Sign in</html>"},
    "headers that drip": {"status": 200, "drip": "headers"},
    "a body that drips": {"status": 200, "drip": "body"},
}
LISTS = re.compile(r"/(issues|issues/comments|pulls/comments)\$")


def task(word):
    """The agent leaves the word in a commit and in its reply, so a repeat shows in both."""
    return f"$ echo {word} >> said; git add said; git commit -qm {word}; echo {word}"


class Story:
    def __init__(self, machine, route, fault):
        self.machine, self.hub, self.route, self.fault = machine, machine.hub, route, fault
        self.repo = self.hub.add_repo("octo/repo")
        self.issue = self.repo.open_issue("Greet the user", labels=[LABEL])
        self.hits = 0

    @contextmanager
    def failing(self):
        """What is said in the block is said during the fault. Afterwards the machine must come to rest."""
        machine, budget = self.machine, 10**6
        fault = self.hub.fail(*self.route, times=budget, **FAULTS.get(self.fault, {}))
        machine.slow = " .*".join(self.route) if fault.drip else ""
        yield
        for _ in range(CYCLES):
            if machine.cycle():
                break
            machine.let_pass(70)
        self.hits += budget - fault.times
        fault.times, machine.slow = 0, ""
        machine.recover()
        machine.assert_at_rest()

    def play(self):
        machine, repo, issue = self.machine, self.repo, self.issue
        with self.failing():
            said = [issue.comment(f"the-loop do\n{task('word-1')}")]
        (pull,) = repo.pulls
        with self.failing():
            said.append(issue.comment(task("word-2")))
            review = pull.review(task("word-3"), state="PENDING", notes=[("said", 1, "Why?")])
            review.body += f"\n$ echo '<answer to=\"{review.notes[0].id}\">Because.</answer>'"
            review.submit()
        turns = machine.record(issue)["turns"]
        with self.failing():
            pull.label("ready")
            repo.check_run(pull.sha, "tests", "failure", log="1 failed")
        assert machine.record(issue)["turns"] == turns + 1, "the failed check had no turn, or two"
        said += self.stop_a_turn()

        words = ["word-1", "word-2", "word-3"]
        assert sorted(repo.git("show", f"{pull.sha}:said").split()) == words
        assert sorted(re.findall(r"(?m)^word-\d$", "\n".join(replies(issue) + replies(pull)))) == words
        assert len(review.notes[0].replies) == 1
        assert all(comment.reactions for comment in said)
        assert repo.pulls == [pull]
        assert "**Stopped" in status(issue)
        assert not machine.record(issue)["poll"]["pending"]
        assert not machine.log("poll.comment_failed")
        assert json.loads(machine.launch("status", "--json").wait())["problems"] == []
        for item in (issue, pull):
            assert_no_post_is_doubled(item)

    def stop_a_turn(self):
        machine, issue = self.machine, self.issue
        said = [issue.comment("$ exec sleep 1000")]
        machine.launch("poll-once").wait()
        (turn,) = machine.start_turns()
        eventually(lambda: any(each.info["name"] == "sleep" for each in machine.survivors()))
        with self.failing():
            said.append(issue.comment("the-loop stop"))
            machine.launch("poll-once").wait()
            # After a 429 nothing may be sent at all, so no other way leads to the comment.
            if not (self.fault == "429" and LISTS.search(self.route[1])):
                assert machine.record(issue)["control"]["command"] == "stop"
                turn.wait()
        assert machine.log("turn.ended")[-1]["reason"] == "stopped"
        return said


def play(launcher, folder, route=("NONE", ""), fault=None):
    settings = {
        "agent": {"command": AGENT},
        "sandbox": {"enabled": True, "readable": [AGENT[-1], f"{ROOT}/.venv"]},
    }
    with (
        GitHub(folder / "hub") as hub,
        closing(Machine(launcher, folder / "machine", hub, **settings)) as machine,
    ):
        (story := Story(machine, route, fault)).play()
        return story


def pattern_of(path):
    """Ids differ from run to run."""
    return re.sub(r"[0-9a-f]{40}|\d{6,}|CR_.*", "[^/]+", path) + "$"


@pytest.fixture(scope="module")
def routes(launcher, tmp_path_factory):
    hub = play(launcher, tmp_path_factory.mktemp("untroubled")).hub
    return sorted({(each.method, pattern_of(each.path)) for each in hub.requests + hub.git_requests})


@pytest.mark.parametrize("fault", FAULTS if LONG else ["403", "502", "a body that drips"])
def test_after_a_lasting_fault_nothing_is_lost_doubled_or_waiting_and_a_stop_was_obeyed(
    launcher, tmp_path, routes, fault
):
    # git keeps its own time limit, which a test cannot shorten.
    routes = [route for route in routes if not ("drip" in fault and ".git/" in route[1])]
    routes = routes if LONG else [random.Random(fault).choice(routes)]
    hits, failures = 0, []
    for number, route in enumerate(routes):
        try:
            story = play(launcher, tmp_path / str(number), route, fault)
            assert story.hits, "the fault never struck"
            hits += story.hits
            shutil.rmtree(tmp_path / str(number))
        except (AssertionError, ValueError) as error:
            failures.append(f"{' '.join(route)}, kept in {tmp_path / str(number)}: {error}")
    print(f"{fault}: {len(routes)} routes, {hits} requests failed")
    assert not failures, "\n\n".join(failures)
