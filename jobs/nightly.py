"""`scaleda nightly` on Ray. With no arguments, it reads conf/nightly.yaml."""

from scaleda.cli.jobs import run_job

if __name__ == "__main__":
    run_job(__file__, "nightly", engine="ray")
