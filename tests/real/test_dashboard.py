"""The dashboard in real Chromium. Screenshots are left in each test's temporary folder."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.real.browser import press, refreshed, visit
from tests.support.loop import LABEL
from tests.web.serving import plant

MARKUP = "<img src=x onerror=alert(1)> <b>bold</b>"


def test_a_turn_is_watched_live_as_text_and_steered_by_keyboard(page, serve, loop, repo):
    server, gate = serve(loop), loop.folder / "gate"
    page.goto(server.url)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    page.shoot("sign-in")
    page.get_by_label("Token").fill(server.token)
    page.keyboard.press("Enter")
    expect(page.get_by_text("No items yet")).to_be_visible()
    expect(page.get_by_text("No cycle has run")).to_be_visible()
    page.shoot("empty")

    issue = repo.open_issue(MARKUP, labels=[LABEL])
    issue.comment(
        f"the-loop do\n{MARKUP}\n$ seq 100; printf '\\033[31m%s\\n' '{MARKUP}'\n"
        f"$ until [ -e {gate} ]; do sleep 0.1; done; echo Later.; sleep 120"
    )
    loop.poll(wait=False)
    row = page.get_by_role("region", name="With the agent").get_by_role("button")
    expect(row).to_contain_text(MARKUP)
    row.press("Enter")
    output = page.get_by_role("region", name="Output")
    expect(output).to_contain_text(f"100 {MARKUP}")
    expect(page.locator(".timeline").first).to_contain_text(MARKUP)
    expect(page.locator("#app b, #app img[src=x]")).to_have_count(0)
    gate.touch()
    expect(output).to_contain_text("Later.")
    page.shoot("live")

    page.get_by_role("button", name="pause", exact=True).press("Enter")
    expect(page.get_by_role("button", name="resume", exact=True)).to_be_focused()
    assert loop.record(issue)["control"]["command"] == "pause"
    press(page, "resume")
    expect(page.get_by_role("button", name="pause", exact=True)).to_be_focused()
    page.on("dialog", lambda dialog: dialog.accept())
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="stop", exact=True)).to_be_focused()
    press(page, "stop")
    stopped = page.get_by_role("region", name="At rest").get_by_role("button")
    expect(stopped).to_contain_text("Stopped")
    page.keyboard.press("Escape")
    expect(stopped).to_be_focused()

    server.process.kill()
    expect(page.locator(".badge.down")).to_be_visible()


def test_a_thousand_items_keep_focus_and_scroll_and_fit_a_phone(page, serve, loop):
    for number in range(1, 1001):
        at = datetime.now(UTC) - timedelta(hours=number)
        plant(loop, number, f"Task {number}", "stop" if number % 4 else "do", at)
    position = {"workflow": "full", "node": "implementation", "status": "working", "skipped": ["design"]}
    plant(loop, 1001, "Wide" * 60, "start", url="javascript:alert(1)", graph=position)
    visit(page, serve(loop))
    rows = page.locator(".nobody .row")
    expect(rows).to_have_count(25)
    assert "token" not in page.url
    page.shoot("thousand")
    page.get_by_text("Show more (725 left)").click()
    expect(rows).to_have_count(100)

    held = page.locator(".row", has_text="Task 90").first
    held.focus()
    top = held.bounding_box()["y"]
    plant(loop, 2, "Task 2 has news", "stop")
    expect(rows.first).to_contain_text("has news")
    expect(held).to_be_focused()
    assert held.bounding_box()["y"] == top

    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    page.keyboard.press("/")
    page.keyboard.type("#1001")
    expect(page.locator(".row")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator(".row").click()
    expect(page.locator("[aria-current=step]")).to_have_text("implementation")
    expect(page.locator(".steps .skipped")).to_have_text("design")
    expect(page.locator("aside a")).to_have_count(0)
    assert page.locator("aside").evaluate("panel => panel.scrollWidth") == 360
    page.shoot("phone")


def test_instances_show_together_and_one_that_is_down_shows_as_down(page, serve, make_loop):
    near, far = make_loop("near"), make_loop("far", instance={"name": "far"})
    plant(near, 1, "Near work")
    plant(far, 2, "Far work")
    there = serve(far)
    visit(page, serve(near, "--instance", there.url, there.token_file))
    expect(page.locator(".row")).to_have_count(2)

    page.get_by_label("Scope of far").click()
    page.get_by_role("button", name="locked").click()
    expect(page.locator("[aria-pressed=true]")).to_contain_text("locked")
    field = page.get_by_label("Item to declare")
    field.fill("nonsense")
    press(page, "Add")
    expect(page.get_by_role("alert")).to_contain_text("is not a ref")
    field.fill("octo/repo#9")
    refreshed(page)
    press(page, "Add")
    expect(page.get_by_label("Remove github:octo/repo#9")).to_be_visible()
    assert "github:octo/repo#9" in far.config.read_text() and "locked" not in near.config.read_text()
    page.shoot("scope")

    there.process.kill()
    expect(page.locator(".instances li", has_text="far").locator(".badge")).to_have_text("down")
    expect(page.locator(".row")).to_have_count(1)
