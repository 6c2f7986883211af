import pyarrow as pa

from scaleda.arrays.hashing import hash_bytes
from scaleda.dataset import label_files
from scaleda.dataset.label_files import LabelFiles
from scaleda.inputs.columns import Columns


def test_a_label_files_ids_are_hashed_once_however_many_blocks_are_joined(monkeypatch):
    labels = {f"i{n}": f"label {n % 3}" for n in range(1000)}
    files, hashed = LabelFiles.read(None, labels, Columns(text="t", group="g", id="id")), []
    monkeypatch.setattr(
        label_files, "hash_bytes", lambda ids: hashed.append(len(ids)) or hash_bytes(ids)
    )
    for n in range(50):
        block = pa.table({"item_id": [f"i{n}", "absent"], "item_label": pa.nulls(2)})
        assert files.join(block)["item_label"].to_pylist() == [f"label {n % 3}", None]
    assert sum(hashed) == 1000 + 50 * 2
