"""The page in headless Chromium, during a real run."""

import shlex
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.nights import dashboard_url

KEY = "</title></svg><img src=x onerror=alert(1)>\"'&amp;{{ 7 * 7 }}" + "w" * 80
ERROR = "</code></pre><script>alert(2)</script><b>bold</b>"
TOKEN = "correct-horse-battery"
TASKS = """
    @app.task(lane="heavy", key="{gate}")
    def giant(gate: str):
        hold(gate)

    @app.task(lane="external", key="{name}", attempts=2, backoff="1ms")
    async def brittle(name: str, error: str):
        if error:
            await hold_async("brittle")
            raise ValueError(error)
"""


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_night_is_followed_to_a_failed_job_and_its_retry(project):
    expect.set_options(timeout=40_000)
    now = datetime.now(UTC)
    window = {"opens": f"{now:%H:%M}", "deadline": f"{now + timedelta(minutes=15):%H:%M}"}
    project.write(TASKS, window=window, web={"listen": 0, "token": TOKEN})
    # The forecast needs a timing of each task.
    project.open("first")
    project.enqueue("giant", "first", {"gate": "first"}, priority=1)
    project.enqueue("brittle", "first", {"name": "first", "error": ""})
    project.enqueue("giant", "giant", {"gate": "giant"})
    job = project.enqueue("brittle", KEY, {"name": KEY, "error": ERROR})
    with chromium() as browser:
        node = project.start()
        url = dashboard_url(node)
        page, requests, mishaps = browser.new_page(viewport={"width": 360, "height": 700}), [], []
        page.goto(url)
        page.on("request", lambda request: requests.append(request))
        page.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: mishaps.append(message.text))
        page.on("pageerror", lambda error: mishaps.append(str(error)))
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_role("button").click()

        expect(page.locator("#verdict h1")).to_have_text("On time")
        expect(page.locator("#timeline .underway")).to_have_count(2)
        expect(page.locator("#failures")).to_contain_text("None.")
        loads = sum(request.is_navigation_request() for request in requests)
        project.open("brittle")
        expect(page.locator("#failures .failed")).to_have_text("1")
        expect(page.locator("#failures code")).to_have_text(f"ValueError: {ERROR}")
        assert sum(request.is_navigation_request() for request in requests) == loads
        assert fits_the_screen(page)
        assert page.locator("main img, main script, code b").count() == 0

        page.locator("#failures a").click()
        expect(page.locator("#key")).to_have_text(KEY)
        expect(page.locator("#args")).to_contain_text(ERROR)
        expect(page.locator("#error")).to_contain_text(ERROR)
        expect(page.locator(".attempt")).to_have_count(2)
        assert fits_the_screen(page)
        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.emulate_media(color_scheme="dark")
        expect(page.locator("body")).not_to_have_css("background-color", light)

        program, *arguments = shlex.split(page.locator("#retry").inner_text())
        assert (program, project.command(*arguments).returncode) == ("lanes", 0)
        expect(page.locator(".attempt")).to_have_count(4)

        page.get_by_role("searchbox").fill(KEY[:45])
        page.keyboard.press("Enter")
        expect(page.locator(f'#found a[href="/jobs/{job}"]')).to_have_text(KEY)
        expect(page.get_by_role("searchbox")).to_have_value(KEY[:45])

        project.open("giant")
        page.get_by_role("link", name="lanes").click()
        expect(page.locator("#verdict h1")).to_have_text("Finished, 1 failed")
        assert mishaps == []
        assert all(request.url.startswith(f"{url}/") for request in requests)
        assert node.stop() == 0
        expect(page.locator("#stalled")).to_be_visible()
    assert TOKEN not in node.log
