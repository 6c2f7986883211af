"""`scaleda train tam` on Ray. With no arguments, it reads conf/train_tam.yaml."""

from scaleda.cli.jobs import run_job

if __name__ == "__main__":
    run_job(__file__, "train", "tam", engine="ray")
