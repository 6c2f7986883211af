"""Every form of model gives the answers that were pinned with it, in every column."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import safetensors.numpy

import scaleda
from scaleda.estimators import saved_model
from scaleda.ops.torch.kernels import KernelOps
from scaleda.ops.torch.tensors import TorchOps
from scaleda.storage.blocks import ByteRange
from tests.stored.pin import FORMS, PINNED, answers, new_rows


def assert_same_values(actual, expected, tolerance):
    if pa.types.is_list(expected.type):
        assert pc.list_value_length(actual).equals(pc.list_value_length(expected))
        assert_same_values(pc.list_flatten(actual), pc.list_flatten(expected), tolerance)
    elif pa.types.is_struct(expected.type):
        for fields in zip(actual.flatten(), expected.flatten(), strict=True):
            assert_same_values(*fields, tolerance)
    elif pa.types.is_floating(expected.type):
        np.testing.assert_allclose(actual, expected, atol=tolerance)
    else:
        assert actual.to_pylist() == expected.to_pylist()


def assert_pinned_answers(model, form, tolerance):
    found = answers(model, new_rows(form))
    for table in ("groups", "items"):
        expected = pq.read_table(PINNED / form / f"{table}.parquet")
        assert len(expected)
        for name in expected.column_names:
            assert_same_values(getattr(found, table)[name], expected[name], tolerance)


@pytest.mark.parametrize("form", FORMS)
def test_a_model_gives_its_pinned_answers(form):
    assert_pinned_answers(scaleda.load(PINNED / form / "model"), form, 1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", [TorchOps, KernelOps])
def test_pytorch_on_a_cpu_gives_the_same_answers(form, kind, monkeypatch):
    ops = kind("cpu")
    monkeypatch.setattr("scaleda.models.scorer.backend", lambda *_: ops)
    model = scaleda.load(PINNED / form / "model")
    assert_pinned_answers(model, form, 1e-5)
    assert saved_model(model).scorer.ops is ops


def test_a_tam_with_a_scaled_attention_keeps_its_answers_without_that_setting(tmp_path):
    """It is the pinned model, as a release would have stored it with `attention_scale=4`."""
    folder = shutil.copytree(PINNED / "tam_classes/model", tmp_path / "model")
    tensors = safetensors.numpy.load_file(folder / "weights.safetensors")
    tensors["decoder.topic_vectors"] = tensors["decoder.topic_vectors"] / 4
    tensors["decoder.word_vectors"] = tensors["decoder.word_vectors"] * 4
    (folder / "weights.safetensors").write_bytes(content := safetensors.numpy.save(tensors))
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["settings"]["attention_scale"] = 4.0
    manifest["checksums"]["weights.safetensors"] = ByteRange.of(pa.py_buffer(content)).model_dump()
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (model := scaleda.load(folder)).save(tmp_path / "again")
    assert "attention_scale" not in model.get_params()
    for each in (model, scaleda.load(tmp_path / "again")):
        assert_pinned_answers(each, "tam_classes", 1e-5)
