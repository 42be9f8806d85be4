from the_loop.model.record import PullLink
from the_loop.rules.lifecycle import bind

from tests.support.conversation import Conversation


def options(talk):
    return talk.record.run.base, talk.record.run.closes


def test_a_later_start_keeps_the_base_and_closes_unless_it_says_otherwise():
    talk = Conversation()
    talk.say("the-loop do base:Release/1 closes:no")
    talk.say("the-loop stop")
    talk.say("the-loop start")
    assert options(talk) == ("Release/1", False)
    talk.say("the-loop start closes:yes")
    assert options(talk) == ("Release/1", True)
    talk.say("the-loop start base:next")
    assert options(talk) == ("next", True)


def test_only_the_first_start_after_a_merge_forgets_them():
    talk = Conversation()
    talk.say("the-loop do base:old closes:no")
    bind(talk.update, PullLink(2, "url", "merged"))
    talk.say("the-loop do")
    assert options(talk) == (None, True)
    talk.say("the-loop do base:new")
    talk.say("the-loop stop")
    talk.say("the-loop do")
    assert options(talk) == ("new", True)


def test_a_bad_value_starts_nothing_and_is_answered():
    talk = Conversation()
    (reply,) = talk.say("the-loop do base:a..b")
    assert "name of a git branch" in reply
    assert not talk.record.is_active
