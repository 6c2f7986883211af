"""The report in a real browser."""

import pandas as pd
import pytest
from playwright.sync_api import expect

import scaleda
from tests.corpora import tweets
from tests.report.pages import MARKUP, dated_tweets, report

LONG = "a-department-with-a-very-long-name-" * 3


@pytest.fixture
def file(tweet_model, cli, tmp_path):
    frame = dated_tweets(24)
    frame.loc[frame.topic == "space", "text"] += f" Änderung {MARKUP} {'x' * 280} THE END"
    frame["side"] = LONG + frame["side"]
    return report(tweet_model, frame, cli, tmp_path, "--by", "side,sent").path


def test_the_page_works_at_phone_width(page, file):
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
    assert page.locator(".map text").first.bounding_box()["height"] >= 10
    for value in page.locator("main .values bdi").all():  # nothing is cut off
        assert value.evaluate("(node) => node.scrollWidth <= node.clientWidth")
    expect(page.locator("main .values bdi").first).to_have_text(f"{LONG}left")
    page.locator("#topics a", has_text="cooking").click()
    check("#topic-1 h2")

    page.fill("#search", "anderung <IMG")
    check("#results h2")
    expect(page.locator("#results h3 a")).to_have_text(["space"])
    expect(page.locator("#results .quotes li").first).to_contain_text(MARKUP)
    expect(page.locator("#results mark").first).to_have_text("<img")
    page.click("#results h3 a")
    check("#topic-2 h2")
    page.go_back()
    check("#results h2")
    expect(page.locator("#search")).to_have_value("anderung <IMG")
    page.go_forward()

    page.fill("#search", "(nothing")
    expect(page.locator("#results h2")).to_have_text("No topics match")
    page.click("nav >> text=By side")
    check("#shares-2 h2")
    assert events == [file.as_uri()]


def test_a_quote_opens_and_names_its_row_and_a_chart_gives_its_values(page, file):
    page.goto(f"{file.as_uri()}#topic-2")
    quote = page.locator("#topic-2 .quotes li").first
    expect(quote.locator("p")).to_be_hidden()
    quote.locator("summary").click()
    expect(quote.locator("p")).to_be_visible()
    expect(quote.locator("p")).to_contain_text("THE END")
    row = dated_tweets(24).set_index("id").loc[int(quote.locator("small bdi").first.inner_text())]
    expect(quote.locator("p")).to_contain_text(row.text)

    page.goto(f"{file.as_uri()}#topic-1")
    chart = page.locator("#topic-1 .timeline")
    expect(chart.locator(".y span")).to_have_text(["100%", "50%", "0%"])
    expect(chart.locator(".x span")).to_have_text(["2026-01-10", "2026-02-10", "2026-03-10"])
    chart.hover(position={"x": chart.bounding_box()["width"] - 5, "y": 60})
    expect(chart.locator("output")).to_have_text("2026-03-10: 100.0%")


def test_links_work_without_a_script_and_in_a_notebooks_frame(browser, page, file, tweet_model):
    page.set_content(tweet_model.report(tweets(8, seed=1))._repr_html_())
    plain = browser.new_context(java_script_enabled=False).new_page()
    plain.goto(file.as_uri())
    for frame in (page.frame_locator("iframe"), plain):
        frame.locator("#topics a", has_text="cooking").click()
        expect(frame.locator("#topic-1 h2")).to_be_visible()
        expect(frame.locator("main")).to_be_hidden()


def test_it_follows_a_dark_theme_and_prints_every_class_on_white(page, cli, tmp_path):
    rows = pd.DataFrame(
        [{"text": f"w{k}x n{n}", "label": f"c{k}"} for k in range(45) for n in range(3)]
    )
    model = scaleda.LogisticLDA(folds=0).fit(rows, text="text", label="label")
    page.goto(report(model, rows, cli, tmp_path).path.as_uri())
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 22, 29)")

    def shown():
        return page.locator(".topics li").evaluate_all(
            "(all) => all.filter((li) => li.checkVisibility()).length"
        )

    assert shown() == 30
    page.emulate_media(media="print")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    assert shown() == 45
