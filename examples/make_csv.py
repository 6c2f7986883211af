"""Write the CSV files of the README and the tutorial into the current folder.

Their rows are real text that needs no download: docstrings of the libraries that scaleda installs.
"""

import pandas as pd

from scaleda.workflows.demo_data import prepare

folder = prepare()
known, unseen = (pd.read_parquet(f"{folder}/{name}.parquet") for name in ("train", "test"))
known.to_csv("docstrings.csv", index=False)
modules = known[["module", "subpackage"]].drop_duplicates()
modules.groupby("subpackage").head(2).to_csv("few_labels.csv", index=False)
unseen.to_csv("checked.csv", index=False)
unseen.drop(columns="subpackage").to_csv("new.csv", index=False)
print(f"Wrote docstrings.csv with {len(known):,} rows, few_labels.csv, checked.csv and new.csv.")
