import os
import re
import shutil

import pytest
from bucket import Prefix
from changes import Schema
from http_proxy import Proxy
from pipeline import Pipeline
from playwright.sync_api import expect, sync_playwright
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


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP pipeline.test 127.0.0.1"]
        )


@pytest.fixture(params=[1200, 390], ids=["desktop", "phone"])
def page(browser, request):
    """Chromium, at the widths of a desktop and of a phone. FLOW_TEST_SCREENSHOTS names a folder for pictures."""
    page = browser.new_page(viewport={"width": request.param, "height": 800})
    errors, asked = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda sent: asked.append(sent.url))
    yield page
    if folder := os.environ.get("FLOW_TEST_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{request.node.name}.png", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= request.param
    assert page.evaluate("window.ran") is None and not errors
    assert all(re.match(r"http://(127\.0\.0\.1|pipeline\.test):", url) for url in asked)
    page.close()
