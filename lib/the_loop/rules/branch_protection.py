"""A branch's rules on the forge, and which of them the toolkit's commits would break."""

import re
from collections.abc import Iterator

from the_loop.base.structs import JsonStruct
from the_loop.model.forge_objects import Pattern, Protection


class Commits(JsonStruct, frozen=True):
    """How the config has them made."""

    email: str
    signed: bool = False
    signoff: bool = False


class Unmet(JsonStruct, frozen=True):
    rule: str
    fix: str
    is_certain: bool = True  # False if only some changes would be held up


def unmet(rules: Protection, commits: Commits, pushed_branch: str | None = None) -> Iterator[Unmet]:
    """Of the branch that is pushed to, or without one of the branch that is merged into."""
    exempt = "Exempt the token's account or the branches `the-loop/*` from the rule."
    if pushed_branch and not rules.can_push:
        yield Unmet("the token's account may not push to it", exempt)
    if rules.signed and not commits.signed:
        yield Unmet("commits must be signed", "Set `commits.signingKey`, and add that key to the account.")
    if (rules.signoff or any(map(_wants_signoff, rules.patterns))) and not commits.signoff:
        yield Unmet("commits must be signed off", "Set `commits.signoff: true`.")
    if rules.linear and (pushed_branch or not rules.can_squash):
        rule = "history must be linear, but the-loop merges the base into its branch"
        yield Unmet(rule, exempt if pushed_branch else "Allow squash merging.", is_certain=False)
    for pattern in rules.patterns:
        if pattern.subject.endswith("address") and _admits(pattern, commits.email) is False:
            yield Unmet(f"{_words(pattern)}, and it is {commits.email}", "Set `commits.email`.")
        if pattern.subject == "branch name" and pushed_branch and _admits(pattern, pushed_branch) is False:
            yield Unmet(_words(pattern), exempt)


def unchecked(rules: Protection) -> Iterator[str]:
    """What cannot be judged from the config."""
    if rules.unread:
        yield rules.unread
    for pattern in rules.patterns:
        if pattern.subject == "commit message" and not _wants_signoff(pattern):
            yield f"{_words(pattern)}, which the agent knows only if AGENTS.md says so"
        elif _admits(pattern, "") is None:
            yield _words(pattern)


def matches(glob: str, branch: str) -> bool:
    """As both forges read a protection rule's name: only `**` crosses a slash."""
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.findall(r"\*\*/?|\{[^{}]*\}|.", glob)
    choices = {part: f"(?:{re.escape(part[1:-1]).replace(',', '|')})" for part in parts if part[0] == "{"}
    return bool(re.fullmatch("".join((wildcards | choices).get(p, re.escape(p)) for p in parts), branch))


def _wants_signoff(pattern: Pattern) -> bool:
    is_required = pattern.subject == "commit message" and not pattern.negate
    return is_required and "signed-off-by" in pattern.text.lower()


def _words(pattern: Pattern) -> str:
    verbs = {"starts_with": "start with", "ends_with": "end with", "contains": "contain", "regex": "match"}
    return f"the {pattern.subject} must {'not ' * pattern.negate}{verbs[pattern.operator]} `{pattern.text}`"


def _admits(pattern: Pattern, value: str) -> bool | None:
    """None if the forge's regular expression is not one that Python reads."""
    literal = re.escape(pattern.text)
    forms = {"starts_with": rf"\A{literal}", "ends_with": rf"{literal}\Z", "contains": literal}
    try:
        return bool(re.search(forms.get(pattern.operator, pattern.text), value)) != pattern.negate
    except re.error:
        return None
