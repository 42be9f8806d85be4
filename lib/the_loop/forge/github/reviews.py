"""A pull request's reviews, joined with their inline comments."""

from collections import defaultdict

from msgspec.structs import replace

from the_loop.forge.github.lists import read_tagged, unchanged
from the_loop.forge.github.payloads import InlineComment, Review
from the_loop.forge.github_like.rest import pull_path
from the_loop.forge.http import Answer, Http
from the_loop.forge.protocol import SHORT_TEXT, NeedsText
from the_loop.model.forge_objects import Message, ReviewComment
from the_loop.model.refs import Ref


def read_reviews(
    http: Http, ref: Ref, tag: str, needs_text: NeedsText | None
) -> tuple[list[Message] | None, str]:
    paths = f"{pull_path(ref)}/reviews", f"{pull_path(ref)}/comments"
    if unchanged(http, tag, *paths):
        return None, tag

    def trim(text: str | None, review: Review | None) -> str | None:
        """Page by page, so that a flood of long texts is never held whole."""
        if not (needs_text and review and text and len(text) > SHORT_TEXT):
            return text
        message = review.message(ref.number, ())
        return text if message and needs_text(message) else text[:SHORT_TEXT]

    def parse_reviews(answer: Answer) -> list[Review]:
        return [replace(each, body=trim(each.body, each)) for each in answer.json(list[Review])]

    def parse_notes(answer: Answer) -> list[InlineComment]:
        page = ((each, by_id.get(each.pull_request_review_id)) for each in answer.json(list[InlineComment]))
        return [
            replace(each, body=trim(each.body, of), diff_hunk=trim(each.diff_hunk, of)) for each, of in page
        ]

    # In this order, so that a review which is submitted meanwhile cannot come without its notes.
    reviews, first = read_tagged(http, paths[0], parse_reviews)
    by_id: dict[int | None, Review] = {review.id: review for review in reviews}
    inline, second = read_tagged(http, paths[1], parse_notes)
    notes: dict[int | None, list[ReviewComment]] = defaultdict(list)
    for comment in inline:
        notes[comment.pull_request_review_id].append(comment.note())
    submitted = filter(None, (review.message(ref.number, notes[review.id]) for review in reviews))
    return sorted(submitted, key=lambda review: review.created_at), f"{first}\t{second}"
