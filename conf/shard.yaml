# What jobs/shard.py does without arguments. Keys are the flags of `scaleda shard`.
# {demo} is the folder of the demo data, which is prepared if it is missing.
input: "{demo}/train.parquet"
text: docstring
group: module
id: name
label: subpackage
out: "{demo}/dataset"
overwrite: true
