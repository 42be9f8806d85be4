"""Each command's contract: input, output against its schema, exit code."""

import json
import subprocess

import pytest
from the_loop.commands.main import command_names

from tests.support.loop import LABEL, ROOT, checked, eventually, replies

pytestmark = pytest.mark.through_bin


def files(folder):
    return {
        path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()
    }


@pytest.mark.parametrize("name", command_names())
def test_every_command_is_in_bin_and_has_help_with_an_example(name, tmp_path):
    (tmp_path / "msgspec.py").write_text("raise SystemExit('imported from the current folder')")
    env = {"PATH": "/usr/bin:/bin"}
    done = subprocess.run(
        [ROOT / "bin" / name, "--help"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0 and name in done.stdout.partition("Example")[2]


@pytest.mark.parametrize(
    ("argv", "stdin", "cause"),
    [
        (["the-loop", "pol-once"], "", "Did you mean poll-once?"),
        (["poll-once", "--config", "/nowhere.yaml"], "", "the-loop init"),
        (["run-turn", "fifteen"], "", "is not a ref"),
        (["run-turn", "github:other/repo#1"], "", "not in one of the repositories"),
        (["route-events"], "\n{nonsense\n", "line 2"),
        (["route-events"], '{"kind": "gone", "ref": "github:octo/repo#1"}', "`at`"),
        (["route-events"], '{"kind": "gone", "ref": "github:a/../b#1", "at": ""}', "is not a ref"),
        (["settle-comment", "--ref", "1"], "", "--comment"),
        (["settle-comment", "--ref", "1", "--comment", "404"], "", "has no comment 404"),
        (["render-prompt", "--ref", "1"], "", "has not read"),
        (["render-prompt"], "[]", "prompt-context"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(loop, issue, argv, stdin, cause):
    done = loop.run(*argv, stdin=stdin, code=2)
    assert cause in done.stderr and done.stdout == ""


def test_the_pipeline_and_poll_once_leave_the_same_state(make_loop, repo, issue):
    # Under one name, so that both take the start and neither has to claim it.
    piped, whole = (make_loop(folder, instance={"name": "a"}) for folder in ("piped", "whole"))
    issue.comment("Before.")
    issue.comment("the-loop do instance:a\nThis.")
    repo.open_issue("Stopped", labels=[LABEL]).comment("the-loop stop")
    events = piped.run("fetch-events").stdout
    assert checked(events, "event")[-1]["kind"] == "checkpoint"
    whole.poll()

    assert piped.json("route-events", stdin=events)
    assert piped.json("dispatch") == [{"ref": piped.ref(issue), "action": "started", "reason": None}]
    eventually(lambda: piped.log("turn.ended") and not piped.processes())
    assert {each["result"] for each in piped.json("flush-outbox")} <= {"sent"}

    def state(loop):
        return {path.name: path.read_text() for path in (loop.root / "portable").iterdir()}

    assert state(piped) == state(whole) and piped.prompts() == whole.prompts()


def test_routing_the_same_events_twice_changes_nothing(loop, issue):
    issue.comment("Before.")
    issue.comment("From outside.", author="eve")
    issue.comment("the-loop do this")
    events = loop.run("fetch-events").stdout
    loop.run("route-events", stdin=events)

    def state():  # the census only notes when it last looked at the records
        kept = files(loop.root / "portable") | files(loop.root / "local")
        return {path: content for path, content in kept.items() if path.name != "census.json"}

    before = state()
    assert [each["reason"] for each in loop.json("route-events", stdin=events)] == ["stale-cursor"]
    assert state() == before


def test_fetching_and_a_dry_run_record_nothing(loop, issue):
    issue.comment("the-loop do")
    decisions = loop.json("route-events", "--dry-run", stdin=loop.run("fetch-events").stdout)
    assert "control.executed" in [each["event"] for each in decisions]
    assert {path.name for path in files(loop.root)} <= {"rate-limit.json"}


@pytest.mark.parametrize("cut", ["Second.", '"checkpoint"'])
def test_a_filtered_or_cut_stream_skips_nothing(loop, running, cut):
    running.comment("First.")
    running.comment("Second.")
    lines = loop.run("fetch-events").stdout.splitlines(keepends=True)
    decisions = loop.json("route-events", stdin="".join(line for line in lines if cut not in line))
    assert decisions[-1]["event"] == "poll.checkpoint_skipped"
    loop.poll()
    assert [loop.prompts()[1].count(text) for text in ("First.", "Second.")] == [1, 1]


def test_run_turn_reports_its_turns_and_render_prompt_foretells_the_prompt(loop, running):
    comment = running.comment("Costs $5, or ${more}.")
    loop.route()
    before = files(loop.root)
    prompt = loop.run("render-prompt", "--ref", loop.ref(running)).stdout
    context = loop.run("render-prompt", "--ref", "1", "--context").stdout
    assert checked(context, "prompt-context") and loop.run("render-prompt", stdin=context).stdout == prompt
    assert files(loop.root) == before

    (report,) = loop.json("run-turn", loop.ref(running))
    assert [(turn["ending"], turn["inputs"]) for turn in report["turns"]] == [("answered", [comment.node_id])]
    assert loop.prompts()[1] == prompt and "Costs $5, or ${more}." in prompt


def test_an_operator_can_replace_a_template_and_is_told_of_a_mistake(loop, issue):
    (loop.folder / "prompts").mkdir()
    template = loop.folder / "prompts/task.md"
    template.write_text("Work on $ref in verse.")
    loop.configure(agent={"templates": "prompts"})
    issue.comment("the-loop do")
    loop.poll()
    assert "Work on github:octo/repo#1 in verse." in loop.prompts()[0]
    template.write_text("Work on $rf.")
    error = loop.run("render-prompt", stdin='{"ref": "github:a/b#1"}', code=2).stderr
    assert "task.md" in error and "rf" in error and "$ref" in error


def test_settle_comment_takes_either_id_and_works_before_the_comment_is_polled(loop, running):
    waiting = running.comment("Queued.")
    loop.route()
    unpolled = running.comment("Not polled.")
    (first,) = loop.json("settle-comment", "--ref", loop.ref(running), "--comment", waiting.id)
    lines = [json.dumps({"ref": loop.ref(running), "comment": each.node_id}) for each in (waiting, unpolled)]
    again, second = loop.json("settle-comment", stdin="\ufeff" + "\r\n\r\n".join(lines))
    assert [each["changed"] for each in (first, again, second)] == [True, False, True]
    loop.poll()
    assert len(loop.turns()) == 1 and loop.outcomes(waiting) == loop.outcomes(unpolled) == [
        "operator-settled"
    ]


def test_a_second_poll_once_exits_0_and_says_that_one_is_running(loop, hub):
    seen = []

    def poll_meanwhile(request, stage):
        if stage == "before" and request.path.endswith("/repo/issues") and not seen:
            seen.append(loop.poll(wait=False))

    hub.on_request = poll_meanwhile
    assert not loop.poll()["alreadyRunning"]
    assert seen[0]["alreadyRunning"] and seen[0]["requests"] == 0


def test_quiet_prints_only_errors(loop, hub, issue):
    assert loop.run("poll-once", "--quiet").stdout == ""
    hub.token = "another"
    done = loop.run("poll-once", "--quiet", code=1)
    assert done.stdout == "" and "octo/repo" in done.stderr and loop.env["GH_TOKEN"] not in done.stderr


def test_a_closed_pipe_ends_a_command_quietly(loop, issue):
    process = loop.start("fetch-events")
    process.stdout.close()
    assert process.stderr.read() == "" and process.wait() == 0


def test_watch_prints_each_decision_in_plain_words(loop, issue):
    issue.comment("the-loop do")
    process = loop.start("watch", "--plain", "--interval", "0.5")
    try:
        said = "".join(iter(lambda: "" if "sent a post" in (line := process.stdout.readline()) else line, ""))
    finally:
        process.terminate()
        process.communicate()
    assert "github:octo/repo#1 alice said do" in said and "the turn is over: answered" in said
    assert replies(issue) == ["Done."]


def test_a_lost_response_posts_nothing_twice_and_a_refused_write_is_parked(loop, hub, running):
    hub.fail("POST", r"/issues/1/comments$", status=None, after=True)
    running.comment("$ echo Once.")
    loop.poll()
    assert replies(running) == ["Done.", "Once."]

    hub.fail("POST", r"/issues/1/comments$", status=403, body=b'{"message": "Issue is locked"}')
    running.comment("the-loop execute")
    loop.route()
    (delivery,) = loop.json("flush-outbox", code=1)
    assert delivery["result"] == "parked" and loop.json("flush-outbox") == []
    (parked,) = (loop.root / "local/parked").iterdir()
    assert "locked" in json.loads(parked.read_text())["refused"]
