"""`agent.launcher` on a real Slurm cluster of two nodes, with two slots each."""

import os
import re
import shlex
import time
from contextlib import suppress

import psutil
import pytest

from tests.real.model import Hang, Model, Run, Say
from tests.real.slurm import NODES, Slurm
from tests.support.loop import AGENT, LABEL, ROOT, eventually, replies

# The line that the manual gives, but for the memory, of which these nodes declare none.
(DOCUMENTED,) = re.findall(r"launcher: \[(srun.*)\]", (ROOT / "docs/cluster.md").read_text())
SRUN = [word.strip('"') for word in DOCUMENTED.split(", ") if not word.startswith("--mem")]
WHERE = "$ echo on $SLURMD_NODENAME"
BUSY = "$ echo half; echo $SLURMD_NODENAME > ready; sleep 600"
# The scripted agent, which leaves the file `told` and exits 0 if it is asked to end.
TRAP = f"""trap ': > told; exit 0' TERM; exec 3<&0; {shlex.join(AGENT[:-1])} "$0" <&3 & wait $!"""
POLITE = ["sh", "-c", TRAP, AGENT[-1]]


@pytest.fixture
def slurm(tmp_path_factory):
    with Slurm(tmp_path_factory.mktemp("slurm")) as slurm:
        yield slurm


@pytest.fixture
def loop(make_loop, slurm):
    agent = {"command": POLITE, "launcher": SRUN, "env": ["SLURMD_NODENAME"], "maxConcurrent": 8}
    loop = make_loop(agent=agent, sandbox={"enabled": True})
    loop.env["SLURM_CONF"] = slurm.env["SLURM_CONF"]
    return loop


def only_on(slurm, node):
    for each in NODES:
        drained = "drain" in slurm.run("sinfo", "-h", "-n", each, "-o", "%T")
        if drained == (each == node):
            slurm.set(f"NodeName={each}", "RESUME" if drained else "DRAIN")


def begin(loop, issue, script=BUSY):
    """Returns the node, once the agent is at work there."""
    ready = loop.checkout(issue) / "ready"
    ready.unlink(missing_ok=True)
    comment = issue.comment(f"the-loop do\n\n{script}")
    loop.poll(wait=False)
    return comment, eventually(lambda: ready.exists() and ready.read_text().strip())


def at_work(slurm):
    """What runs on the nodes, but for Slurm itself."""
    names = []
    for process in (process for node in NODES for process in slurm.processes(node)[2:]):
        with suppress(psutil.Error):
            names.append(process.name())
    return [name for name in names if name != "slurmstepd"]


def test_eight_items_queue_for_both_nodes_and_follow_ups_run_on_either(loop, repo, slurm):
    issues = [repo.open_issue(f"Task {n}", "Do it.", labels=[LABEL]) for n in range(8)]
    for issue in issues:
        issue.comment(f"the-loop do\n\n$ echo $THE_LOOP_REF > mine.txt; sleep 2\n{WHERE}")
    slurm.set("PartitionName=agents", "DOWN")
    loop.configure(agent={"stallMinutes": 0.1})
    loop.poll(wait=False)
    eventually(lambda: slurm.jobs() == {loop.ref(issue): "PENDING" for issue in issues})
    time.sleep(6.5)  # longer than the agent may be silent
    slurm.set("PartitionName=agents", "UP")
    loop.poll()
    first = {issue: replies(issue)[0].removeprefix("on ") for issue in issues}
    assert set(first.values()) == set(NODES) and len(repo.pulls) == 8

    for node in NODES:
        only_on(slurm, node)
        moving = [issue for issue in issues if first[issue] != node]
        for issue in moving:
            issue.comment("$ echo $(cat mine.txt) on $SLURMD_NODENAME")
        loop.poll()
        for issue in moving:
            assert replies(issue)[1:] == [f"{loop.ref(issue)} on {node}"]
    assert {line["reason"] for line in loop.log("turn.ended")} == {"answered"}
    eventually(lambda: not slurm.jobs())


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_real_agent_resumes_its_conversation_on_the_other_node_and_stays_confined(loop, issue, slurm, kind):
    def script(conversation):
        note = "echo $SLURMD_NODENAME | tee -a nodes.txt; git add nodes.txt; git commit -qm Node"
        look = Run(f"{note}; cat {loop.config}; touch {loop.home}/escaped")
        said = "".join(conversation.results[:1]).replace("\n", " ")
        return conversation.play(look, Say(f"Turn {len(conversation.prompts)}: {said}"))

    with Model(script) as model:
        loop.configure(agent=model.agent(kind))
        loop.env |= model.login(kind, loop.home)
        for node, text in zip(NODES, ("the-loop do", "Once more."), strict=True):
            only_on(slurm, node)
            issue.comment(text)
            loop.poll()
    assert [re.findall(r"Turn \d|\bn\d\b", reply) for reply in replies(issue)] == [
        ["Turn 1", "n1"],
        ["Turn 2", "n2"],
    ]
    assert issue.repo.git("show", f"{issue.repo.pulls[0].branch}:nodes.txt").split() == ["n1", "n2"]
    assert "authorizedUsers" not in "".join(model.results) and not (loop.home / "escaped").exists()


@pytest.mark.parametrize("launcher", [SRUN, []], ids=["on-a-node", "here"])
def test_a_stopped_turn_of_claude_code_still_has_its_price(loop, issue, launcher):
    with Model([Run("true"), Hang()]) as model:
        loop.configure(agent=model.agent("claude") | {"launcher": launcher})
        loop.env |= model.login("claude", loop.home)
        loop.run("sessions", "do", issue.number)
        assert model.hanging.wait(60)
        loop.run("sessions", "stop", issue.number)
        loop.poll()
    assert loop.log("turn.ended")[-1]["reason"] == "stopped" and loop.record(issue)["usage"]["usd"] > 0


def test_the_sandbox_holds_on_the_node_and_the_token_never_goes_there(loop, hub, issue, slurm):
    tries = (
        f"cat {loop.config}",
        f"cat {loop.record_path(issue)}",
        "touch made",
        f"touch {loop.home}/escaped",  # in a home that is the sandbox's own
    )
    script = "".join(f"$ {each} 2>/dev/null >&2 && echo could || echo could not\n" for each in tries)
    _, node = begin(
        loop, issue, f"{script}{WHERE[:7]}$SLURMD_NODENAME > ready; until [ -e go ]; do sleep 0.1; done"
    )
    for process in slurm.processes(node):
        with suppress(psutil.Error):
            assert hub.token not in repr((process.environ(), process.cmdline()))
    assert "bwrap" in at_work(slurm)
    (loop.checkout(issue) / "go").touch()
    loop.poll()
    assert replies(issue)[0].split("\n") == ["could not"] * 2 + ["could"] * 2
    assert not (loop.home / "escaped").exists()


def test_stop_and_a_time_limit_end_the_job_whether_it_runs_or_waits(loop, issue, slurm):
    told = loop.checkout(issue) / "told"
    begin(loop, issue)
    loop.run("sessions", "stop", issue.number)
    loop.poll()
    assert told.exists() and at_work(slurm) == []
    eventually(lambda: not slurm.jobs())

    told.unlink()
    loop.configure(agent={"turnMinutes": 0.03})
    begin(loop, issue)
    loop.poll()
    assert told.exists() and at_work(slurm) == [] and loop.record(issue)["notice"] == "timed-out"
    eventually(lambda: not slurm.jobs())

    slurm.set("PartitionName=agents", "DOWN")
    issue.comment("the-loop resume")
    loop.poll(wait=False)
    eventually(lambda: slurm.jobs() == {loop.ref(issue): "PENDING"})
    issue.comment("the-loop stop")
    loop.poll()
    eventually(lambda: not slurm.jobs())
    assert [line["reason"] for line in loop.log("turn.ended")] == ["stopped", "timed-out", "stopped"]


def test_a_killed_run_turn_ends_its_job_and_the_turn_is_continued(loop, issue, slurm):
    comment, _ = begin(loop, issue, f"$ if [ -e told ]; then echo Continued.; else\n{BUSY}; fi")
    (runner,) = loop.processes("run-turn")
    os.killpg(runner.pid, 9)
    eventually(lambda: not slurm.jobs() and not at_work(slurm))
    loop.poll()
    assert replies(issue) == ["Continued."] and comment.node_id in loop.record(issue)["poll"]["seenComments"]


def test_a_job_that_outlives_srun_is_ended_before_the_next_turn_begins(loop, issue, slurm):
    begin(loop, issue, f"$ if [ -e ready ]; then ls told; else\n{BUSY}; fi")
    (runner,) = loop.processes("run-turn")
    ours = [runner, *runner.children(recursive=True)]
    for process in ours:
        process.suspend()
    eventually(lambda: all(each.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE) for each in ours))
    # Children first: the kernel wakes a stopped group that is orphaned, which could then end the job.
    for process in reversed(ours):
        process.kill()
    time.sleep(1)
    assert "sleep" in at_work(slurm)
    # As from another machine, where the node's processes are out of sight.
    argv = ["unshare", "--pid", "--fork", "--mount-proc", ROOT / "bin/run-turn", loop.ref(issue)]
    psutil.Popen(argv, env=loop.env).wait(120)
    assert replies(issue) == ["told"] and at_work(slurm) == []


def test_killing_a_node_mid_turn_loses_no_comment(loop, issue, slurm):
    comment, node = begin(loop, issue, f"$ if [ -e ready ]; then {WHERE[2:]}; else\n{BUSY}; fi")
    later = issue.comment("$ echo And the later one.")
    slurm.kill(node)
    slurm.set(f"NodeName={node}", "DOWN")  # as the controller would, after its SlurmdTimeout
    eventually(lambda: loop.log("turn.ended"))
    (lost,) = loop.log("turn.ended")
    assert lost["reason"] == "failed" and "Node failure" in lost["detail"] and replies(issue) == []
    loop.quiesce()
    (other,) = set(NODES) - {node}
    assert replies(issue) == [f"on {other}\nAnd the later one."]
    delivered = [line["commentId"] for line in loop.log("poll.comment_delivered")]
    assert delivered == [comment.node_id, later.node_id]
