"""`scaleda train logistic-lda` on Ray. With no arguments, it reads conf/train_logistic_lda.yaml."""

from scaleda.cli.jobs import run_job

if __name__ == "__main__":
    run_job(__file__, "train", "logistic-lda", engine="ray")
