"""Attempts at a command, through the forge: each is answered once, and none buys a turn."""

from tests.support.loop import replies


def test_a_typo_and_a_command_in_the_description_are_answered_without_the_label(loop, repo):
    typo = repo.open_issue("One")
    described = repo.open_issue("Two", "Slow.\n\nthe-loop do", author="alice")
    typo.comment("the-loop strat")
    loop.quiesce()
    (reply,), (note,) = replies(typo), replies(described)
    assert "If you meant `the-loop start`" in reply
    assert "Add the label `the-loop: auto-execute`, then post it as a comment" in note
    assert loop.turns() == []


def test_help_and_an_edit_are_answered_once_and_buy_no_turn(loop, hub, running):
    comment = running.comment("Make it blue.")
    loop.poll()
    hub.advance(2)
    comment.edit("Make it red.", editor="alice")
    running.comment("the-loop help")
    loop.quiesce()
    running.comment("/the-loop pause")  # which reads the whole thread again
    loop.quiesce()
    _, _, note, help = replies(running)
    assert "was edited after it had been read" in note
    assert "`the-loop pause`" in help and "`the-loop resume` goes on" not in help
    assert len(loop.turns()) == 2


def test_a_writer_who_is_not_authorized_is_told_once_and_a_stranger_never(loop, hub, running):
    for _ in range(2):
        for author in ("bob", "mallory", "ci[bot]"):
            running.comment("the-loop stop", author=author)
        loop.quiesce()
    _, note = replies(running)
    assert "`bob` is not in `routing.authorizedUsers`" in note
    assert loop.record(running)["control"]["command"] == "do"
