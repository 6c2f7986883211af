# What jobs/score.py does without arguments. Keys are the flags of `scaleda score`.
# {demo} is the folder of the demo data; jobs/train_logistic_lda.py registers the model.
model: models:/demo-topics@champion
input: "{demo}/test.parquet"
out: "{demo}/scores"
overwrite: true
workers: 2
