# What jobs/nightly.py does without arguments. Keys are the flags of `scaleda nightly`.
# {demo} is the folder of the demo data; jobs/train_logistic_lda.py registers the model.
# A real input has {date} in its path, or a date_column.
model: models:/demo-topics@champion
input: "{demo}/test.parquet"
out: "{demo}/nightly"
date: yesterday
no_memory: true # since the demo's rows are the same every night
threshold: seen=inf # likewise
workers: 2
