import pytest
from pipeline import Pipeline
from servers import control


@pytest.fixture(scope="session")
def kafka():
    control("start", "kafka")


@pytest.fixture(scope="session")
def postgres():
    control("start", "postgres")


@pytest.fixture
def sums(tmp_path):
    """Gives each key's running total: `items` (key, n) to `totals` (key, total)."""
    with Pipeline(tmp_path, "sums") as pipeline:
        yield pipeline
