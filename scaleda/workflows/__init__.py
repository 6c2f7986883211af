"""The steps that commands, jobs and estimators share, such as shard, train and score."""
