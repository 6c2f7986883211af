"""Write the CSV files of the README and the manual into the current folder.

Their rows are real text that needs no download: docstrings of the libraries that scaleda installs.
"""

import pandas as pd

from scaleda.workflows.demo_data import prepare

folder = prepare()
known, unseen = (
    pd.read_parquet(f"{folder}/{name}.parquet").assign(
        library=lambda rows: rows.subpackage.str.partition(".")[0],
        position=lambda rows: rows.groupby("module").cumcount(),
    )
    for name in ("train", "test")
)
known.to_csv("docstrings.csv", index=False)
known[["module", "docstring"]].to_csv("unlabelled.csv", index=False)
unseen.to_csv("checked.csv", index=False)
unseen.drop(columns="subpackage").to_csv("new.csv", index=False)
print(f"Wrote docstrings.csv with {len(known):,} rows, unlabelled.csv, checked.csv and new.csv.")
