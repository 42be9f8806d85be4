"""The dashboard's controls, and what it shows of a turn."""

import pytest
from playwright.sync_api import expect

from tests.real.browser import button, press, visit
from tests.real.model import Model, Run, Say
from tests.support.loop import LABEL, eventually, replies


def show(page, server, issue):
    visit(page, server, f"item=octo/repo/{issue.number}")
    return page.locator("aside .badge")


def commands(loop):
    return [line["reason"] for line in loop.log("control.executed")]


def test_a_double_click_pauses_once_and_the_resume_costs_no_turn(page, serve, loop, running):
    state = show(page, serve(loop), running)
    button(page, "pause").hover()
    page.mouse.down(), page.mouse.up()
    expect(button(page, "resume")).to_be_enabled()
    page.mouse.down(click_count=2), page.mouse.up(click_count=2)  # as late as a second click can come
    expect(button(page, "resume")).to_be_enabled()
    assert commands(loop) == ["do", "pause"]

    button(page, "resume").evaluate("button => (button.click(), button.click())")
    expect(state).to_have_text("Waiting for you")
    loop.poll()
    assert commands(loop) == ["do", "pause", "resume"]
    assert len(loop.turns()) == 1


def test_a_failed_start_shows_its_error_and_is_tried_again(page, serve, loop, repo, issue):
    waiting, fixed = repo.open_issue("Waiting", labels=[LABEL]), loop.folder / "fixed"
    waiting.comment("the-loop do")
    loop.poll()
    loop.configure(agent={"command": ["sh", "-c", f"cat {fixed} || exit 3"]})
    issue.comment("the-loop do")
    for _ in range(3):
        loop.poll(code=1)
    state = show(page, serve(loop), issue)
    expect(state).to_have_text("Failed")
    expect(page.get_by_role("region", name="Error")).to_contain_text("exited with status 3: cat")
    expect(page.locator(".timeline").first.locator("li")).to_have_count(1)
    expect(page.locator(".timeline").last).to_contain_text("gave up on the start")
    expect(page.locator(".person .row")).to_have_count(2)
    colors = page.locator(".row .badge").evaluate_all("all => all.map(it => getComputedStyle(it).color)")
    assert len(set(colors)) == 2
    page.shoot("failed")

    fixed.write_text("Fixed.")
    press(page, "try again")
    expect(state).to_have_text("Waiting for you")
    expect(page.get_by_role("region", name="Error")).to_have_count(0)
    eventually(lambda: replies(issue)[-1] == "Fixed.")


@pytest.mark.parametrize("mode", ["do", "start", "contribute", "review"])
def test_a_stopped_item_goes_on_in_its_own_mode(page, serve, loop, repo, issue, mode):
    if mode == "review":
        repo.commit("feature", {"a.txt": "a"})
        issue = repo.open_pull("A feature", "feature")
    for command in (mode, "stop"):
        issue.comment(f"the-loop {command}")
        loop.poll()
    show(page, serve(loop), issue)
    press(page, "start again")
    expect(button(page, "pause")).to_be_visible()
    assert commands(loop) == [mode, "stop", mode]


def test_an_item_over_budget_is_resumed_with_a_higher_one(page, serve, loop, issue):
    with Model([Run("true")]) as model:
        loop.configure(agent=model.agent("claude"), sandbox={"enabled": True})
        loop.env |= model.login("claude", loop.home)
        issue.comment("the-loop do budget:0.03")
        loop.poll()
        state = show(page, serve(loop), issue)
        expect(page.get_by_label("New budget")).to_have_value("1")
        page.shoot("over-budget")
        page.get_by_label("New budget").fill("0.01")
        press(page, "resume")
        expect(page.locator("aside").get_by_role("alert")).to_contain_text("needs a budget above that")

        model.script = [Say("Finished.")]
        page.get_by_label("New budget").fill("5")
        press(page, "resume")
        expect(state).to_have_text("Waiting for you")
        eventually(lambda: replies(issue)[1:] == ["Finished."])
    assert loop.record(issue)["budgetUsd"] == 5


def test_without_the_forges_token_a_control_says_so_and_the_next_cycle_goes_on(page, serve, loop, running):
    running.comment("the-loop pause"), running.comment("Use French.")
    loop.poll()
    token = loop.env.pop("GH_TOKEN")
    state = show(page, serve(loop, secret=""), running)
    press(page, "resume")
    expect(page.get_by_role("region", name="Error")).to_contain_text("no token for")
    page.shoot("no-token")

    loop.env["GH_TOKEN"] = token
    loop.poll()
    expect(state).to_have_text("Waiting for you")
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "stop")
    press(page, "start again")
    expect(page.locator("aside").get_by_role("alert")).to_contain_text("no token for")


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_real_agents_output_shows_while_it_works(page, serve, loop, issue, kind):
    wait = "until [ -e go ]; do sleep 0.1; done; rm go"
    with Model([Run("echo '<b>first</b>'"), Run(wait), Say("All done.")]) as model:
        loop.configure(agent=model.agent(kind), sandbox={"enabled": True})
        loop.env |= model.login(kind, loop.home)
        issue.comment("the-loop do")
        show(page, serve(loop), issue)
        loop.poll(wait=False)
        output = page.get_by_role("region", name="Output")
        expect(output).to_contain_text(wait)
        expect(output).to_contain_text("<b>first</b>")
        expect(output).not_to_contain_text("All done.")
        expect(page.get_by_role("heading", name="Live output")).to_be_visible()
        page.shoot("live")

        (loop.checkout(issue) / "go").touch()
        expect(page.get_by_role("heading", name="Last turn")).to_be_visible()
        expect(output).to_contain_text("All done.")
        expect(output).not_to_contain_text('"type"')
