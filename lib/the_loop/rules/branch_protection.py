"""A branch's rules on the forge, and which of them the toolkit's commits would break."""

import fnmatch
import re
from collections.abc import Iterator

from the_loop.base.structs import JsonStruct
from the_loop.model.forge_objects import Pattern, Protection


class CommitConfig(JsonStruct, frozen=True):
    """How the config says that commits are made."""

    email: str
    signed: bool = False
    signoff: bool = False


class UnmetRule(JsonStruct, frozen=True):
    rule: str
    fix: str
    is_certain: bool = True  # False if only some changes would be held up


def unmet_rules(
    rules: Protection, commits: CommitConfig, pushed_branch: str | None = None
) -> Iterator[UnmetRule]:
    """The rules that would block us: on `pushed_branch` if it is given, else on the base branch."""
    exempt = "Exempt the token's account or the branches `the-loop/*` from the rule."
    if pushed_branch and not rules.can_push:
        yield UnmetRule("the token's account may not push to it", exempt)
    if rules.signed and not commits.signed:
        yield UnmetRule(
            "commits must be signed", "Set `commits.signingKey`, and add that key to the account."
        )
    if (rules.signoff or any(map(_wants_signoff, rules.patterns))) and not commits.signoff:
        yield UnmetRule("commits must be signed off", "Set `commits.signoff: true`.")
    if rules.linear and (pushed_branch or not rules.can_squash):
        rule = "history must be linear, but the-loop merges the base into its branch"
        yield UnmetRule(rule, exempt if pushed_branch else "Allow squash merging.", is_certain=False)
    for pattern in rules.patterns:
        if pattern.subject.endswith("address") and _allows(pattern, commits.email) is False:
            yield UnmetRule(f"{_describe(pattern)}, and it is {commits.email}", "Set `commits.email`.")
        if pattern.subject == "branch name" and pushed_branch and _allows(pattern, pushed_branch) is False:
            yield UnmetRule(_describe(pattern), exempt)


def unchecked_rules(rules: Protection) -> Iterator[str]:
    """Describe the rules that cannot be judged from the config."""
    if rules.unread:
        yield rules.unread
    for pattern in rules.patterns:
        if pattern.subject == "commit message" and not _wants_signoff(pattern):
            yield f"{_describe(pattern)}, which the agent knows only if AGENTS.md says so"
        elif _allows(pattern, "") is None:
            yield _describe(pattern)


def matches(glob: str, branch: str) -> bool:
    """Whether a protection rule's name covers the branch. Only `**` matches across a slash."""
    parts = re.findall(r"\*\*/?|\{[^{}]*\}|\[[^]]+\]|.", glob)
    return bool(re.fullmatch("".join(map(_glob_part_as_regex, parts)), branch))


def _glob_part_as_regex(part: str) -> str:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    if part in wildcards or len(part) == 1:
        return wildcards.get(part, re.escape(part))
    if part.startswith("{"):
        return f"(?:{re.escape(part[1:-1]).replace(',', '|')})"
    return fnmatch.translate(part).removesuffix(r"\Z").removesuffix(r"\z")  # a character class


def _wants_signoff(pattern: Pattern) -> bool:
    is_required = pattern.subject == "commit message" and not pattern.negate
    return is_required and "signed-off-by" in pattern.text.lower()


def _describe(pattern: Pattern) -> str:
    verbs = {"starts_with": "start with", "ends_with": "end with", "contains": "contain", "regex": "match"}
    return f"the {pattern.subject} must {'not ' * pattern.negate}{verbs[pattern.operator]} `{pattern.text}`"


def _allows(pattern: Pattern, value: str) -> bool | None:
    """None if the forge's regular expression is not one that Python reads."""
    literal = re.escape(pattern.text)
    forms = {"starts_with": rf"\A{literal}", "ends_with": rf"{literal}\Z", "contains": literal}
    try:
        return bool(re.search(forms.get(pattern.operator, pattern.text), value)) != pattern.negate
    except re.error:
        return None
