"""Dead letters and late rows, on the live page and in `status`."""

import re

import pytest
from live_page import FOLLOW, HOSTILE, SUMS, fact, open_page, status
from pipeline import DURABLE, Pipeline
from playwright.sync_api import expect


def test_a_dead_letter_has_its_place_time_and_key_and_can_be_copied(page, sums):
    sums.write("in.jsonl", [{"key": "a", "n": 1}, {"key": "b", "n": -1}])
    open_page(page, sums, *SUMS, "--dead-letter", "dead.jsonl")
    letters = page.locator("[data-id=sum] .errors li")
    expect(letters).to_have_text([re.compile(r'^dead letter · 20\d\d-\S+Z · in.jsonl, line 2 · key {"key":"b"}.*minus one$')])
    expect(fact(page, "[data-id=sum]", "dead letters")).to_have_text("1")
    expect(page.locator("[data-sink='dead letters'] .wrap")).to_have_text("dead.jsonl")
    expect(fact(page, "[data-id=sum]", "failed batches")).to_have_count(0)

    letters.select_text()
    sums.write("in.jsonl", [{"key": "c", "n": -1}])
    expect(letters).to_have_count(2)
    assert re.search("line 2.*minus one", page.evaluate("getSelection().toString()"), re.DOTALL)


def test_each_row_that_a_retry_policy_gives_up_on_has_its_key_and_cause(page, tmp_path):
    (tmp_path / "broken").touch()
    parcel = {"price": "1.00", "sent": "2024-05-01T10:00:00Z", "label": "", "weights": []}
    with Pipeline(tmp_path, "parcels") as parcels:
        parcels.write("in.jsonl", [parcel | {"id": key} for key in ["a", "b", HOSTILE]])
        run = open_page(page, parcels, "--input", "parcels=in.jsonl", *FOLLOW, *DURABLE)
        letters = page.locator("[data-id=deliver] .errors li")
        expect(letters).to_have_text([re.compile("^dead letter .* key .*attempt 1: nobody is at home$")] * 3)
        for key in ["a", "b", HOSTILE]:
            expect(letters.filter(has_text=f'key {{"id":"{key}"}}')).to_have_count(1)
        run.stop()
        assert 'key {"id":"b"}: attempt 1: nobody is at home\n' in status(parcels)


def test_a_row_with_no_key_is_shown_itself(page, sums):
    (sums.folder / "in.jsonl").write_text('{"key": "a", "n": "\x1b[2Jmany"}\n')
    run = open_page(page, sums, *SUMS, *DURABLE, "--dead-letter", "dead.jsonl")
    expect(page.locator("[data-id=items_reader] .errors li .muted")).to_contain_text('line 1 · row {"key": "a", "n": "')
    run.stop()
    assert 'in.jsonl, line 1, row {"key": "a", "n": " [2Jmany"}: ' in status(sums)


def test_dead_letters_outlast_a_kill_and_are_counted_once(page, sums):
    flags = [*SUMS, *DURABLE, "--dead-letter", "dead.jsonl"]
    sums.write("in.jsonl", [{"key": str(key), "n": -1} for key in range(7)])
    run = sums.start(*flags)
    run.until(lambda: len(sums.read("dead.jsonl")) == 7)
    run.kill()
    assert "dead letters of `sum`: 7\n" in status(sums)

    run = open_page(page, sums, *flags)
    expect(fact(page, "[data-id=sum]", "dead letters")).to_have_text("7")
    expect(page.locator("[data-id=sum] .errors li")).to_contain_text([f'key {{"key":"{key}"}}' for key in "65432"])
    sums.write("in.jsonl", [{"key": "7", "n": -1}])
    expect(fact(page, "[data-id=sum]", "dead letters")).to_have_text("8")
    assert run.metric('flow_dead_letters_total{computation="sum"}') == 1


@pytest.mark.parametrize(
    ("name", "fate", "counts"),
    [
        ("traffic", "kept as late", "2 kept, 0 dropped"),
        ("traffic_or_drop", "dropped as late", "0 kept, 2 dropped"),
        ("traffic_or_route", "late", "0 kept, 0 dropped"),
    ],
)
def test_late_rows_are_counted_over_all_runs(page, tmp_path, name, fate, counts):
    def view(minute):
        return {"page": "/", "time": f"2024-05-01T10:{minute:02}:00Z"}

    with Pipeline(tmp_path, name) as traffic:
        flags = ["--input", "views=in.jsonl", *DURABLE]
        traffic.write("in.jsonl", [view(0), view(30)])
        traffic.run(*flags, "--until-caught-up")
        for count in "12":
            traffic.write("in.jsonl", [view(1)])
            run = open_page(page, traffic, *flags, "--follow")
            expect(fact(page, "[data-id=by_minute]", fate)).to_have_text(count)
            expect(fact(page, "[data-id=by_minute]", "late")).to_have_text(count)
            run.stop()
        assert f"late rows of `by_minute`: 2 behind the watermark, {counts}\n" in status(traffic)
        if name == "traffic":
            expect(page.locator(".errors li")).to_have_text([re.compile('^late row .* line [34] · key {"page":"/"}')] * 2)


def test_the_counts_follow_a_computation_to_its_new_id(tmp_path):
    (tmp_path / "broken").touch()
    with Pipeline(tmp_path, "visits") as visits:
        flags = ["--input", "visits=in.jsonl", *DURABLE, "--dead-letter", "dead.jsonl", "--until-caught-up"]
        visits.write("in.jsonl", [{"key": key, "time": 1000} for key in ["a", "odd"]])
        visits.run(*flags)
        visits.run(*flags, PIPELINE="visits_renamed")
        assert "dead letters of `by_the_minute`: 1\n" in status(visits)
