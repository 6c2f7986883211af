"""Names and descriptions from a language model."""

import json
import shutil
import time

import pytest

import scaleda
from tests.corpora import documents, tweets
from tests.support import ROOT, write
from tests.topics.llm_server import answer, completion, serve

STORED = ROOT / "tests/stored/v1/models"


@pytest.fixture
def server():
    with serve() as running:
        yield running


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each pause before a retry, which is skipped."""
    seconds = []
    monkeypatch.setattr(time, "sleep", seconds.append)
    return seconds


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(STORED / "lda", tmp_path / "model")


@pytest.fixture
def name(cli, model, server, waits, monkeypatch):
    monkeypatch.delenv("SCALEDA_LLM_KEY", raising=False)
    command = "topics", "name", model, "--endpoint", server.url, "--llm", "tiny"
    return lambda *more, status=0: cli(*command, *more, status=status)


def names(model):
    return [topic["name"] for topic in scaleda.load(model).topics_]


def test_topics_get_names_that_are_marked_and_only_what_was_announced_is_sent(
    name, model, server, cli, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-another-server")
    announced, old = json.loads(name("--dry-run").out), scaleda.load(model).topics_
    assert not server.requests
    assert f"3 topics and 3 typical texts to {server.url}" in name().err
    for (path, headers, body), topic in zip(server.requests, old, strict=True):
        assert (path, body["model"]) == ("/v1/chat/completions", "tiny")
        assert "Authorization" not in headers
        instruction, data = (message["content"] for message in body["messages"])
        assert json.loads(data) == announced[topic["topic"]]
        assert topic["typical"][0]["text"] in data
        assert topic["typical"][0]["text"] not in instruction
    assert names(model) == [f"On {topic['words'][0]}" for topic in old]
    first = json.loads(cli("topics", model, "--json").out)[0]
    assert (first["description"], first["named_by"]) == ("What it is about.", "tiny")
    for flags in ([], ["--tree"]):
        shown = cli("topics", model, *flags).out
        assert f"{first['name']} *" in shown
        assert "by a language model: tiny" in shown


def test_a_name_of_the_users_stays_whether_given_before_or_after(name, model, cli, server):
    cli("topics", "rename", model, "t0", "Mine")
    name()
    cli("topics", "rename", model, "t1", "Mine too")
    assert "--overwrite" in name().err
    assert len(server.requests) == 3
    server.replies = [answer("New")] * 3
    assert "Mine *" not in name("--overwrite").out
    assert names(model) == ["Mine", "Mine too", "New"]


def test_labels_stay_names_and_the_estimator_is_not_changed(tweet_model, server, tmp_path):
    tweet_model.name_topics(server.url, "tiny").save(tmp_path / "named")
    assert names(tmp_path / "named") == [topic["topic"] for topic in tweet_model.topics_]
    assert scaleda.load(tmp_path / "named").topics_[0]["description"] == "What it is about."
    assert tweet_model.topics_[0]["description"] is None


def test_names_survive_retraining_and_a_merged_topic_is_asked_for_again(server):
    named = scaleda.LDA(4).fit(documents(), text="text").name_topics(server.url, "tiny")
    again = scaleda.LDA().fit(documents(seed=1), text="text", start_from=named)
    for key in ("name", "description", "named_by"):
        assert [t[key] for t in again.topics_] == [t[key] for t in named.topics_]
    server.replies = [answer("Both")]
    assert (
        again.merge_topics("t0", "t1").name_topics(server.url, "tiny").topics_[0]["name"] == "Both"
    )
    assert len(server.requests) == 5


def test_rate_limits_and_passing_failures_are_retried(name, model, server, waits):
    server.replies = [(429, {"Retry-After": "7"}, ""), (503, {}, ""), None, answer("At last")]
    name()
    assert names(model)[0] == "At last"
    assert waits[0] == 7


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, {}, "the key hush-hush is wrong"), "SCALEDA_LLM_KEY"),
        ((404, {}, "no such model"), "no such model"),
        ((429, {"Retry-After": "99999"}, ""), "rate limit"),
        ((429, {"Retry-After": "soon"}, ""), "Retry-After"),
        ((500, {}, "\x1b[2J"), "status 500"),
        ((200, {"Content-Length": 99}, "{"), "gave no answer"),
        (None, "gave no answer"),
    ],
)
def test_a_lasting_failure_keeps_the_answers_so_far(
    reply, message, name, model, server, waits, monkeypatch
):
    monkeypatch.setenv("SCALEDA_LLM_KEY", "hush-hush")
    before, server.replies = names(model), [answer("First"), *[reply] * 20]
    said = name(status=2).err
    assert message in said
    assert not any(text in said for text in ("hush-hush", "\x1b"))
    assert server.requests[0][1]["Authorization"] == "Bearer hush-hush"
    assert max(waits, default=0) <= 60
    assert names(model) == ["First", *before[1:]]
    server.replies = [answer("Second"), answer("Third")]
    name()
    assert names(model) == ["First", "Second", "Third"]


def test_a_redirect_is_not_followed(name, server):
    with serve() as other:
        server.replies = [(307, {"Location": f"{other.url}/chat/completions"}, "")]
        assert "Redirects are not followed" in name(status=2).err
        assert not other.requests


@pytest.mark.parametrize(
    "reply",
    [
        (200, {}, "<html>Welcome</html>"),
        (200, {}, '{"choices": []}'),
        completion(None),
        completion("I cannot help with that."),
        completion('{"name": "Cut sh'),
        completion('{"' * 200_000),
        answer(["a list"]),
        answer(" \x1b[0m"),
    ],
    ids=range(8),
)
def test_a_malformed_reply_changes_no_name(reply, name, model, server):
    before, server.replies = names(model), [reply] * 6
    assert "no name and description" in name(status=2).err
    assert names(model) == before
    server.replies = [reply, reply, reply, answer("Second"), answer("Third")]
    assert "'t0' could not be read" in name().err
    assert names(model) == [before[0], "Second", "Third"]


def test_an_answer_is_one_line_of_plain_text(name, model, server):
    fenced = '<think>{"name": 1}</think>```json\n{"name": "A {b}", "description": "C"}\n```'
    marked = "\x1b[31m[bold]<b>Red\x07\u202e\n</b>"
    server.replies = [answer(marked), completion(fenced), answer("long " * 99, "long " * 999)]
    assert "[bold]<b>Red </b>" in name().out
    assert names(model)[:2] == ["[bold]<b>Red </b>", "A {b}"]
    assert len(names(model)[2]) <= 60
    assert len(scaleda.load(model).topics_[2]["description"]) <= 240


def test_without_a_server_that_is_named_and_running_nothing_changes(cli, model, waits):
    with serve() as stopped:
        pass
    command = "topics", "name", model, "--llm", "tiny"
    assert "--endpoint URL" in cli(*command, status=2).err
    for endpoint, message in (
        (stopped.url, "gave no answer"),
        (stopped.url.removeprefix("http://"), "must be a URL"),
        (stopped.url.replace("//", "//me:secret@"), "not in the endpoint"),
    ):
        assert message in cli(*command, "--endpoint", endpoint, status=2).err
    assert not (model / "descriptions.json").exists()


def test_topics_of_vectors_have_nothing_to_send(server):
    with pytest.raises(scaleda.ScaledaError, match="no words or texts"):
        scaleda.load(STORED / "vectors").name_topics(server.url, "tiny")


@pytest.mark.engines
def test_a_registered_model_is_named_in_the_registry_and_edited_into_a_folder(
    cli, server, tmp_path
):
    rows = write(tweets(), tmp_path / "rows.parquet")
    cli(
        "train",
        "lda",
        rows,
        "--text",
        "text",
        "topics=3",
        "epochs=1",
        "folds=0",
        "--register",
        "posts",
    )
    cli("topics", "name", "models:/posts@champion", "--endpoint", server.url, "--llm", "tiny")
    cli("topics", "split", "models:/posts/1", "t0", "--out", tmp_path / "split")
    assert [t["named_by"] for t in scaleda.load("models:/posts/1").topics_] == ["tiny"] * 3
    topics = scaleda.load(tmp_path / "split").topics_
    assert [t["topic"] for t in topics if not t["named_by"]] == ["t3", "t4"]


def test_a_prompt_that_is_refused_does_not_block_the_others(name, model, server):
    refusal, before = (400, {}, "content_filter"), names(model)
    server.replies = [refusal] * 3
    assert "content_filter" in name(status=2).err
    for _ in range(2):
        server.replies = [refusal]
        assert "t0 keeps its name" in name().err
    assert [new == old for new, old in zip(names(model), before, strict=True)] == [
        True,
        False,
        False,
    ]
