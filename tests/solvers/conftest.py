import pytest


@pytest.fixture(autouse=True)
def screening(monkeypatch):
    """Small problems on rows stand in for large ones here, so they must not be handed to the Gram solver."""
    monkeypatch.setattr("leastwise.solvers.elastic_net.path.FEW_COLUMNS", 0)
