"""Gitea's reviews as messages.

A reply in an inline thread joins the review that began the thread, whoever makes it and however late. So each
comment that came after its review was submitted is a message of its own, with its own author.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from msgspec.structs import replace

from the_loop.forge.gitea.payloads import Event, InlineComment, Review
from the_loop.model.forge_objects import Message, ReviewComment

VERDICTS: dict[str, Literal["approved", "changes-requested", "commented"]] = {
    "APPROVED": "approved",
    "REQUEST_CHANGES": "changes-requested",
    "COMMENT": "commented",
}
"""The other states are a draft and a request for a review."""

Inline = Mapping[Review, Sequence[InlineComment]]


def messages(on: int, reviews: Inline, timeline: Iterable[Event]) -> list[Message]:
    submitted = {event.review_id: event.created_at for event in timeline if event.type == "review"}
    inline = sorted((each for comments in reviews.values() for each in comments), key=lambda each: each.id)
    tops = {comment.place: comment.id for comment in reversed(inline)}

    def note(comment: InlineComment) -> ReviewComment:
        line = comment.position or comment.original_position
        return ReviewComment(
            tops[comment.place], comment.path, comment.body, line, comment.diff_hunk, bool(comment.editors)
        )

    found = []
    for review, comments in reviews.items():
        own = []
        for comment in sorted(comments, key=lambda each: each.id):
            if comment.author == review.author and not 0 < review.number < comment.id:
                own.append(comment)
            else:
                found.append(
                    replace(comment.message(on), body="", verdict="commented", notes=(note(comment),))
                )
        at = submitted.get(review.id, review.submitted_at)
        found.append(
            Message(
                id=f"review-{review.id}",
                number=review.number,
                on=on,
                url=review.html_url,
                author=review.author,
                author_id=review.user.id if review.user else None,
                created_at=at,
                updated_at=at,
                body=review.body,
                editors=max((comment.editors for comment in own), default=()),
                verdict="commented" if review.dismissed else VERDICTS[review.state],
                commit=review.commit_id or None,
                notes=tuple(map(note, own)),
            )
        )
    return sorted(found, key=Message.order)
