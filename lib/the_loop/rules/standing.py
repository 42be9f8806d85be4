"""Where an item stands, in plain words: for the status comment, and for the operator."""

from typing import Literal

from the_loop.rules.keywords import Command
from the_loop.rules.policy import Policy
from the_loop.rules.record import Record
from the_loop.rules.shape import Report
from the_loop.rules.usage import Usage


class Standing(Report, frozen=True):
    next: Literal["person", "agent", "nobody"]  # who must act
    state: str
    advice: str


def standing(record: Record, policy: Policy) -> Standing:
    def stands(next: Literal["person", "agent", "nobody"], state: str, advice: str) -> Standing:
        if record.notice:
            return Standing(
                "agent" if next == "agent" else "person", state, policy.word(record.notice.meaning)
            )
        return Standing(next, state, policy.word(advice))

    if record.ended and record.pull_requests and record.pull_requests[-1].state == "merged":
        return stands("nobody", "Done", "The pull request was merged.")
    if record.ended:
        how = "deleted or transferred" if record.ended.reason == "gone" else record.ended.reason
        return stands("nobody", f"Ended: {how}", "To go on, reopen it and comment {start}.")
    if record.is_paused:
        return stands("person", "Paused", "Comment {resume} to go on.")
    if not record.is_running:
        return stands("nobody", "Stopped" if record.control else "Not started", "Comment {start} to begin.")
    position = record.graph
    if record.unparked:
        state = f"Working on `{position.node}`" if position and position.status != "done" else "Working"
        return stands("agent", state, "Comment to add to the task, or say {pause} or {stop}.")
    if record.poll and record.poll.gave_up:
        return stands("person", "Failed", "Once the cause is fixed, comment {start} to try again.")
    if record.held:
        return stands("person", "Holding changes to CI files", "Comment {execute} to push them.")
    if position and position.needs_person:
        state = "Waiting for you" if position.status == "waiting" else "Needs you"
        advice = "Comment {execute} to go on."
        if position.shown and position.shown.wants_goal:
            advice = "Comment with the goal and the success criteria."
        return stands("person", f"{state} at `{position.node}`", advice)
    if position and position.status == "done":
        return stands("person", "Complete", "Merge the pull request to finish.")
    if record.open_pull:
        advice = "Review it or comment, and the agent answers. Merge it to finish."
        return stands("person", "Waiting for review", advice)
    state = "Reviewed" if record.run.mode is Command.REVIEW else "Waiting for you"
    return stands("person", state, "Comment to talk to the agent, or say {stop}.")


def status_comment(record: Record, policy: Policy) -> str:
    stands = standing(record, policy)
    facts = [f"Pull request #{link.number} ({link.state})" for link in record.pull_requests[-1:]]
    if record.turns:
        facts.append(f"{record.turns} turn{'s' * (record.turns > 1)}")
    if tokens := record.usage.input_tokens + record.usage.output_tokens:
        facts.append(f"{tokens:,} tokens")
    facts.append(f"{record.usage.usd:.2f} of {record.budget_usd or policy.budget_usd:.2f} USD")
    if record.turns > 1 and (last := record.last_usage) != Usage():
        facts.append(f"last turn {last.input_tokens + last.output_tokens:,} tokens, {last.usd:.2f} USD")
    if record.control and record.control.instance:
        facts.append(f"instance `{record.control.instance}`")
    return f"**{stands.state}.** {stands.advice}\n\n<sub>the-loop · {' · '.join(facts)}</sub>"
