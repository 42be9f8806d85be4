"""Gitea's reviews as messages."""

from datetime import UTC, datetime

from the_loop.forge.gitea.payloads import Review, User
from the_loop.forge.gitea.reviews import messages


def test_a_review_names_its_author_s_account_so_that_a_claimed_login_can_be_told():
    at = datetime(2026, 1, 1, tzinfo=UTC)
    url = "https://git.example.org/octo/repo/pulls/2#issuecomment-9"
    review = Review(
        id=1, updated_at=at, html_url=url, user=User(77, "alice"), state="APPROVED", submitted_at=at
    )
    (message,) = messages(2, {review: []}, [])
    assert (message.author, message.author_id) == ("alice", 77)
