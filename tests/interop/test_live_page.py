"""The live page, in Chromium, at the widths of a desktop and of a phone. FLOW_TEST_SCREENSHOTS names a folder for pictures."""

import itertools
import os
import re
import shutil
import signal
import threading
from contextlib import suppress

import grpc
import pytest
from pipeline import DURABLE, Pipeline, items
from playwright.sync_api import expect, sync_playwright
from programs import companion, config_of
from worker import Job, free_port

HOSTILE = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
FOLLOW = ["--follow", "--stuck-after", "1s"]
SUMS = ["--input", "items=in.jsonl", *FOLLOW]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP pipeline.test 127.0.0.1"]
        )


@pytest.fixture(params=[1200, 390], ids=["desktop", "phone"])
def page(browser, request):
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


def open_page(page, pipeline, *arguments, port=0, **variables):
    run = pipeline.start(*arguments, "--listen", str(port), **variables)
    page.goto(run.logged("monitoring at "))
    return run


def fact(page, card, name):
    return page.locator(f"{card} dl div").filter(has=page.get_by_text(name, exact=True)).locator("dd")


def look_up(page, key):
    page.fill("#key input", key)
    page.click("#lookup button")
    return page.locator("#value")


def test_the_page_counts_and_looks_up_and_text_stays_text(page, tmp_path):
    with Pipeline(tmp_path, "cycle") as cycle:
        cycle.write("in.jsonl", [{"key": HOSTILE, "n": 2}, {"key": "a", "n": HOSTILE}, {"key": "a", "n": 3}])
        open_page(page, cycle, *SUMS, "--dead-letter", "dead.jsonl")
        expect(page.locator("#cards h2")).to_have_text(["items_reader", "asker", "answerer"])
        handled = fact(page, "[data-id=answerer]", "messages in")
        expect(handled).to_have_text("2")
        cycle.write("in.jsonl", [{"key": "a", "n": 2 * n} for n in range(2, 42)])
        expect(handled).to_have_text("42")
        expect(page.locator("[data-id=items_reader] .errors")).to_contain_text("<script>")

        page.select_option("#state", label="asker: sums")
        expect(look_up(page, HOSTILE)).to_contain_text(HOSTILE)
        expect(page.locator("#value")).to_contain_text('"value": 2')
        page.select_option("#state", label="answerer: waiting")
        expect(page.locator("#value")).to_be_hidden()


def test_a_blocked_output_is_named_and_its_backlog_grows(page, sums):
    os.mkfifo(sums.folder / "out")
    with open(sums.folder / "out", "r+b", buffering=0):
        sums.write("in.jsonl", items(range(6000)))
        open_page(page, sums, *SUMS, "--output", "totals=out")
        expect(page.locator("#status")).to_have_text("stuck")
        expect(page.locator("#notices")).to_contain_text("the sink of `totals` (pipe) has been blocked")
        expect(page.locator("[data-sink=totals] .heading")).to_contain_text("blocked")
        expect(page.locator(".node.stuck")).to_have_attribute("data-node", "output:totals")
        sums.write("in.jsonl", items(range(10_000)))
        expect(fact(page, "[data-sink=totals]", "rows waiting")).to_have_text(re.compile(r"^1\d,\d{3}$"))
        expect(fact(page, "[data-sink=totals]", "lag")).not_to_have_text("0 s")


def test_the_silent_file_is_marked_and_open_windows_are_counted(page, tmp_path):
    with Pipeline(tmp_path, "visits") as visits:
        (tmp_path / "in").mkdir()
        visits.write("in/ahead.jsonl", [{"key": "a", "time": 1_700_000_000}, {"key": "a", "time": 1_700_009_000}])
        visits.write("in/behind.jsonl", [{"key": "b", "time": 1_700_000_000}])
        open_page(page, visits, "--input", "visits=in", *FOLLOW)
        expect(page.locator("#status")).to_have_text("held back")
        expect(page.locator("#notices")).to_contain_text("in/behind.jsonl of `visits` is silent")
        expect(page.locator(".node.held")).to_have_attribute("data-node", "visits_reader")
        expect(page.locator(".holder td")).to_have_text([re.compile("in/behind.jsonl.*after 1 line"), "0 B", re.compile(" d$")])
        expect(fact(page, "[data-id=by_minute]", "keys with open windows")).to_have_text("2")


def test_a_mistyped_path_and_a_slow_service_are_named(page, tmp_path):
    with Pipeline(tmp_path, "slow_service") as slow:
        open_page(page, slow, *SUMS)
        expect(page.locator("#notices")).to_contain_text("waits for in.jsonl, which does not exist")
        slow.write("in.jsonl", items(range(1000)))
        expect(page.locator("#notices li")).to_have_text([re.compile("^the calls of `ask` are")])
        expect(page.locator(".node.held")).to_have_attribute("data-node", "ask")


def test_a_dead_letter_has_its_place_time_and_key_and_can_be_copied(page, sums):
    sums.write("in.jsonl", [{"key": "a", "n": 1}, {"key": "b", "n": -1}])
    open_page(page, sums, *SUMS, "--dead-letter", "dead.jsonl")
    letters = page.locator("[data-id=sum] .errors li")
    expect(letters).to_have_text([re.compile(r'^20\d\d-\S+Z · in.jsonl, line 2 · key {"key":"b"}.*minus one$')])
    expect(fact(page, "[data-id=sum]", "dead letters")).to_have_text("1")
    expect(fact(page, "[data-id=sum]", "errors")).to_have_count(0)

    letters.select_text()
    sums.write("in.jsonl", [{"key": "c", "n": -1}])
    expect(letters).to_have_count(2)
    assert re.search("line 2.*minus one", page.evaluate("getSelection().toString()"), re.DOTALL)


def test_a_row_that_ends_the_run_shows_its_cause(page, sums):
    sums.write("in.jsonl", items("a"))
    run = open_page(page, sums, *SUMS)
    expect(page.locator("#status")).to_have_text("live")
    sums.write("in.jsonl", [{"key": "b", "n": -1}])
    run.ended(1)
    expect(page.locator("body")).to_have_class("stale")
    expect(page.locator("#status")).to_have_text("failed")
    expect(page.locator("#notices")).to_have_text(re.compile("in.jsonl, line 2.*minus one"))


def test_a_pipeline_that_is_down_has_no_rate_and_its_restart_is_marked(page, sums):
    port, is_done = free_port(), threading.Event()

    def feed():
        while not is_done.wait(0.05):
            sums.write("in.jsonl", items("abc"))

    sums.write("in.jsonl", items("a"))
    threading.Thread(target=feed, daemon=True).start()
    rate, lines = page.locator("[data-id=sum] .heading b"), page.locator("[data-id=sum] .plot polyline")
    try:
        run = open_page(page, sums, *SUMS, *DURABLE, port=port)
        expect(rate).to_have_text(re.compile(r"^[1-9].*/s"))
        run.stop()
        expect(page.locator("#status")).to_have_text("stopped")
        expect(rate).to_have_text("\N{EN DASH}")
        expect(page.locator(".edge.busy")).to_have_count(0)
        sums.start(*SUMS, *DURABLE, "--listen", str(port))
        expect(lines).to_have_count(2)
        expect(page.locator("[data-id=sum] .restart")).to_have_count(1)
    finally:
        is_done.set()


def test_no_contact_is_said_and_another_pipeline_on_the_port_is_drawn(page, sums):
    port = free_port()
    sums.write("in.jsonl", items("a"))
    run = open_page(page, sums, *SUMS, port=port)
    expect(fact(page, "[data-id=sum]", "state keys")).to_have_text("1")
    expect(look_up(page, "a")).to_contain_text('"total": 1')
    run.child.send_signal(signal.SIGSTOP)
    expect(page.locator("#status")).to_have_text("no contact", timeout=15_000)
    expect(page.locator("#value")).to_be_hidden()
    run.child.send_signal(signal.SIGCONT)
    expect(page.locator("#status")).to_have_text("live")
    page.context.set_offline(True)
    expect(page.locator("#status")).to_have_text("no contact")
    run.kill()
    page.context.set_offline(False)

    (sums.folder / "other").mkdir()
    with Pipeline(sums.folder / "other", "", "word_count") as other:
        other.start("--follow", "--listen", str(port))
        expect(page.locator("#name")).to_have_text("word_count")
        expect(page.locator("#graph .title")).to_have_text(["reader", "mapper"])
        expect(page.locator("#state option")).to_have_text([re.compile("^mapper")])


def test_a_refused_host_name_gets_the_servers_message(page, sums):
    sums.write("in.jsonl", [])
    page.goto(sums.start(*SUMS, "--listen", "0").logged("monitoring at ").replace("127.0.0.1", "pipeline.test"))
    expect(page.locator("body")).to_contain_text("open it as localhost")


def test_a_restart_with_no_rows_has_its_commit_and_no_backlog(page, sums):
    (sums.folder / "in.csv").write_text("key,n,a_long_heading_that_no_column_has\n")
    sums.run("--input", "items=in.csv", *DURABLE)
    open_page(page, sums, "--input", "items=in.csv", "--follow", *DURABLE)
    expect(page.locator("#totals")).to_have_text(re.compile(r"^(1 commit|[2-9] commits), \d+ ms each · 0 B unread$"))


def assert_legible(page):
    """Every box and label is on the screen, in letters of a fair size, and clear of the others."""
    expect(page.locator("#graph .node").first).to_be_visible()
    boxes = [shape.bounding_box() for shape in page.locator("#graph .node rect, #graph .edge text").all()]
    for box in boxes:
        assert 0 <= box["x"] <= page.viewport_size["width"] - box["width"] and box["height"] >= 9
    for a, b in itertools.combinations(boxes, 2):
        gaps = [max(a[at] - b[at] - b[size], b[at] - a[at] - a[size]) for at, size in [("x", "width"), ("y", "height")]]
        assert max(gaps) > -2, (a, b)


@pytest.mark.parametrize("example", ["http_enrich", "shuffle", "static_table_join", "payments", "page_stats"])
def test_each_graph_is_whole_and_legible(page, tmp_path, example):
    with Pipeline(tmp_path, "", example) as pipeline:
        open_page(page, pipeline, "--follow")
        assert_legible(page)
        if example == "static_table_join":
            expect(page.locator(".edge.join")).to_have_count(1)


def test_a_companions_page_has_its_errors_its_stuck_handler_and_its_end(page, tmp_path):
    (tmp_path / "hang").touch()
    job = Job(config_of("fixture", "knots"), "untie")
    with companion(pipeline="knots", folder=tmp_path, FLOW_COMPANION__STUCK_AFTER="1s") as server:
        job.run(server, messages=[job.message("items", {"key": "a", "n": 1})])
        page.goto(f"http://127.0.0.1:{server.monitoring_port}")
        expect(fact(page, "[data-id=untie]", "messages in")).to_have_text("1")
        expect(page.locator("#lookup")).to_be_hidden()
        assert_legible(page)

        with suppress(grpc.RpcError):
            job.run(server, messages=[job.message("items", {"key": HOSTILE})])
        expect(page.locator("[data-id=untie] .errors li")).to_have_text([re.compile(r"^20\d\d-.*<script>")])
        expect(fact(page, "[data-id=untie]", "errors")).to_have_text("1")

        with suppress(grpc.RpcError):
            job.run(server, 0.5, messages=[job.message("items", {"key": key, "n": 1}) for key in ["a", "knot"]])
        expect(page.locator("#notices")).to_contain_text('on the key {"key":"knot"}')
        expect(page.locator(".node.stuck")).to_have_attribute("data-node", "untie")
        server.process.kill()
        expect(page.locator("#status")).to_have_text("no contact")
        expect(page.locator("[data-id=untie] .heading b")).to_have_text("\N{EN DASH}")
