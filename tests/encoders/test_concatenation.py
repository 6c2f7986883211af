import numpy as np

import scaleda
from scaleda.encoders.vectors import VectorEncoder
from scaleda.estimators.base import saved_model


def test_encoders_combine_and_all_of_them_train(gpu, monkeypatch, tmp_path):
    """A second encoder of the vector, beside the usual one, with weights of its own."""

    class Squares(VectorEncoder):
        INPUT, PARAMETERS = "squares", ("gain",)

        def __init__(self, settings, stats):
            super().__init__(settings, stats)
            self.gain = np.ones(self.width, np.float32)

        def __call__(self, batch, noise):
            return self.gain * super().__call__(batch, noise) ** 2

    monkeypatch.setattr("scaleda.encoders.registry.ENCODERS", [VectorEncoder, Squares])
    points = np.random.default_rng(0).normal(size=(900, 2))
    labels = np.where(points[:, 0] ** 2 + points[:, 1] > 0.8, "above", "below")  # a parabola
    scaleda.LogisticLDA(hidden=[], dropout=0, learning_rate=0.1, folds=0).fit(
        points[:700], labels[:700]
    ).save(tmp_path)
    model = scaleda.load(tmp_path)
    assert model.score(points[700:], labels[700:]) > 0.95
    on_cpu = model.transform(points)
    np.testing.assert_allclose(model.set_params(gpu=True).transform(points), on_cpu, atol=1e-4)
    assert (saved_model(model).weights.module.encoder.inputs["squares"].gain != 1).all()
