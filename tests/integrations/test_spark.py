import json
import os
import runpy
import signal
import sys

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import scaleda
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.sharding import Sharder
from scaleda.estimators import saved_model
from scaleda.integrations.environment import LOCAL_SPARK, variables
from scaleda.integrations.spark.session import has_java, session
from scaleda.storage.location import Location
from tests.corpora import CORPORA, OTHER_COLUMNS, documents, tweets, with_other_columns
from tests.manual import code_in
from tests.support import ROOT, assert_same_scores, flags, make_dataset, read_scores, write

pytestmark = [pytest.mark.engines, pytest.mark.skipif(not has_java(), reason="needs Java")]
COLUMNS = {"text": "text", "group": "author", "id": "id", "label": "topic"}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    """A Spark that its user has set up, with a Hive metastore."""
    folder = tmp_path_factory.mktemp("spark")
    settings = {
        "master": "local[2,2]",
        "ui.enabled": "false",
        "driver.extraJavaOptions": f"-Dderby.system.home={folder}",
        "sql.warehouse.dir": folder / "warehouse",
        "sql.shuffle.partitions": 3,
        "sql.execution.arrow.maxRecordsPerBatch": 7,  # cuts through groups
    }
    (folder / "spark-defaults.conf").write_text(
        "".join(f"spark.{k} {v}\n" for k, v in settings.items())
    )
    (folder / "hive-site.xml").write_text("<configuration/>")
    with variables(LOCAL_SPARK, SPARK_CONF_DIR=str(folder)), session() as running:
        yield running


def test_spark_writes_the_same_bytes_as_one_process(spark, cli, tmp_path):
    table, folder = tweets(), tmp_path / "in"
    folder.mkdir()
    write(table[::3], folder / "a.parquet")
    pyarrow.csv.write_csv(table[1::3], folder / "b.csv")
    (folder / "c.jsonl").write_text("\n".join([*map(json.dumps, table[2::3].to_pylist()), "{cut"]))
    files = {}
    for name in ("spark", "local"):
        cli(
            "shard",
            folder,
            *flags(**COLUMNS),
            "--shards",
            3,
            "--on-error",
            "skip",
            "--engine",
            name,
            "--out",
            tmp_path / name,
        )
        paths = (path for path in (tmp_path / name).rglob("*") if path.is_file())
        files[name] = {str(path.relative_to(tmp_path / name)): path.read_bytes() for path in paths}
    assert files["spark"] == files["local"]
    assert len(files["spark"]) == 11


def test_tasks_read_nested_rows_and_set_unknown_groups_apart(spark, cli, tmp_path):
    rows = [{"author": "[deleted]" if n % 2 else "a", "text": "<b>orbit</b>"} for n in range(6)]
    (file := tmp_path / "a.json").write_text(json.dumps({"data": rows}))
    columns = flags(text="text", group="author", records="data", engine="spark")
    assert "--missing" in cli("shard", file, *columns, "--out", tmp_path / "one").err
    said = cli("shard", file, *columns, "--missing", "[deleted]", "--out", tmp_path / "apart").err
    assert "6 short texts of 1.0 words" in said
    assert "Groups:   4," in said


def test_a_tasks_complaint_arrives_plain(spark, cli, tmp_path):
    (tmp_path / "rows.csv").write_text("author,text\na,one\nb,two,three\n")
    outcome = cli(
        "shard",
        tmp_path / "rows.csv",
        "--text",
        "text",
        "--engine",
        "spark",
        "--out",
        tmp_path / "out",
        status=2,
    )
    assert "rows.csv, line 3" in outcome.err
    assert "Traceback" not in outcome.err
    assert not (tmp_path / "out/manifest.json").exists()


@pytest.mark.parametrize("corpus", ["tweets", "pins"])
def test_a_dataframe_is_sharded_like_its_file(corpus, spark, tmp_path):
    make, columns = CORPORA[corpus]
    path = scaleda.spark.shard(
        spark.createDataFrame(make()).repartition(3), tmp_path / "out", **columns, label="topic"
    )
    expected = make_dataset(make(), tmp_path, **columns, label="topic")
    assert Dataset.open(Location.of(path)).manifest.fingerprint == expected.manifest.fingerprint


@pytest.mark.parametrize("columns", OTHER_COLUMNS.values(), ids=OTHER_COLUMNS)
def test_order_passages_and_other_columns_are_as_in_one_process(columns, spark, tmp_path):
    rows = with_other_columns(tweets(40))
    frame, model = spark.createDataFrame(rows).repartition(3), scaleda.LogisticLDA(tune=False)
    sharded = Dataset.open(Location.of(scaleda.spark.shard(frame, tmp_path / "out", **columns)))
    assert (
        sharded.manifest.content == saved_model(model.fit(rows, **columns)).manifest.dataset_content
    )
    scored = scaleda.spark.score(frame, model).toArrow().sort_by("item_id")
    assert_same_scores(scored, model.assign(rows).rows)


def test_scoring_a_dataframe_never_splits_a_group(spark, tweet_model):
    rows = tweets(12, seed=1, size=60)
    frame = (
        spark.createDataFrame(rows)
        .repartition(4)
        .selectExpr("struct(author AS id) AS user", "text", "id")
    )
    scored = scaleda.spark.score(frame, tweet_model, group="user.id").toArrow().sort_by("item_id")
    assert_same_scores(scored, tweet_model.assign(rows).items)
    sizes = rows.to_pandas().groupby("author").id.transform("size")
    assert scored["group_n_items"].to_pylist() == sizes.tolist()


def test_documents_with_no_id_are_scored_with_their_kept_columns(spark, tmp_path):
    scaleda.LogisticLDA(epochs=1, folds=0).fit(documents(), text="text", label="topic").save(
        tmp_path
    )
    scored = scaleda.spark.score(
        spark.createDataFrame(documents(20, seed=1)), tmp_path, keep="topic"
    ).toArrow()
    assert scored["group_label"].to_pylist() == scored["input_topic"].to_pylist()
    assert len(set(scored["item_id"].to_pylist())) == 20


def test_a_task_that_is_killed_is_tried_again_with_no_duplicate(spark, cli, tmp_path, monkeypatch):
    death = tmp_path / "death"

    class Mortal(Sharder):
        def _write(self, name, parcels):
            receipt = super()._write(name, parcels)
            if name.endswith("1") and not death.exists():
                death.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return receipt

    expected = make_dataset(tweets(), tmp_path, shards=2, **COLUMNS)
    monkeypatch.setattr("scaleda.workflows.shard.Sharder", Mortal)
    choices = flags(**COLUMNS, shards=2, engine="spark", out=tmp_path / "out")
    cli("shard", tmp_path / "rows.parquet", *choices)
    assert death.exists()
    assert Dataset.open(Location.of(tmp_path / "out")).manifest == expected.manifest


def test_a_catalogs_table_is_an_input(spark, cli, tweet_model, tweet_model_folder, tmp_path):
    rows = tweets(12, seed=1)
    spark.createDataFrame(rows).coalesce(1).write.format("hive").saveAsTable("posts")
    assert spark.conf.get("spark.master") == "local[2,2]"
    command = "score", tweet_model_folder, "table:posts", "--out", tmp_path / "out", "--where"
    cli(*command, "topic = 'space'")
    chosen = rows.filter(pyarrow.compute.field("topic") == "space")
    assert_same_scores(read_scores(tmp_path / "out", "items"), tweet_model.assign(chosen).items)
    assert "already holds these" in cli(*command, "topic IN ('space')").err
    assert "--overwrite" in cli(*command, "topic = 'cooking'", status=2).err
    assert "`topik`" in cli(*command, "topik = 1", status=2).err
    assert (
        "cannot be found" in cli("shard", "table:no", *flags(text="t", out=tmp_path), status=2).err
    )


def test_the_manuals_way_to_read_nights(spark, cli, tweet_model_folder, tmp_path):
    for day in "12":
        write(tweets(2, int(day)), tmp_path / f"2026-01-0{day}.parquet")
    dates = flags(date="2026-01-01", until="2026-01-02", out=tmp_path / "out")
    cli(
        "nightly",
        tweet_model_folder,
        tmp_path / "{date}.parquet",
        *dates,
        "--no-track",
        "--checks=off",
    )
    exec(code_in("docs/nightly.md", "spark.read"), found := {"spark": spark, "nights": dates[-1]})
    assert {row.date for row in found["every"].collect()} == {"2026-01-01", "2026-01-02"}


def test_the_job_shards_the_data_that_its_yaml_names(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["shard.py"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(ROOT / "jobs/shard.py"), run_name="__main__")
    rows = pq.read_metadata(tmp_path / "home/demo/train.parquet").num_rows
    assert Dataset.open(Location.of(tmp_path / "home/demo/dataset")).manifest.rows == rows


def test_a_dataframe_is_scored_with_its_groups_memory(
    spark, tweet_model, tweet_model_folder, cli, tmp_path
):
    past = {"author": 8 * ["fan", "founder"], "text": 8 * ["umpire inning", "investor equity"]}
    night, nights = write(pa.table(past), tmp_path / "night.parquet"), tmp_path / "nights"
    cli("nightly", tweet_model_folder, night, "--no-track", "--out", nights)
    frame = spark.createDataFrame(
        pa.table({"author": ["fan", "founder"], "text": 2 * ["great pitch"]})
    )
    for memory in (nights, {"fan": {"baseball": 8}, "founder": {"startup": 8}}):
        scored = (
            scaleda.spark.score(frame, tweet_model, memory=memory).toArrow().sort_by("group_id")
        )
        assert scored["topic"].to_pylist() == ["baseball", "startup"]


def test_a_dataframe_is_explained_as_a_table_is(spark):
    model = scaleda.LogisticLDA(tune=False).fit(documents(), text="text", id="id", label="topic")
    rows = documents(6, seed=1)
    scored = scaleda.spark.score(spark.createDataFrame(rows), model, explain=True).toArrow()
    expected = model.assign(rows, explain=True).groups["explanation"].to_pylist()
    assert scored.sort_by("item_id")["group_explanation"].to_pylist() == expected
