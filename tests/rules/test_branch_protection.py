"""Which of a branch's rules a config cannot meet."""

import pytest
from the_loop.model.forge_objects import Pattern, Protection
from the_loop.rules.branch_protection import CommitConfig, matches, unchecked_rules, unmet_rules

PLAIN, FULL = CommitConfig("bot@example.org"), CommitConfig("bot@example.com", signed=True, signoff=True)
BRANCH = "the-loop/issue-1"


def pattern(*args):
    return Protection(patterns=(Pattern(*args),))


@pytest.mark.parametrize(
    ("rules", "fix"),
    [
        (Protection(signed=True), "commits.signingKey"),
        (Protection(signoff=True), "commits.signoff"),
        (pattern("commit message", "contains", "Signed-off-by:"), "commits.signoff"),
        (pattern("author's address", "ends_with", "@example.com"), "commits.email"),
        (pattern("committer's address", "regex", r"\.org$", True), "commits.email"),
    ],
)
def test_a_rule_that_a_setting_meets_names_that_setting(rules, fix):
    (problem,) = unmet_rules(rules, PLAIN)
    assert fix in problem.fix
    assert list(unmet_rules(rules, FULL, BRANCH)) == []


@pytest.mark.parametrize(
    "rules",
    [Protection(can_push=False), Protection(linear=True), pattern("branch name", "starts_with", "feature/")],
)
def test_some_rules_matter_only_on_the_branch_that_is_pushed_to(rules):
    assert list(unmet_rules(rules, FULL)) == []
    assert len(list(unmet_rules(rules, FULL, BRANCH))) == 1


def test_a_linear_base_needs_squash_merging():
    (problem,) = unmet_rules(Protection(linear=True, can_squash=False), FULL)
    assert "squash" in problem.fix


@pytest.mark.parametrize(
    "rules",
    [pattern("commit message", "regex", "^(feat|fix):"), pattern("author's address", "regex", r"\pL+")],
)
def test_a_pattern_that_cannot_be_judged_is_named_and_fails_nothing(rules):
    assert list(unmet_rules(rules, PLAIN, BRANCH)) == []
    assert rules.patterns[0].text in next(unchecked_rules(rules))


@pytest.mark.parametrize(
    ("glob", "applies"),
    [
        *[(glob, True) for glob in ("the-loop/*", "**", "**/*", "*/issue-?", "{main,the-loop}/*", BRANCH)],
        *[(glob, False) for glob in ("*", "the-loop", "the.loop/*", "release/**", "{main,dev}", "{")],
        *[(glob, True) for glob in ("the-loop/issue-[0-9]*", "[!m]*/*")],
        *[(glob, False) for glob in ("the-loop/issue-[a-z]*", "[9-0]", "[")],
    ],
)
def test_a_rule_s_name_is_matched_as_the_forges_do(glob, applies):
    assert matches(glob, BRANCH) is applies
