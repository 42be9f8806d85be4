"""The pull request's title, description and draft state: what they should be, and which we may overwrite.

We overwrite a part only while it is as we last wrote it, so a person's edits survive.
"""

import re

from the_loop.base.structs import JsonStruct
from the_loop.model.forge_objects import PullText
from the_loop.model.record import Described, Record, Verification
from the_loop.model.refs import Key
from the_loop.text.sanitize_incoming import digest

_BEGIN, _END = "<!-- the-loop keeps this section up to date -->", "<!-- end of the-loop's section -->"
_PLAN = "**This is only a plan so far. Do not merge it yet.**"
_TEST_VERDICTS = {  # by whether they fail without the change, and pass with it
    (True, True): "fail without the change and pass with it",
    (True, False): "fail without the change",
    (False, True): "pass without the change too, so they do not show that it works",
    (False, False): "pass without the change",
}


class Wanted(JsonStruct, frozen=True):
    """What we want the pull request to say."""

    issue: Key
    closes: bool
    draft: bool
    report: str  # our section: the result of the checks, or that it is only a plan
    title: str | None = None  # None: the agent has sent no new one
    text: str | None = None


def wanted_by(record: Record) -> Wanted:
    """All but the title and text, which come from the agent's reply."""
    checked = record.verification
    return Wanted(
        issue=record.ref.key,
        closes=record.run.closes and not record.plan_only,
        draft=record.plan_only or (checked is not None and not checked.passed),
        report=_PLAN if record.plan_only else _evidence(checked),
    )


def _evidence(checked: Verification | None) -> str:
    if checked is None:
        return ""
    checks = f"**The repository's checks {'pass' if checked.passed else 'fail'}** at {checked.commit[:12]}."
    if checked.fails_without_change is None:
        return checks
    return f"{checks} The changed tests {_TEST_VERDICTS[checked.fails_without_change, checked.passed]}."


def version(record: Record, base: str | None) -> str:
    """Changes whenever the record calls for an update of the pull request."""
    return digest(repr((wanted_by(record), base)))


def needs_update(old: Record, new: Record) -> bool:
    before, link = old.open_pull, new.open_pull
    if link is None:
        return False
    known = version(old, before.base) if before else link.described and link.described.version
    return known != version(new, link.base)


def first_body(wanted: Wanted) -> str:
    return _joined(wanted.text or "", _issue_line(wanted.issue, wanted.closes), _section(wanted.report))


def revised(current: PullText, last: Described, wanted: Wanted) -> PullText:
    """`current` with the parts updated that no person has changed since `last`."""
    is_our_title = digest(current.title) == last.title
    body = _without_section(current.body)
    text, link = _split(body, wanted.issue)
    if wanted.text is not None and digest(text) == last.text:
        body = _joined(wanted.text, link)
    if wanted.closes != last.closes:
        old, new = _issue_line(wanted.issue, last.closes), _issue_line(wanted.issue, wanted.closes)
        body = re.sub(rf"(?ms)\A(.*)^{old}$", rf"\g<1>{new}", body)
    body = _joined(body, _section(wanted.report))
    return PullText(
        title=wanted.title if wanted.title and is_our_title else current.title,
        body=current.body if body == _normalized(current.body) else body,
        draft=wanted.draft if current.draft == last.draft else current.draft,
    )


def described(last: Described, wanted: Wanted, version: str, *, owns_draft: bool = True) -> Described:
    """What to remember once `wanted` has been sent."""
    return Described(
        title=digest(wanted.title) if wanted.title else last.title,
        text=last.text if wanted.text is None else digest(_normalized(wanted.text)),
        closes=wanted.closes,
        draft=wanted.draft if owns_draft else None,
        version=version,
    )


def as_ours(current: PullText, issue: Key) -> Described:
    """What we would remember if we had just written this title and text."""
    text, _ = _split(_without_section(current.body), issue)
    return Described(digest(current.title), digest(text))


def is_text_blocked(result: PullText, last: Described, wanted: Wanted) -> bool:
    """Whether a person's edit kept the agent's new description from being applied."""
    text = _normalized(wanted.text or "")
    return digest(text) != last.text and text not in _normalized(result.body)


def closes(body: str, issue: Key) -> bool:
    return _issue_line(issue, True) in _normalized(body).split("\n")


def _issue_line(issue: Key, closes: bool) -> str:
    return f"{'Closes' if closes else 'Refs'} {'#' * isinstance(issue, int)}{issue}"


def _split(body: str, issue: Key) -> tuple[str, str]:
    """The text, and the line after it that names the issue."""
    text, _, line = body.rpartition("\n")
    names_issue = line in (_issue_line(issue, True), _issue_line(issue, False))
    return (text.strip(), line) if names_issue else (body, "")


def _section(report: str) -> str:
    return report and f"{_BEGIN}\n\n{report}\n\n{_END}"


def _without_section(body: str) -> str:
    through, found, after = _normalized(body).rpartition(_END)
    before, begun, _ = through.rpartition(_BEGIN)
    return _joined(before, after) if found and begun else _normalized(body)


def _normalized(text: str) -> str:
    """Normalise line ends, since a browser's form sends CRLF."""
    return text.replace("\r\n", "\n").strip()


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, map(_normalized, parts)))
