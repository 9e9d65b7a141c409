"""The live page through a run's life: counting, failing, stopping and starting again."""

import re
import signal
import threading
from contextlib import suppress

import grpc
from live_page import HOSTILE, SUMS, assert_legible, fact, look_up, open_page
from pipeline import DURABLE, Pipeline, items
from playwright.sync_api import expect
from programs import companion, config_of
from worker import Job, free_port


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
    expect(fact(page, "[data-id=sum]", "keys in sums")).to_have_text("1")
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
        expect(page.locator("[data-id=untie] .errors li")).to_have_text([re.compile(r"^failed batch · 20\d\d-.*<script>")])
        expect(fact(page, "[data-id=untie]", "failed batches")).to_have_text("1")

        with suppress(grpc.RpcError):
            job.run(server, 0.5, messages=[job.message("items", {"key": key, "n": 1}) for key in ["a", "knot"]])
        expect(page.locator("#notices")).to_contain_text('on the key {"key":"knot"}')
        expect(page.locator(".node.stuck")).to_have_attribute("data-node", "untie")
        server.process.kill()
        expect(page.locator("#status")).to_have_text("no contact")
        expect(page.locator("[data-id=untie] .heading b")).to_have_text("\N{EN DASH}")
