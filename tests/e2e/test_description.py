"""The pull request on the forge: its base, its title and description, and whether it is a draft."""

import pytest

COMMIT = "$ date +%N >> work.txt; git add .; git commit -qm 'Add work'"


@pytest.fixture
def pull(loop, repo, issue):
    issue.comment(f"the-loop do\n{COMMIT}; echo First text.")
    loop.poll()
    return repo.pulls[0]


def test_the_record_follows_a_person_s_change_of_base(loop, repo, issue, pull):
    assert loop.record(issue)["pullRequests"][0]["base"] == "main"
    loop.quiesce()
    repo.commit("release/1.x", {"old": "1"})
    pull.change_base("release/1.x")
    loop.poll()
    assert loop.record(issue)["pullRequests"][0]["base"] == "release/1.x"
