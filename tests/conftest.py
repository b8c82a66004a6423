import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", max_examples=20, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture
def public_data():
    """A folder of public tables that cannot be shipped with the project."""
    if "LEASTWISE_DATA" not in os.environ:
        pytest.skip("set LEASTWISE_DATA to a folder with the public tables")
    return Path(os.environ["LEASTWISE_DATA"])


@pytest.fixture(params=["moments", "rows"])
def route(request, monkeypatch):
    """Run the test once on each route."""
    if request.param == "rows":
        monkeypatch.setattr("leastwise.data.storage.Shape.suits_moments", lambda shape, size: shape.must_merge)
        monkeypatch.setattr("leastwise.solvers.elastic_net.path.FEW_COLUMNS", 0)
    return request.param
