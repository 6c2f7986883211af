"""`scaleda score` on Ray. With no arguments, it reads conf/score.yaml."""

from scaleda.cli.jobs import run_job

if __name__ == "__main__":
    run_job(__file__, "score", engine="ray")
