"""Shard on Spark. Takes the arguments of `scaleda shard`; with none, conf/shard.yaml."""

from scaleda.cli.jobs import run_job

if __name__ == "__main__":
    run_job(__file__, "shard", engine="spark")
