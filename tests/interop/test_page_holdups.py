"""What the live page and `status` name as holding a pipeline back, and what they do not."""

import os
import re
import signal

from live_page import FOLLOW, SUMS, fact, open_page, status
from pipeline import DURABLE, Pipeline, items
from playwright.sync_api import expect


def visit(key, second):
    return {"key": key, "time": 1_700_000_000 + second}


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


def test_a_stopped_pipeline_is_not_reading_and_nothing_holds_it(page, tmp_path):
    with Pipeline(tmp_path, "visits") as visits:
        visits.write("in.jsonl", [visit("a", 0)])
        run = open_page(page, visits, "--input", "visits=in.jsonl", *FOLLOW, *DURABLE)
        states = page.locator("#connectors .heading b")
        expect(states).to_have_text(["waiting for rows", "up to date", "up to date"])
        expect(page.locator(".held .holder")).to_contain_text("event time waits for it")
        assert ", held by in.jsonl of `visits`" in status(visits)

        run.child.send_signal(signal.SIGSTOP)
        expect(states).to_have_text(["unknown"] * 3)
        run.child.send_signal(signal.SIGCONT)
        expect(page.locator("#status")).to_have_text("held back")
        run.stop()
        expect(states).to_have_text(["stopped"] * 3)
        expect(page.locator(".held, .holder")).to_have_count(0)
        expect(page.locator("#notices")).to_be_hidden()
        assert ", last held by in.jsonl of `visits`" in status(visits)


def test_a_file_that_is_no_longer_an_input_holds_nothing(page, tmp_path):
    with Pipeline(tmp_path, "visits") as visits:
        (tmp_path / "in").mkdir()
        visits.write("in/ahead.jsonl", [visit("a", 0), visit("a", 9000)])
        visits.write("in/behind.jsonl", [visit("b", 1)])
        run = open_page(page, visits, "--input", "visits=in", *FOLLOW, *DURABLE)
        expect(page.locator("#notices")).to_contain_text("in/behind.jsonl of `visits` is silent")
        (tmp_path / "in/behind.jsonl").unlink()
        expect(page.locator("#notices")).to_contain_text("in/ahead.jsonl of `visits` is silent")
        run.until(lambda: "held by in/ahead.jsonl" in status(visits))
        assert "held by in/behind.jsonl" not in status(visits)

        (tmp_path / "in/ahead.jsonl").unlink()
        run.until(lambda: "held by `visits`, which has no later row" in status(visits))
        expect(page.locator(".holder")).to_have_count(0)
        run.stop()
        assert "held by in/" not in status(visits)


def test_a_stuck_handler_is_the_only_cause_that_is_named(page, tmp_path):
    (tmp_path / "hang").touch()
    with Pipeline(tmp_path, "knots") as knots:
        knots.write("in.jsonl", items(["knot", "a"]))
        run = open_page(page, knots, *SUMS, *DURABLE)
        expect(page.locator("#notices li")).to_have_text([re.compile("^the handler of `untie` has kept its thread for [3-9]")])
        expect(page.locator("[data-source=items] .heading b")).to_have_text("held back")
        # Both rows have been read ahead, and neither has been handled.
        expect(page.locator("[data-source=items] td").nth(1)).to_have_text(re.compile(r"^4\d B$"))
        run.until(lambda: "stuck: the handler" in status(knots))
        assert "no row yet" not in status(knots)


def test_a_file_whose_rows_wait_for_a_blocked_output_is_not_silent(page, tmp_path):
    os.mkfifo(tmp_path / "out")
    with Pipeline(tmp_path, "visits") as visits, open(tmp_path / "out", "r+b", buffering=0):
        visits.write("in.jsonl", [visit(f"{second:0100000}", second) for second in range(700)])
        outputs = ["--output", "per_second=out", "--output", "per_minute=/dev/null"]
        open_page(page, visits, "--input", "visits=in.jsonl", *outputs, *FOLLOW)
        expect(page.locator("#notices")).to_contain_text("the sink of `per_second` (pipe) has been blocked")
        visits.write("in.jsonl", [visit("a", 700)])
        expect(page.locator("[data-source=visits] .heading b")).to_have_text("held back")
        expect(page.locator("#notices li")).to_have_text([re.compile("^the sink of `per_second`")])
