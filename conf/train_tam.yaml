# What jobs/train_tam.py does without arguments. Keys are the flags of `scaleda train`.
# {demo} is the folder of the demo data, which is prepared if it is missing.
input: "{demo}/train.parquet"
text: docstring
group: module
id: name
label: subpackage
register: demo-tam
workers: 2
settings:
  seed: 0
