import shutil

import pytest

from tests.report.pages import MARKUP, dated_tweets, report

CHROMIUM = shutil.which("chromium")


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
def test_the_page_works_in_a_browser_at_phone_width(tweet_model, cli, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    frame = dated_tweets(24)
    frame.loc[frame.topic == "space", "text"] += f" Änderung {MARKUP} {'x' * 80}"
    frame["side"] += "y" * 80
    file = report(tweet_model, frame, cli, tmp_path, "--by", "side,sent").path
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_viewport_size({"width": 360, "height": 700})
        events = []
        for event in ("request", "console", "pageerror", "dialog"):
            page.on(event, lambda found: events.append(getattr(found, "url", found)))

        def check(shown):
            expect(page.locator("main:visible, article:visible, #results:visible")).to_have_count(1)
            expect(page.locator(shown)).to_be_in_viewport()
            assert page.evaluate("document.documentElement.scrollWidth") <= 360

        page.goto(file.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach((d) => (d.open = true))")
        check("h1")
        page.locator("#topics a", has_text="cooking").click()
        check("#topic-1 h2")

        page.fill("#search", "anderung <IMG")
        check("#results h2")
        expect(page.locator("#results h3 a")).to_have_text(["space"])
        expect(page.locator("#results .quotes li").first).to_contain_text(MARKUP)
        expect(page.locator("#results mark").first).to_have_text("<img")
        page.click("#results h3 a")
        check("#topic-2 h2")

        page.fill("#search", "(nothing")
        expect(page.locator("#results h2")).to_have_text("No topics match")
        page.click("nav >> text=By side")
        check("#shares-2 h2")
        page.go_back()
        check("#topic-2 h2")
    assert events == [file.as_uri()]
