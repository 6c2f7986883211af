"""`scaleda serve` over real HTTP, and `scaleda register`."""

import base64
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
import urllib3

import scaleda
from scaleda.inputs.columns import Columns
from scaleda.serving import _as_columns, _pictures
from tests.corpora import tweets
from tests.servers import serving
from tests.support import assert_same_scores, read_scores, write

http = urllib3.PoolManager(maxsize=32, retries=False, timeout=60)


@pytest.fixture(scope="module")
def url(tweet_model_folder):
    with serving(tweet_model_folder, "--max-bytes", 200_000) as address:
        yield address


def assign(url, rows, **options):
    return http.request("POST", f"{url}/assign", json={"rows": rows} | options)


def test_it_gives_the_answers_of_score(url, tweet_model_folder, cli, tmp_path):
    rows, flags = tweets(20, seed=1, purity=0.5), ("--explain", "--precision", 0.9)
    file = write(rows, tmp_path / "rows.parquet")
    cli("score", tweet_model_folder, file, *flags, "--out", tmp_path / "scores")
    answers = assign(url, rows.to_pylist(), explain=True, precision=0.9).json()
    assert [item["item_id"] for item in answers["items"]] == rows["id"].to_pylist()
    for level in ("items", "groups"):
        expected = read_scores(tmp_path / "scores", level)
        assert list(answers[level][0]) == expected.column_names
        found = pa.Table.from_pylist(answers[level], expected.schema).sort_by(f"{level[:-1]}_id")
        if level == "items":  # which have no confidence, since only groups had labels
            found, expected = (
                t.set_column(3, "confidence", t["novelty"]) for t in (found, expected)
            )
        assert_same_scores(found, expected)


def test_rows_without_a_group_are_scored_alone_and_none_give_none(url):
    answers = assign(url, [{"text": "orbit rocket"}, {"text": "garlic"}, {"text": None}]).json()
    assert [group["topic"] for group in answers["groups"]][:2] == ["space", "cooking"]
    assert answers["items"][2]["status"] == "no_evidence"
    assert assign(url, []).json() == {"items": [], "groups": []}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 422, "JSON"),
        (b"\xff\xfe\x00", 400, "body"),
        (b'[{"text": "a"}]', 422, "Send {"),
        (b'{"rows": ["a"]}', 422, "rows.0"),
        (b'{"rows": [{"txt": "a"}]}', 422, "no column 'text'"),
        (b'{"rows": [{"\\ud83d": "a"}]}', 422, "Send {|no column"),
        (b'{"rows": [{"text": {"a": 1}}]}', 422, "not text"),
        (b'{"rows": [{"text": "a"}, {"text": {}}]}', 422, "not text"),
        (b'{"rows": [{"text": "a", "author": 1}, {"text": "b"}]}', 422, "Row 1"),
        (b'{"rows": [], "precision": 2}', 422, "precision"),
        (b'{"rows": [], "precison": 0.9}', 422, "precison"),
        (b'{"rows": [], "precision": 0.9, "min_confidence": 0.5}', 422, "either"),
        (b'{"rows": [{"text": "%s"}]}' % (b"a" * 200_000), 413, "Too Large"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_gets_a_client_error_with_the_cause(url, body, status, cause):
    headers = {"Content-Type": "application/json"}
    response = http.request("POST", f"{url}/assign", body=body, headers=headers)
    assert response.status == status
    assert any(part in response.data.decode() for part in cause.split("|"))


def test_it_names_its_version_and_describes_its_api(url, tweet_model_folder):
    health = http.request("GET", f"{url}/health").json()
    assert health["model"] == tweet_model_folder.name
    assert health["version"] == assign(url, [{"text": "a"}]).headers["Model-Version"]
    assert {*http.request("GET", f"{url}/openapi.json").json()["paths"]} == {"/assign", "/health"}


def test_a_picture_is_its_bytes_and_never_a_path_on_the_server():
    table = _as_columns([{"Photo": base64.b64encode(b"bytes").decode()}], Columns(image="photo"))
    assert _pictures(table, "photo")["Photo"].to_pylist() == [b"bytes"]
    with pytest.raises(scaleda.ScaledaError, match="base 64"):
        _pictures({"photo": ["/home/a.png"]}, "photo")


def test_a_port_that_is_taken_gives_a_plain_message(url, tweet_model_folder, cli):
    outcome = cli("serve", tweet_model_folder, "--port", url.rpartition(":")[2], status=2)
    assert "Address already in use" in outcome.err


@pytest.mark.engines
def test_32_clients_get_through_the_promotion_of_a_registered_folder(
    tweet_model, tweet_model_folder, cli
):
    assert "version 1 of posts as @champion" in cli("register", tweet_model_folder, "posts").err
    assert "already version 1" in cli("register", tweet_model_folder, "posts").err
    noisy = tweets(60, seed=2, purity=0.4)
    calibrated = tweet_model.calibrate(noisy).rename_topic("space", "Rockets")
    assert calibrated.register("posts") == "models:/posts/2"
    assert scaleda.load("models:/posts@challenger").topics_[2]["name"] == "Rockets"

    rows, done = [{"text": "orbit today", "author": "a"}], threading.Event()

    def client(url):
        seen = set()
        while not done.wait(0.05):
            response = assign(url, rows)
            answer = round(response.json()["groups"][0]["confidence"], 5)
            seen.add((response.status, response.headers["Model-Version"], answer))
        return seen

    with serving("models:/posts@champion") as url, ThreadPoolExecutor(32) as pool:
        clients = [pool.submit(client, url) for _ in range(32)]
        try:
            cli("promote", "posts", "--force")
            deadline = time.time() + 90
            while http.request("GET", f"{url}/health").json()["version"] != "2":
                assert time.time() < deadline
                time.sleep(0.2)
            time.sleep(0.5)
        finally:
            done.set()
        seen = set().union(*(each.result() for each in clients))
    old, new = (
        round(m.assign(rows).groups["confidence"][0].as_py(), 5) for m in (tweet_model, calibrated)
    )
    assert seen == {(200, "1", old), (200, "2", new)}
