import pytest
from bucket import Prefix
from changes import Schema
from http_proxy import Proxy
from pipeline import Pipeline
from queues import Queues
from s3_proxy import S3Proxy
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


@pytest.fixture
def schema(postgres):
    with Schema() as schema:
        yield schema


@pytest.fixture
def accounts(tmp_path):
    """Copies the table `accounts` (id, balance, note) to `copies`, and sums it in `bank` (all, accounts, total)."""
    with Pipeline(tmp_path, "accounts") as pipeline:
        yield pipeline


@pytest.fixture(scope="session")
def registry(kafka):
    control("start", "registry")


@pytest.fixture
def prefix():
    control("start", "s3")
    return Prefix()


@pytest.fixture
def s3_proxy(prefix, sums):
    """`sums` reaches the bucket through it."""
    with S3Proxy() as proxy:
        sums.environment["AWS_ENDPOINT_URL"] = proxy.url
        yield proxy


@pytest.fixture
def queues():
    with Proxy() as proxy:
        yield Queues(proxy)
