"""Without a GPU, fake tensors still refuse an operation that mixes devices, or reads a value."""

import pytest
import torch
from torch._subclasses import FakeTensorMode

from scaleda.dataset.splits import EVERYTHING
from scaleda.models.base import StepContext
from scaleda.training.batches import WorkerBatches
from scaleda.training.distributed import Communicator
from scaleda.training.optimiser import Optimiser
from tests.trainings import TRAININGS, job_of

DEVICE = "meta"  # stands for any device but the CPU


def in_place_of_cudnn(gru, packed):
    """Outside cuDNN, a GRU reads its sequences' lengths from a tensor, which here has no values."""
    return [packed._replace(data=packed.data @ gru.weight_ih_l0[: 2 * gru.hidden_size].T)]


@pytest.mark.parametrize("training", TRAININGS, ids=str)
def test_a_step_and_a_validation_stay_on_the_device(training, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.nn.GRU, "forward", in_place_of_cudnn)
    job = job_of(training, tmp_path)
    batch, _ = next(WorkerBatches(job, Communicator()).epoch(EVERYTHING, 0))
    model, comm = job.build_model().to(DEVICE), Communicator(DEVICE)
    with FakeTensorMode(allow_non_fake_inputs=True):
        with pytest.raises(RuntimeError, match="device"):
            torch.ones(2, device=DEVICE) + torch.ones(2)
        optimiser = Optimiser(model, job.settings, comm)
        gradient = optimiser.gradient(model.loss(batch, StepContext(0, 0.5, comm.all_reduce_sum)))
        optimiser.update(gradient, step=1, scale=1)
        with torch.no_grad():
            results = gradient.is_finite(), *model.eval().validation_sums(batch).values()
    assert {result.device.type for result in results} == {DEVICE}
