"""Fill in a workbook of `scaleda label next` with each module's true subpackage, as you would."""

import sys

import openpyxl
import pandas as pd

known = pd.read_csv("docstrings.csv")
truths = dict(zip(known.module, known.subpackage, strict=True))
book = openpyxl.load_workbook(sys.argv[1])
for module, label in book.worksheets[0].iter_rows(min_row=2, max_col=2):
    label.value = truths[module.value]
book.save(sys.argv[1])
