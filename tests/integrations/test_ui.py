"""`scaleda ui` in a real browser."""

import re
import socket
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
import urllib3
from playwright.sync_api import expect

from tests.corpora import tweets
from tests.support import flags, write

pytestmark = pytest.mark.engines


@contextmanager
def ui():
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, "-m", "scaleda", "ui", "--port", url.rpartition(":")[2]]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            link = next(line.strip() for line in server.stderr if line.startswith(url))
            retries = urllib3.Retry(240, backoff_factor=0.5, backoff_max=0.5)
            assert urllib3.request("GET", f"{url}/health", retries=retries).status == 200
            yield url, link, psutil.Process(server.pid)
        finally:
            for process in [*psutil.Process(server.pid).children(True), server]:
                process.kill()


def test_a_person_finds_the_run_its_report_and_the_figures_of_a_version(page, cli, tmp_path):
    columns = flags(text="text", group="author", label="topic", register="posts")
    for purity in (0.3, 0.9):
        rows = write(tweets(80, purity=purity), tmp_path / f"{purity}.parquet")
        cli("train", "logistic-lda", rows, *columns, "tune=false")
    expect.set_options(timeout=40_000)
    page.set_viewport_size({"width": 1500, "height": 1000})
    with ui() as (url, link, server):
        page.route(lambda address: not address.startswith((url, "blob:")), lambda r: r.abort())
        page.goto(link)
        expect(page.get_by_text("posts version 1")).to_be_visible()
        page.get_by_text("posts version 2").click()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("report.html").first.click()
        frame = page.frame_locator("iframe")
        frame.locator("#topics a", has_text="cooking").click()
        expect(frame.locator("#topic-1 h2")).to_be_visible()
        frame.get_by_role("link", name="All topics").click()
        expect(frame.locator("#topics h2")).to_be_in_viewport()

        page.goto(f"{url}/#/models/posts/versions/2")
        for row in ("This version (2)", "Champion then (1)", "Linear baseline"):
            expect(page.get_by_role("row").filter(has_text=row)).to_contain_text(
                re.compile(r"\d\.\d{4}")
            )
        assert len(server.children(recursive=True)) <= 2
