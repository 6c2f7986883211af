import pytest

from scaleda.report import charts


@pytest.fixture
def real_maps():
    """Lets a test lay its maps out by t-SNE, which takes most of a small report's time."""


@pytest.fixture(autouse=True)
def _maps_on_a_circle(request, monkeypatch):
    if "real_maps" not in request.fixturenames:
        lay_out = charts.lay_out
        monkeypatch.setattr(charts, "lay_out", lambda features: lay_out(0 * features))
