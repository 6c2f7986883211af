"""Merging, splitting and dropping topics, from Python and from the command line."""

import json
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import scaleda
from scaleda.dataset import shard_writer
from scaleda.estimators.base import saved_model
from scaleda.models.edited.edits import Drop
from scaleda.nightly.memory import NightlyMemory
from scaleda.nightly.nights import Nights
from scaleda.storage.location import Location
from scaleda.topics.editing import with_edit
from tests.corpora import CORPORA, TOPICS, WORDS, reviews, tweets
from tests.inference.test_giant_groups import with_giant
from tests.support import ROOT, assert_same_scores, read_scores, write
from tests.workflows.test_nightly import PAST, Scheduler, day

MODELS = [
    *(("LogisticLDA", corpus) for corpus in CORPORA),
    ("LDA", "documents"),
    ("GSM", "documents"),
]
every_model = pytest.mark.parametrize(("kind", "corpus"), MODELS)


@cache
def trained(kind="LogisticLDA", corpus="tweets", **settings):
    """A model of the four subjects, and the id of each."""
    make, columns = CORPORA[corpus]
    model = getattr(scaleda, kind)(4, **settings).fit(make(), **columns)
    found = ids(model, corpus)
    assert len(set(found.values())) == 4
    return model, found


def subjects(rows):
    return np.asarray(rows["own_topic" if "own_topic" in rows.column_names else "topic"])


def ids(model, corpus):
    """The topic of each subject, which most of its new rows must have."""
    rows, found = CORPORA[corpus][0](seed=9), {}
    answers = model.predict(rows)
    for subject in TOPICS:
        topics, counts = np.unique(answers[subjects(rows) == subject], return_counts=True)
        found[subject] = topics[counts.argmax()] if counts.max() > 0.8 * counts.sum() else None
    return found


def by_id(model):
    return {topic["topic"]: topic for topic in model.topics_}


def probabilities(model, rows):
    return dict(zip(by_id(model), model.transform(rows).T, strict=True))


@every_model
def test_a_merged_topic_is_the_sum_of_its_parts_and_no_other_changes(kind, corpus):
    model, topic = trained(kind, corpus)
    first, second, rows = topic["space"], topic["cooking"], CORPORA[corpus][0](seed=1)
    merged = model.merge_topics(first, second)
    expected, old, new = probabilities(model, rows), by_id(model), by_id(merged)
    expected[first] = expected[first] + expected.pop(second)
    assert list(new) == list(expected)
    np.testing.assert_allclose(merged.transform(rows).T, list(expected.values()), atol=1e-6)
    assert new[first]["size"] == pytest.approx(old[first]["size"] + old[second]["size"])
    assert new[topic["startup"]] == old[topic["startup"]]
    for subject in ("space", "cooking") if corpus != "pins" else ():
        assert set(new[first]["words"][:6]) & set(WORDS[subject])
        assert set(new[first]["name"].split(", ")) & set(WORDS[subject])


@every_model
def test_a_split_finds_the_two_subjects_of_a_topic_under_new_ids(kind, corpus, tmp_path):
    model, topic = trained(kind, corpus, typical_items=5)
    model.merge_topics(topic["space"], topic["cooking"]).save(tmp_path / "merged")
    split = scaleda.load(tmp_path / "merged").split_topics(topic["space"])
    found, rows = ids(split, corpus), CORPORA[corpus][0](seed=1)
    assert {found["space"], found["cooking"]} == {"t4", "t5"}
    np.testing.assert_allclose(
        *(probabilities(each, rows)[topic["startup"]] for each in (model, split)), atol=1e-6
    )
    for subject in ("space", "cooking"):
        part = by_id(split)[found[subject]]
        assert part["size"] == pytest.approx(0.25, abs=0.07)
        assert len(part["typical"]) == 5
        assert corpus == "pins" or set(part["name"].split(", ")) <= set(WORDS[subject])
    split.save(tmp_path / "split")
    np.testing.assert_array_equal(
        scaleda.load(tmp_path / "split").transform(rows), split.transform(rows)
    )


@every_model
def test_the_items_of_a_dropped_topic_go_to_other(kind, corpus):
    model, topic = trained(kind, corpus)
    dropped, rows = model.drop_topics(topic["space"]), CORPORA[corpus][0](seed=1)
    assert by_id(dropped).keys() == by_id(model).keys() - {topic["space"]} | {"other"}
    assert sum(each["size"] for each in dropped.topics_) == pytest.approx(1)
    np.testing.assert_allclose(dropped.transform(rows).sum(1), 1, atol=1e-5)
    before = model.predict(rows)
    assert (dropped.predict(rows) == np.where(before == topic["space"], "other", before)).all()
    groups = dropped.assign(rows, top="all").groups["topics"].to_pylist()
    np.testing.assert_allclose([sum(t["share"] for t in each) for each in groups], 1, atol=1e-5)


def test_a_document_has_the_same_shares_whether_or_not_its_words_are_listed():
    model, topic = trained("LogisticLDA", "documents")
    edited = model.merge_topics(topic["space"], topic["cooking"]).split_topics(topic["space"])
    rows = reviews(20)
    assert_same_scores(edited.assign(rows).groups, edited.assign(rows, words=True).groups, 1e-4)


def test_a_drop_that_an_earlier_release_stored_still_gives_the_next_likeliest_topic(tmp_path):
    model, topic = trained()
    texts = ["orbit rocket comet lunar garlic", "orbit rocket comet lunar investor"]
    assert model.predict(texts).tolist() == [topic["space"]] * 2
    expected = [topic["cooking"], topic["startup"]]
    saved = saved_model(model)
    drop = Drop(before=4, removed=[saved.position(topic["space"])])
    with_edit(saved, drop, [saved.topics[k] for k in drop.kept], None).save_to(
        Location.of(tmp_path)
    )
    assert scaleda.load(tmp_path).predict(texts).tolist() == expected


@every_model
def test_edits_ids_and_names_survive_retraining(kind, corpus):
    model, topic = trained(kind, corpus)
    make, columns = CORPORA[corpus]
    edited = (
        model.merge_topics(topic["space"], topic["cooking"])
        .split_topics(topic["space"])
        .rename_topic(topic["startup"], "Business")
        .merge_topics(topic["baseball"], topic["startup"])
    )
    again = getattr(scaleda, kind)(seed=1).fit(make(seed=2), **columns, start_from=edited)
    assert ids(again, corpus) == ids(edited, corpus)
    assert by_id(again).keys() == {topic["baseball"], "t4", "t5"}
    assert by_id(again)[topic["baseball"]]["name"] == "Business"
    assert {"t6", "t7"} < by_id(again.split_topics(topic["baseball"])).keys()


def test_group_memory_follows_the_edits(cli, tmp_path):
    model, topic = trained()
    merged = model.merge_topics(topic["baseball"], topic["startup"])
    split = merged.split_topics(topic["baseball"])
    found = ids(split, "tweets")
    retrained = scaleda.LogisticLDA().fit(tweets(), **CORPORA["tweets"][1], start_from=split)
    model.save(tmp_path / "model")
    nights = Scheduler(cli, tmp_path / "model", tmp_path)
    nights.put(0, PAST, copies=8)
    nights.run(0)

    def remembered(edited):
        memory = NightlyMemory(Nights(Location.of(nights.out))).before(day(1), None)
        counts = memory.read(saved_model(edited), pa.array(PAST), 0, 1).toarray()
        return dict(zip(by_id(edited), counts.T, strict=True))

    assert remembered(merged)[topic["baseball"]] == pytest.approx([8, 8], abs=0.2)
    for edited in (split, retrained):
        assert remembered(edited)["t4"] == pytest.approx([4, 4], abs=0.8)
        assert remembered(edited)["t4"] + remembered(edited)["t5"] == pytest.approx([8, 8], abs=0.2)
    dropped = remembered(model.drop_topics(topic["baseball"]))
    assert dropped["other"] == pytest.approx([8, 0], abs=0.2)

    split.save(tmp_path / "split")
    nights.model = tmp_path / "split"
    nights.put(1, PAST, copies=30)
    nights.put(2, dict.fromkeys(PAST, "the"))
    assert "2 groups were remembered" in nights.run(1, 2).err
    assert nights.topics(2) == {"fan": found["baseball"], "founder": found["startup"]}


def test_a_giant_group_is_scored_in_pieces_as_if_whole(cli, tmp_path, monkeypatch):
    model, topic = trained()
    edited = model.merge_topics(topic["space"], topic["cooking"]).split_topics(topic["space"])
    edited.drop_topics("t4").save(tmp_path / "model")
    rows = with_giant(tweets(200, seed=1, purity=0.4))
    expected = scaleda.load(tmp_path / "model").assign(rows)
    monkeypatch.setattr(shard_writer, "BLOCK_BYTES", 5000)
    cli("score", tmp_path / "model", write(rows, tmp_path / "new.parquet"), "--out", tmp_path / "o")
    assert_same_scores(read_scores(tmp_path / "o", "items"), expected.items, 1e-4)
    assert_same_scores(read_scores(tmp_path / "o", "groups"), expected.groups.sort_by("group_id"))


def test_an_edited_model_teaches_a_student_its_topics():
    model, topic = trained()
    edited = model.merge_topics(topic["space"], topic["cooking"], topic["startup"])
    edited = edited.split_topics(topic["space"])
    student = edited.distill(tweets(seed=3), settings={"batch_items": 100, "epochs": 5})
    assert ids(student, "tweets") == ids(edited, "tweets")


def test_tam_keeps_its_labels_and_explains_by_the_edited_topics():
    small = {"word_dimensions": 4, "gru_size": 4, "epochs": 1}
    model = scaleda.TAM(4, **small).fit(reviews(), text="text", label="rating")
    edited, rows = model.merge_topics("t1", "t0").split_topics("t1").drop_topics("t2"), reviews(6)
    np.testing.assert_array_equal(edited.predict(rows), model.predict(rows))
    old, new = (np.array(m.attention(rows)["attention"].to_pylist()) for m in (model, edited))
    np.testing.assert_allclose(new[:, :2], old[:, 2:])
    np.testing.assert_allclose(new.sum(0), [len(rows)] * 4, rtol=1e-4)
    explanations = edited.assign(rows, explain=True).groups["explanation"].to_pylist()
    assert {word["topic"] for each in explanations for word in each} <= {"other", "t3", "t4", "t5"}


def test_a_model_without_rows_of_its_own_is_split_by_an_input(cli, tmp_path):
    model, topic = trained()
    model.merge_topics(topic["space"], topic["cooking"]).save(folder := tmp_path / "model")
    assert not list(folder.glob("sample*"))
    command = "topics", "split", folder, topic["space"], "--out", tmp_path / "split"
    assert "--input" in cli(*command, status=2).err
    cli(*command, "--input", write(tweets(), tmp_path / "rows.parquet"))
    assert not list((tmp_path / "split").glob("sample*"))
    in_python = scaleda.load(folder).split_topics(topic["space"], table=tweets())
    for split in (scaleda.load(tmp_path / "split"), in_python):
        assert len(set(ids(split, "tweets").values()) - {None}) == 4


def test_the_commands_chain_and_leave_the_old_model_alone(cli, tmp_path, monkeypatch):
    model, topic = trained(typical_items=5)
    monkeypatch.chdir(tmp_path)
    model.save("a")
    cli("topics", "rename", "a", topic["space"], "Sky")
    files = {file: file.read_bytes() for file in (tmp_path / "a").glob("*.*")}
    said = cli("topics", "merge", "a", topic["cooking"], topic["space"], "--out", "b")
    assert f"retired: {topic['space']} (Sky)" in said.err
    assert said.out.strip() == str(tmp_path / "b")
    assert by_id(scaleda.load("b"))[topic["cooking"]]["name"] == "Sky"
    assert "--overwrite" in cli("topics", "drop", "a", "t0", "--out", "a", status=2).err
    cli("topics", "split", "b", topic["cooking"], "--out", "c")
    cli("topics", "drop", "c", "t5", "--out", "c", "--overwrite")
    cli("topics", "split", "c", "t4", "--out", "d")
    listed = [each["topic"] for each in json.loads(cli("topics", "d", "--json").out)]
    assert listed == [*sorted([topic["baseball"], topic["startup"]]), "other", "t6", "t7"]
    assert files == {file: file.read_bytes() for file in files}


def test_a_model_of_format_1_can_be_edited(cli, tmp_path):
    stored = ROOT / "tests/stored/v1/models/texts"
    cli("topics", "merge", stored, "t4", "baseball", "--out", tmp_path / "new")
    rows = tweets(8)
    old, new = (probabilities(scaleda.load(path), rows) for path in (stored, tmp_path / "new"))
    np.testing.assert_allclose(new["baseball"], old["baseball"] + old["t4"], atol=1e-6)
    assert scaleda.load(tmp_path / "new").topics_[0]["name"] == "baseball"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("merge {model} t4 t4 --out {out}", "two or more different"),
        ("merge {model} t4 t44 --out {out}", "Did you mean 't4'"),
        ("merge {model} space cooking --out {out}", "from labels or seed words"),
        ("drop {model} space --out {out}", "from labels or seed words"),
        ("split {model} space --out {out}", "from labels or seed words"),
        ("drop {lda} t0 t1 t2 --out {out}", "two or more topics"),
        ("merge {lda} t0 t1 t2 --out {out}", "two or more topics"),
        ("drop {model} t4", "--out DIR"),
        ("drop {model} --out {out}", "TOPIC..."),
        ("merge", "merge MODEL TOPIC"),
        ("{model} --out {out}", "--out has no use"),
        ("marge {model} t4", "one of the actions"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(words, message, cli, tmp_path):
    stored = ROOT / "tests/stored/v1/models"
    places = {"model": stored / "texts", "lda": stored / "lda", "out": tmp_path / "out"}
    assert message in cli("topics", *(w.format(**places) for w in words.split()), status=2).err
    assert not places["out"].exists()


def test_a_topic_of_too_few_or_of_equal_rows_is_not_split():
    model, topic = trained()
    same = {"text": [f"orbit comet unknown{n}x" for n in range(20)], "author": range(20)}
    with pytest.raises(scaleda.ScaledaError, match="too alike"):
        model.split_topics(topic["space"], table=pa.table(same))
    with pytest.raises(scaleda.ScaledaError, match="too few"):
        model.split_topics(topic["space"], table=tweets().filter(pc.field("id") < 3))
