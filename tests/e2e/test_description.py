"""The pull request on the forge: its base, its title and description, and whether it is a draft."""

import json

import pytest

from tests.e2e.test_workflow import PLANNING, Flow
from tests.support.loop import replies, status

COMMIT = "$ echo more >> work.txt; git add .; git commit -qm 'Add work'"
BREAK = "$ touch broken; git add .; git commit -qm Break; echo Broken."
MEND = "$ git rm -q broken; git commit -qm Mend; echo Mended."


def described(title, text):
    return f"$ printf '<pull-request>\\n{title}\\n\\n{text}\\n</pull-request>\\n'"


@pytest.fixture
def say(loop, issue):
    def say(text):
        issue.comment(text)
        loop.poll()

    return say


@pytest.fixture
def checks(repo):
    repo.commit("main", {".the-loop/harness-config.yaml": json.dumps({"checks": ["test ! -e broken"]})})


@pytest.fixture
def pull(repo, say):
    say(f"the-loop do\n{COMMIT}\n{described('First title', 'First text.')}")
    return repo.pulls[0]


@pytest.fixture
def flow(loop, repo, issue):
    return Flow(loop, repo, issue)


def test_the_record_follows_a_person_s_change_of_base(loop, repo, issue, pull):
    assert loop.record(issue)["pullRequests"][0]["base"] == "main"
    loop.quiesce()
    repo.commit("release/1.x", {"old": "1"})
    pull.change_base("release/1.x")
    loop.poll()
    assert loop.record(issue)["pullRequests"][0]["base"] == "release/1.x"


def test_nothing_promises_to_close_the_issue_while_the_base_is_not_the_default_branch(
    loop, repo, issue, pull
):
    repo.commit("release/1.x", {"old": "1"})
    pull.change_base("release/1.x")
    loop.quiesce()
    assert pull.body == "First text.\n\nRefs #1"
    assert "leaves this issue open" in status(issue)
    pull.change_base("main")
    loop.quiesce()
    assert pull.body == "First text.\n\nCloses #1"
    assert "Merge it to finish" in status(issue)


def test_closes_no_leaves_the_issue_open_and_the_status_says_what_is_left(loop, repo, issue, say):
    say(f"the-loop do closes:no\n{COMMIT}\n{described('Step 1', 'Step 1 of 3.')}")
    (pull,) = repo.pulls
    assert pull.body == "Step 1 of 3.\n\nRefs #1"
    pull.merge()
    loop.poll()
    assert issue.state == "open"
    assert "**Merged.** Close this" in status(issue)


def test_the_agent_s_new_text_replaces_its_own(pull, say):
    pull.edit(body=pull.body.replace("\n", "\r\n"))  # as a browser saves it, unchanged
    say(described("Second title", "Second text."))
    assert (pull.title, pull.body) == ("Second title", "Second text.\n\nCloses #1")
    assert replies(pull) == []


def test_a_person_s_description_survives_and_the_agent_s_new_one_is_offered_once(pull, say):
    pull.edit(body="Step 1 of 3.")
    for _ in range(2):
        say(described("Second title", "Second text."))
    assert (pull.title, pull.body) == ("Second title", "Step 1 of 3.")
    (offer,) = replies(pull)
    assert offer.endswith("Second text.")


def test_a_person_s_title_and_their_removal_of_closes_survive_a_new_description(pull, say):
    pull.edit(title="Mine", body="First text.")
    say(described("Second title", "Second text."))
    assert (pull.title, pull.body) == ("Mine", "Second text.")


@pytest.mark.parametrize(
    ("status", "script", "ordinal"),
    [
        (503, described("Second title", "Second text."), "Second"),
        (422, described("Second title", "Second text."), "Second"),
        (503, "$ echo Just an answer.", "First"),
    ],
)
def test_a_pull_request_that_opens_late_has_the_agent_s_latest_description(
    loop, hub, repo, issue, status, script, ordinal
):
    outage = hub.fail("POST", "/pulls$", status=status, times=None)
    for text in (f"the-loop do\n{COMMIT}\n{described('First title', 'First text.')}", script):
        issue.comment(text)
        loop.poll(code=None)
    assert (loop.record(issue)["turns"], repo.pulls) == (2, [])
    outage.times = 0
    issue.comment("$ echo Again.")
    loop.poll()
    (pull,) = repo.pulls
    assert (pull.title, pull.body) == (f"{ordinal} title", f"{ordinal} text.\n\nCloses #1")


@pytest.mark.parametrize(
    ("edit", "text"), [(None, "Second text."), ("Mine.\n\nCloses #1", "Mine.")], ids=["unedited", "edited"]
)
def test_a_pull_request_from_an_earlier_release_is_rewritten_unless_it_was_edited(
    loop, issue, pull, say, edit, text
):
    record = loop.record(issue)
    record["pullRequests"] = [
        {"number": pull.number, "url": record["pullRequests"][0]["url"], "state": "open"}
    ]
    loop.record_path(issue).write_text(json.dumps(record))
    pull.edit(body=edit)
    say(described("Second title", "Second text."))
    assert pull.body == f"{text}\n\nCloses #1"


def test_a_pull_request_that_the_token_s_owner_opened_by_hand_keeps_its_text(loop, hub, repo, issue, say):
    hub.fail("POST", "/pulls$", status=422, times=None)
    issue.comment(f"the-loop do\n{COMMIT}")
    loop.poll(code=None)
    pull = repo.open_pull("Mine", "the-loop/issue-1", body="Mine.\n\nCloses #1")
    say(described("Second title", "Second text."))
    assert (pull.title, pull.body) == ("Mine", "Mine.\n\nCloses #1")
    assert replies(pull)[-1].endswith("Second text.")


def test_a_turn_that_changes_nothing_of_it_sends_the_pull_request_nothing(hub, pull, say):
    asked = len(hub.requests)
    say(f"{COMMIT}; echo More.")
    assert [
        each.path for each in hub.requests[asked:] if each.method == "PATCH" and "/pulls/" in each.path
    ] == []


def test_it_is_a_draft_while_the_checks_fail_and_says_so_beside_a_person_s_text(checks, pull, say):
    assert not pull.draft
    assert f"checks pass** at {pull.sha[:12]}." in pull.body
    pull.edit(body="All mine.")
    say(BREAK)
    assert pull.draft
    assert f"checks fail** at {pull.sha[:12]}." in pull.body
    pull.edit(body=f"{pull.body}\n\nAnd this.")
    say(MEND)
    assert not pull.draft
    assert pull.body.startswith("All mine.\n\nAnd this.\n\n<!--")
    assert pull.body.count("checks") == pull.body.count(f"checks pass** at {pull.sha[:12]}.") == 1


def test_a_draft_that_a_person_made_stays_one(checks, pull, say):
    pull.set_draft(True)
    say(BREAK)
    say(MEND)
    assert pull.draft


def test_what_a_person_marked_ready_stays_ready(checks, pull, say):
    say(BREAK)
    pull.set_draft(False)
    say(COMMIT)
    assert "checks fail" in pull.body
    assert not pull.draft


def test_a_change_to_draft_whose_answer_was_lost_is_not_taken_for_a_person_s(loop, hub, checks, pull, say):
    def lose_the_answer(request, stage):
        if stage == "before" and b"convertPullRequestToDraft" in request.body:
            hub.on_request = None
            hub.fail("POST", "/graphql", status=503, after=True)

    hub.on_request = lose_the_answer
    pull.comment(BREAK)
    loop.poll(code=None)
    assert hub.on_request is None
    say(MEND)
    assert not pull.draft


def test_the_text_stays_ours_while_the_forge_refuses_to_mark_it_ready(loop, hub, checks, pull, say):
    def refuse(request, stage):
        if stage == "before" and b"markPullRequestReadyForReview" in request.body:
            hub.fail("POST", "/graphql", status=422)

    say(BREAK)
    hub.on_request = refuse
    for script in (f"{MEND}\n{described('Second', 'Second.')}", described("Third", "Third.")):
        pull.comment(script)
        loop.poll(code=None)
    assert pull.draft
    assert pull.body.startswith("Third.")


def test_a_repository_without_drafts_gets_a_ready_pull_request_that_says_what_is_wrong(
    loop, repo, checks, say
):
    repo.has_drafts = False
    say(f"the-loop do\n{BREAK}")
    (pull,) = repo.pulls
    for script, said in ((MEND, "checks pass"), (BREAK, "checks fail")):
        say(script)
        assert said in pull.body
    assert not pull.draft
    assert loop.log("outbox.parked") == []


def test_a_plan_is_a_draft_that_closes_nothing_until_the_work_joins_it(flow, repo, issue):
    flow.begin(only=PLANNING)
    (pull,) = repo.pulls
    assert pull.draft
    assert "Refs #1" in pull.body and "only a plan" in pull.body
    flow.say("the-loop execute")
    assert flow.at == ("needs-review", "waiting")
    assert not pull.draft
    assert pull.body == "Adds a greeting.\n\nCloses #1"


def test_a_plan_with_a_test_that_reproduces_the_bug_is_still_a_plan(loop, repo, issue):
    design = "printf '## Approach\\nA\\n## Alternatives\\nB\\n## Risks\\nC\\n' > $spec/design.md"
    Flow(loop, repo, issue, design=[f"{design}; touch test_bug.py; git add .; git commit -qm Plan"]).begin(
        ["design"]
    )
    assert repo.git("ls-tree", repo.pulls[0].sha, "test_bug.py")
    assert repo.pulls[0].draft


def test_after_a_plan_is_merged_the_work_goes_on_in_a_second_pull_request(loop, flow, repo, issue):
    flow.begin(only=PLANNING)
    repo.pulls[0].merge()
    loop.poll()
    assert issue.state == "open"
    assert "Waiting for you at `design-approval`" in status(issue)
    flow.say("the-loop execute")
    _, work = repo.pulls
    assert not work.draft
    work.merge()
    loop.poll()
    assert "**Done.**" in status(issue)


def test_an_issue_that_is_closed_with_only_its_plan_merged_is_not_done(loop, flow, repo, issue):
    flow.begin(only=PLANNING)
    repo.pulls[0].merge()
    issue.close()
    loop.poll()
    assert "**Ended: closed.**" in status(issue)


def test_at_the_last_gate_the_issue_no_longer_says_not_to_merge(flow, repo, issue):
    flow.begin(only=PLANNING)
    assert "do not merge yet" in replies(issue)[-1]
    flow.say("the-loop execute")
    assert replies(issue)[-1].startswith("**Ready for review** in #2")
    assert "**Checks:**" in replies(repo.pulls[0])[-1]


def test_the_default_branch_s_template_is_in_the_first_prompt(loop, repo, say):
    repo.commit("main", {".github/PULL_REQUEST_TEMPLATE.md": "## Why $this\n```\n- [ ] Tested\n"})
    repo.commit("the-loop/issue-1", {".github/PULL_REQUEST_TEMPLATE.md": "Planted."})
    say("the-loop do")
    (first,) = loop.prompts()
    assert "## Why $this\n```\n- [ ] Tested" in first and "Planted" not in first


def authors(repo, pull):
    return set(repo.git("log", "--format=%an <%ae>%n%cn <%ce>", f"main..{pull.sha}").split("\n"))


def test_commits_are_by_the_token_s_account_which_a_follow_up_does_not_ask_for(hub, repo, pull, say):
    asked = len(hub.requests)
    say(COMMIT)
    assert authors(repo, pull) == {f"alice <{hub.user('alice').id}+alice@users.noreply.127.0.0.1>"}
    assert [each.path for each in hub.requests[asked:] if each.path.startswith("/user")] == []


def test_the_config_s_author_wins_over_the_environment_s_and_the_account_s(loop, repo, say):
    loop.configure(commits={"email": "bot@example.com"})
    loop.env |= {"GIT_AUTHOR_NAME": "Build Bot", "GIT_AUTHOR_EMAIL": "shell@example.com"}
    say(f"the-loop do\n{COMMIT}")
    assert authors(repo, repo.pulls[0]) == {"Build Bot <bot@example.com>"}
