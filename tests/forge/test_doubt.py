"""Answers that are slow, or that look like a verdict and are not."""

import json
from datetime import timedelta

import pytest
from the_loop.forge import http
from the_loop.forge.protocol import Gone, Refused, Unavailable
from the_loop.state.files import now
from the_loop.state.items import forge_now
from the_loop.state.paths import RATE_LIMIT

REPO = "octo/repo"
NOT_FOUND = json.dumps({"data": {"nodes": [None]}, "errors": [{"type": "NOT_FOUND"}]}).encode()


def saying(message):
    return json.dumps({"message": message}).encode()


@pytest.mark.parametrize("part", ["headers", "body"])
def test_an_answer_that_drips_is_given_up_at_its_deadline(hub, forge, monkeypatch, part):
    hub.fail("GET", "", 200, drip=part)
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="timed out"):
        patch.setattr(http, "TIMEOUT", (10, 0.3))
        forge.whoami()
    assert forge.whoami() == "alice"


def test_a_comment_or_review_that_graphql_cannot_find_yet_is_neither_dropped_nor_judged(hub, world, forge):
    pull = world.pull()
    world.comment(pull, "Hello")
    world.review(pull, "Please fix")
    for messages in (forge.comments(pull), forge.reviews(pull)[0]):
        hub.fail("POST", "/graphql", 200, body=NOT_FOUND)
        with pytest.raises(Unavailable, match="does not tell yet"):
            forge.with_editors(REPO, messages)
        assert forge.with_editors(REPO, messages) == messages


@pytest.mark.parametrize(
    ("status", "message", "kind", "is_certain"),
    [
        (410, "This issue was deleted", Gone, True),
        (410, "Issues are disabled for this repo", Refused, False),
        (410, "This API version is no longer supported", Refused, False),
        (404, "Not Found", Refused, False),
        (403, "Resource protected by organization SAML enforcement", Refused, False),
        (403, "The organization has an IP allow list enabled", Refused, False),
        (403, "Unable to create comment because issue is locked", Refused, True),
        (403, "Resource not accessible by personal access token", Refused, True),
        (422, "Validation Failed", Refused, True),
        (422, "Could not resolve to a node with the global id of 'PR_1'", Unavailable, None),
    ],
)
def test_a_refusal_is_certain_only_if_it_names_a_reason(hub, world, forge, status, message, kind, is_certain):
    hub.fail("POST", "", status, body=saying(message))
    with pytest.raises(kind) as caught:
        forge.post(world.issue(), "Hello")
    assert isinstance(caught.value, Gone) is (kind is Gone)
    assert getattr(caught.value, "is_certain", None) is is_certain


@pytest.mark.parametrize("skew", [-120, 120])
def test_the_forges_clock_is_known_without_rate_limit_headers(hub, world, forge, skew):
    hub.advance(skew)
    hub.fail("GET", "", 200, body=b'{"login": "alice"}')
    forge.whoami()
    assert RATE_LIMIT.read(world.root).remaining is None
    assert (forge_now(world.root) - now()).total_seconds() == pytest.approx(skew, abs=20)


def test_a_slow_answer_is_not_taken_for_a_wrong_clock(world, forge):
    sent_at = now()
    forge.limits.record_clock(sent_at, sent_at, sent_at + timedelta(seconds=20))
    assert RATE_LIMIT.read(world.root) is None
