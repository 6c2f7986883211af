import multiprocessing
import os
import secrets
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import pytest
import torch

import scaleda
from tests.corpora import tweets
from tests.devices import SimulatedGPU, WatchedGPU
from tests.workers import join

torch.set_num_threads(1)  # the batches are tiny
os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)  # a process can use only one, on any cluster


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("SCALEDA_HOME", str(tmp_path / "home"))
    for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS", "SCALEDA_VERBOSE", "SCALEDA_TRUST_CODE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["simulated", "cuda"])
def gpu(request, monkeypatch):
    """The device that `--gpu` chooses, which counts the round trips to it."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    with (SimulatedGPU if request.param == "simulated" else WatchedGPU)() as device:
        if request.param == "simulated":  # which only this thread has
            monkeypatch.setattr("scaleda.threads.thread_count", lambda: 1)
            monkeypatch.setattr("scaleda.engine.find_gpu", lambda: "meta")
        yield device


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and checks its exit status."""
    from scaleda.cli import main

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        outcome = Outcome(stop.value.code, *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture(scope="session")
def tweet_model():
    return scaleda.LogisticLDA().fit(tweets(), text="text", group="author", id="id", label="topic")


@pytest.fixture(scope="session")
def tweet_model_folder(tweet_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    tweet_model.save(folder)
    return folder


@pytest.fixture(scope="session")
def on_two_workers(tmp_path_factory):
    """Runs `function(job)` in two real processes that are joined by gloo."""
    meeting = (tmp_path_factory.mktemp("gloo") / "meeting").as_uri()
    spawn = multiprocessing.get_context("spawn")
    pools = [ProcessPoolExecutor(1, spawn, join, (meeting, rank)) for rank in range(2)]
    yield lambda function, job: [
        task.result(120) for task in [p.submit(function, job) for p in pools]
    ]
    for pool in pools:
        pool.shutdown()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()
