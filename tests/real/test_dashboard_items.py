"""Finding an item in the dashboard, and reading what is true of it now."""

import json
import signal
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.real.browser import button, press, refreshed, visit
from tests.support.loop import LABEL
from tests.web.serving import plant

PHONE = {"width": 360, "height": 740}


def spend(loop, usd, days_ago=0):
    at = (datetime.now(UTC) - timedelta(days=days_ago)).isoformat()
    (loop.root / "logs").mkdir(parents=True, exist_ok=True)
    with (loop.root / "logs/events.jsonl").open("a") as log:
        print(json.dumps({"ts": at, "event": "turn.ended", "level": "info", "usage": {"usd": usd}}), file=log)


def test_the_empty_page_names_the_label_the_command_and_the_repository(page, serve, loop):
    visit(page, serve(loop))
    expect(page.locator(".empty code")).to_have_text([LABEL, "the-loop start"])
    expect(page.locator(".empty")).to_contain_text("octo/repo")


def test_an_item_without_the_label_is_found_and_says_what_it_lacks(page, serve, loop, repo):
    unwatched, refused = repo.open_issue("Chatter"), repo.open_issue("No label")
    refused.comment("the-loop do")
    loop.poll()
    visit(page, serve(loop))
    page.locator(".row").click()
    expect(page.locator(".advice")).to_contain_text(f"Add the label {LABEL}")
    expect(page.locator(".timeline").first).to_contain_text("the-loop doNothing was started: add the label")
    page.shoot("refused")

    page.get_by_label("Filter items").fill(str(unwatched.number))
    expect(page.locator(".row")).to_contain_text("Not watched")
    expect(page.locator(".row .reason")).to_contain_text(LABEL)
    page.shoot("lookup")

    page.get_by_label("Filter items").fill("octo/other#1")
    expect(page.locator(".empty")).to_contain_text("That repository is not watched.")


def test_an_item_that_two_instances_watch_has_one_row_from_its_owner(page, serve, make_loop, repo, issue):
    near = make_loop("near", instance={"name": "near", "scope": {"mode": "locked"}})
    far = make_loop("far", instance={"name": "far"})
    repo.open_issue("Later", labels=[LABEL])
    issue.comment("the-loop do")
    near.poll(), far.poll()
    there = serve(far)
    here = serve(near, "--instance", there.url, there.token_file)
    visit(page, here, f"item=github:octo/repo/{issue.number}")
    expect(page.locator("aside")).to_contain_text("on far")
    expect(page.locator(".row .badge")).to_have_text(["Waiting for you", "Not started"])
    expect(page.locator("main section h2")).to_have_text(["Waiting for a person 1", "At rest 1"])

    page.get_by_label("Filter items").fill("out of scope")  # as `near` has both
    expect(page.get_by_text("No item matches")).to_be_visible()
    page.get_by_label("Filter items").fill("")
    there.process.kill()
    expect(page.locator(".row .title")).to_have_text(["Later"])


def test_an_item_that_two_instances_have_started_says_so_and_can_be_stopped_on_each(page, serve, make_loop):
    near, far = (make_loop(name, instance={"name": name}) for name in ("near", "far"))
    plant(near, 1, "Twice"), plant(far, 1, "Twice")
    there = serve(far)
    visit(page, serve(near, "--instance", there.url, there.token_file))
    expect(page.locator(".row")).to_contain_text("near and far")
    page.locator(".row").click()
    button(page, "Show it there").click()
    expect(page.locator("aside")).to_contain_text("on far")
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "stop")
    expect(page.locator("aside .badge")).to_have_text("Stopped")
    expect(page.locator(".row .facts")).to_have_text("octo/repo#1 · near")


def test_a_panel_shows_no_state_while_its_instance_is_silent_and_the_spend_says_so(page, serve, make_loop):
    near, far = make_loop("near"), make_loop("far", instance={"name": "far"})
    plant(far, 2, "Far work")
    spend(near, 1), spend(far, 2)
    there = serve(far)
    visit(page, serve(near, "--instance", there.url, there.token_file))
    page.locator(".row").click()
    press(page, "pause")
    expect(page.locator("aside .badge")).to_have_text("Paused")
    expect(page.locator("figcaption")).to_have_text("$3.00 in 30 days · 2 turns")

    there.process.send_signal(signal.SIGSTOP)
    expect(page.locator("aside").get_by_role("alert")).to_contain_text("The present state is not known")
    expect(page.locator("aside").locator(".badge, .advice, .controls")).to_have_count(0)
    expect(page.locator("figcaption")).to_have_text("$1.00 in 30 days · 1 turn · without far")
    page.shoot("silent")
    there.process.send_signal(signal.SIGCONT)
    expect(page.locator("aside .badge")).to_have_text("Paused")
    expect(page.locator("figcaption")).to_have_text("$3.00 in 30 days · 2 turns")


def test_an_open_panel_follows_the_config(page, serve, loop):
    plant(loop, 1, "Work")
    visit(page, serve(loop), "scope=0")
    expect(page.locator("[aria-pressed=true]")).to_contain_text("open")
    loop.configure(instance={"scope": {"mode": "locked"}})
    expect(page.locator("[aria-pressed=true]")).to_contain_text("locked")

    page.locator(".row").click()
    expect(page.locator("aside .badge")).to_be_visible()
    loop.configure(repositories=["octo/other"])
    expect(page.locator("aside").get_by_role("alert")).to_contain_text("not in one of this instance's")
    expect(page.locator("aside .badge")).to_have_count(0)


def test_an_item_has_an_address_that_survives_back_reload_and_a_new_tab(page, serve, loop):
    plant(loop, 1, "First"), plant(loop, 2, "Second")
    server = serve(loop)
    page.set_viewport_size(PHONE)
    visit(page, server)
    page.get_by_label("Filter items").fill("second")
    expect(page.locator(".row")).to_have_count(1)
    page.locator(".row").tap()
    expect(page).to_have_url(address := f"{server.url}/#item=github:octo/repo/2")
    page.reload()
    expect(page.locator("aside h2")).to_have_text("Second")

    tab = page.context.new_page()
    tab.goto(address)
    expect(tab.locator("aside h2")).to_have_text("Second")
    tab.close()

    page.go_back()
    expect(page.locator("aside")).to_have_count(0)
    expect(page.locator(".row .title")).to_have_text(["Second"])
    page.go_forward()
    expect(page.locator("aside h2")).to_have_text("Second")


def test_a_link_to_an_item_leads_to_it_after_signing_in(page, serve, loop):
    plant(loop, 1, "First")
    server = serve(loop)
    page.goto(f"{server.url}/#item=octo/repo/1")
    page.get_by_label("Token").fill(server.token)
    page.keyboard.press("Enter")
    expect(page.locator("aside h2")).to_have_text("First")


def test_a_days_spend_is_read_by_touch_and_by_keyboard(page, serve, loop):
    spend(loop, 2.5, days_ago=10), spend(loop, 0.75, days_ago=9)
    page.set_viewport_size(PHONE)
    visit(page, serve(loop))
    page.locator(".bars div").nth(19).tap()
    refreshed(page)
    expect(page.locator(".axis")).to_contain_text("$2.50, 1 turn")
    page.get_by_role("slider").press("ArrowRight")
    expect(page.locator(".axis")).to_contain_text("$0.75, 1 turn")


def test_the_timeline_names_comments_by_their_author_and_text(page, serve, loop, running):
    said = running.comment("Use `French`, please.")
    loop.poll()
    server = serve(loop)
    server.control(loop.ref(running), "pause")
    visit(page, server, f"item=octo/repo/{running.number}")
    comments, timeline = page.locator(".timeline").first, page.locator(".timeline").last
    expect(comments.locator("blockquote")).to_have_text(["Use `French`, please.", "the-loop do"])
    expect(timeline).to_contain_text("the agent has answered alice's commentUse `French`, please.")
    expect(timeline).to_contain_text("pause was given on the dashboard")
    expect(page.locator("aside")).not_to_contain_text(said.node_id)
    page.shoot("timeline")
