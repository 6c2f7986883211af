"""`scaleda shard` on Spark. With no arguments, it reads conf/shard.yaml."""

from scaleda.cli.jobs import run_job

if __name__ == "__main__":
    run_job(__file__, "shard", engine="spark")
