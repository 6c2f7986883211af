import pyarrow as pa

from scaleda.arrays import lookup
from scaleda.arrays.hashing import buffers
from scaleda.dataset.label_files import LabelFiles
from scaleda.inputs.columns import Columns


def test_a_label_files_ids_are_hashed_once_however_many_blocks_are_joined(monkeypatch):
    labels = {f"i{n}": f"label {n % 3}" for n in range(1000)}
    files, hashed = LabelFiles.read(None, labels, Columns(text="t", group="g", id="id")), []
    monkeypatch.setattr(lookup, "buffers", lambda ids: hashed.append(len(ids)) or buffers(ids))
    for n in range(50):
        block = pa.table({"item_id": [f"i{n}", "absent"], "item_label": pa.nulls(2)})
        assert files.join(block)["item_label"].to_pylist() == [f"label {n % 3}", None]
    assert sum(hashed) == 1000 + 50 * 2
