"""Looking a key up on the live page."""

import json
import random
import urllib.error
import urllib.parse
import urllib.request
from contextlib import suppress

import pytest
from live_page import FOLLOW, SUMS, fact, look_up, open_page, status
from pipeline import DURABLE, Pipeline
from playwright.sync_api import expect


def value_of(page, key, state):
    shown = look_up(page, key, state)
    expect(shown).to_contain_text('"value"')
    return json.loads(shown.text_content())["value"]


def test_sliding_windows_are_shown_whole_with_their_results_so_far(page, tmp_path):
    with Pipeline(tmp_path, "", "page_stats") as stats:
        views = [{"user": f"u{minute % 3}", "time": f"2024-05-01T10:0{minute}:40Z"} for minute in range(8)]
        stats.write("in.jsonl", [view | {"event_id": str(number), "page": "/"} for number, view in enumerate(views)])
        run = open_page(page, stats, "--input", "views=in.jsonl", *FOLLOW, *DURABLE)
        run.until(lambda: "`five_minutes`: 1 pending, the next for 2024-05-01T10:08:00Z" in status(stats))
        assert "state `flow-window-sealed` of `five_minutes`: 1 key" in status(stats)
        windows = [f"{name}: open windows" for name in ["five_minutes", "hours", "minutes", "ranking"]]
        assert sorted(page.locator("#state option").all_text_contents()) == ["dedupe: when it was seen", *windows]

        shown = value_of(page, "/", "five_minutes: open windows")
        assert shown["window"] == "sliding(5m, every = 1m)"
        assert [window["end"] for window in shown["open"]] == [f"2024-05-01T10:{minute:02}:00Z" for minute in range(8, 13)]
        assert [window["so_far"] for window in shown["open"]] == [
            {"page": "/", "start": f"2024-05-01T10:0{start}:00Z", "views": 8 - start, "users": min(8 - start, 3)}
            for start in range(3, 8)
        ]
        expect(fact(page, "[data-id=five_minutes]", "keys with open windows")).to_have_text("1")


@pytest.mark.parametrize("seed", range(3))
def test_what_is_shown_of_each_kind_of_window_is_what_it_emits_if_no_row_comes(tmp_path, seed):
    dice, kinds = random.Random(seed), ["tumbling", "sliding", "uneven", "daily", "session"]
    with Pipeline(tmp_path, "operators") as operators:
        flags = ["--input", "events=in.jsonl", *DURABLE, *(f"--output={kind}={kind}.jsonl" for kind in kinds)]
        count, now = 0, 1_700_000_000_000
        # Rows behind the watermark leave slices that are apart from the others.
        for _ in range(4):
            for _ in range(dice.randrange(100, 300)):
                now, count = now + dice.randrange(300), count + 1
                event = {"id": count, "key": dice.randrange(3), "time": now - dice.choice([0, 0, dice.randrange(50_000)])}
                operators.write("in.jsonl", [event])
            operators.run(*flags, "--until-caught-up", "--dead-letter", "dead.jsonl")
        run = operators.start(*flags, "--follow", "--listen", "0", "--dead-letter", "dead.jsonl")

        def open_windows(kind, key):
            query = urllib.parse.urlencode({"computation": kind, "state": "flow-window", "key": json.dumps({"key": key})})
            with suppress(urllib.error.HTTPError):
                with urllib.request.urlopen(f"{run.logged('monitoring at ')}/page/state?{query}") as reply:
                    return [window["so_far"] for window in json.load(reply)["value"]["open"]]
            return []

        def in_order(rows):
            return sorted((row["key"], row["start"], row["end"], sorted(row["ids"])) for row in rows)

        run.until(lambda: status(operators).startswith("running"))
        shown = {kind: [row for key in range(3) for row in open_windows(kind, key)] for kind in kinds}
        run.stop()
        emitted = {kind: len(operators.read(f"{kind}.jsonl")) for kind in kinds}
        operators.run(*flags, "--finish", "--dead-letter", "dead.jsonl")
        for kind in kinds:
            assert shown[kind] and in_order(shown[kind]) == in_order(operators.read(f"{kind}.jsonl")[emitted[kind] :])


def test_a_window_that_has_closed_is_not_open_while_it_may_be_revised(page, tmp_path):
    with Pipeline(tmp_path, "revised_traffic") as traffic:
        traffic.write("in.jsonl", [{"page": "/", "time": f"2024-05-01T10:0{minute}:40Z"} for minute in [0, 4, 5]])
        flags = ["--input", "views=in.jsonl", *DURABLE]
        traffic.run(*flags, "--until-caught-up")
        open_page(page, traffic, *flags, "--follow")
        shown = value_of(page, "/", "by_two_minutes: open windows")["open"]
        assert [(window["start"][11:16], window["so_far"]["views"]) for window in shown] == [("10:04", 2), ("10:05", 1)]


def test_a_table_a_join_and_a_group_show_their_rows(page, tmp_path):
    with Pipeline(tmp_path, "", "revenue") as revenue:
        revenue.write("customers.jsonl", [{"id": 1, "country": "DE"}, {"id": 2, "country": "FR"}])
        orders = [{"id": id, "customer_id": 1, "amount": id + 0.25, "status": "paid"} for id in [7, 8, 9]]
        revenue.write("orders.jsonl", orders)
        flags = ["--input", "customers=customers.jsonl", "--input", "orders=orders.jsonl", *DURABLE]
        revenue.run(*flags, "--until-caught-up")
        assert "table `customers`: 2 rows\n" in status(revenue) and "table `orders`: 3 rows\n" in status(revenue)

        open_page(page, revenue, *flags, "--follow")
        expect(fact(page, "[data-id=orders-table]", "rows in the table")).to_have_text("3")
        expect(fact(page, "[data-id=revenue]", "groups")).to_have_text("1")
        expect(page.locator("#state option")).to_have_count(4)
        assert value_of(page, "8", "orders-table: rows") == orders[1]
        assert value_of(page, "1", "sales: joined rows") == {"row": {"id": 1, "country": "DE"}, "referred_to_by": orders}
        expect(page.locator("#key label")).to_have_text("id")
        result = {"country": "DE", "orders": 3, "total": 24.75, "largest": 9.25}
        assert value_of(page, "DE", "revenue: results") == {"rows": 3, "result": result}
        expect(page.locator("body")).not_to_contain_text("flow_key")


def test_a_joined_table_from_a_file_is_looked_up(page, tmp_path):
    with Pipeline(tmp_path, "", "external_state_join") as join:
        join.write("names.jsonl", [{"key": 1, "name": "ada"}, {"key": 2, "name": "bob"}])
        join.write("in.jsonl", [])
        open_page(page, join, "--input", "event=in.jsonl", "--table", "reference=names.jsonl", *FOLLOW)
        expect(fact(page, "[data-id=lookup_join]", "keys in /reference")).to_have_text("2")
        assert value_of(page, "2", "lookup_join: /reference") == {"name": "bob"}


def test_a_map_a_set_and_a_list_are_shown_with_all_their_pages(page, tmp_path):
    numbers = list(range(1, 1001))
    with Pipeline(tmp_path, "shelf") as shelf:
        shelf.write("in.jsonl", [{"key": "a", "n": n} for n in numbers])
        run = open_page(page, shelf, *SUMS, *DURABLE)
        run.until(lambda: "input `items`: 1000 rows read" in status(shelf))
        assert "state `counts` of `shelf`: 1 key\n" in status(shelf)
        expect(fact(page, "[data-id=shelf]", "keys in counts")).to_have_text("1")
        assert value_of(page, "a", "shelf: counts") == [[n, 1] for n in numbers]
        assert value_of(page, "a", "shelf: seen") == sorted(map(str, numbers))
        assert value_of(page, "a", "shelf: log") == numbers
        expect(look_up(page, "b")).to_have_text("This key has no state.")
