"""Kafka, a replication slot and a replica, on the live page and in `status`."""

import json
import re
import shutil
import threading
import time

from confluent_kafka import Producer
from live_page import FOLLOW, SUMS, fact, look_up, open_page, status
from pipeline import DURABLE, Pipeline, items
from playwright.sync_api import expect
from s3_proxy import S3Proxy
from servers import CLIENT, DATABASE, Topic, sql, unique


def test_a_partition_is_behind_in_records_and_in_time(page, tmp_path, kafka):
    topic = Topic(partitions=2)
    topic.send(items("abc"), partition=1)
    (tmp_path / "hang").touch()
    with Pipeline(tmp_path, "knots") as knots:
        run = open_page(page, knots, "--input", f"items={topic.url}", *FOLLOW, *DURABLE)
        cells = [page.locator("[data-source=items] tr", has_text=f"{topic.name}/{index}").locator("td") for index in range(2)]
        expect(cells[1]).to_contain_text(["at offset 3", "0 records", "0 s"])

        topic.send(items(["knot", *range(999)]), partition=0, timestamp=int(time.time() - 3 * 3600) * 1000)
        expect(cells[0]).to_contain_text(["at offset 0", "1,000 records", "3 h"])
        expect(cells[1]).to_contain_text(["at offset 3", "0 records", "0 s"])
        expect(fact(page, "[data-source=items]", "unread")).to_have_text("1,000 records")
        expect(page.locator("#totals")).to_contain_text("1,000 records unread")
        run.until(lambda: f"{topic.name}/0: at offset 0, 1000 records and 3 h behind" in status(knots))
        assert run.metric(f'flow_partition_backlog_records{{source="items",partition="{topic.name}/0"}}') == 1000
        assert run.metric('flow_source_backlog_seconds{source="items"}') >= 3 * 3600

        (tmp_path / "hang").unlink()
        expect(cells[0]).to_contain_text(["at offset 1000", "0 records", "0 s"])


def test_an_open_transaction_is_named_and_not_taken_for_silence(page, tmp_path, kafka):
    topic = Topic()
    topic.send([{"key": "a", "time": 1_700_000_000}])
    producer = Producer(CLIENT | {"transactional.id": unique("producer")})
    producer.init_transactions(60)
    with Pipeline(tmp_path, "visits") as visits:
        open_page(page, visits, "--input", f"visits={topic.url}", *FOLLOW)
        expect(page.locator("#notices")).to_contain_text("is silent")
        producer.begin_transaction()
        producer.produce(topic.name, json.dumps({"key": "a", "time": 1_700_009_000}))
        producer.flush(60)
        expect(page.locator("#notices")).to_contain_text("has an open transaction, which holds event time back")
        producer.abort_transaction(60)
        expect(page.locator("#notices")).to_contain_text("is silent")
        expect(fact(page, "[data-source=visits]", "unread")).to_have_text("0 records")


def test_a_slots_lag_grows_while_nothing_is_committed(page, accounts, postgres, prefix):
    table = unique("accounts")
    sql(f"CREATE TABLE {table} (id int8 PRIMARY KEY, balance int8 NOT NULL, note text)")
    sql(f"INSERT INTO {table} VALUES (1, 10)")
    try:
        with S3Proxy() as proxy:
            flags = ["--input", f"accounts={DATABASE}?table={table}", *FOLLOW, *DURABLE, "--replica", prefix.url]
            run = open_page(page, accounts, *flags, AWS_ENDPOINT_URL=proxy.url)
            expect(fact(page, "[data-id=accounts-table]", "rows in the table")).to_have_text("1")
            proxy.fault = lambda _: "SlowDown"
            sql(f"INSERT INTO {table} SELECT id, 0, repeat('x', 1000) FROM generate_series(2, 3000) AS id")
            for name in ["slot lag", "log that the slot holds"]:
                expect(fact(page, "[data-source=accounts]", name)).to_have_text(re.compile(r"^\d+ MiB$"))
            expect(page.locator("#notices li")).to_have_text([re.compile("^the replica .* has been failing")])
            run.until(lambda: re.search(r"its replication slot is \d{7,} bytes behind, and holds \d{7,}", status(accounts)))

            proxy.fault = lambda _: None
            expect(fact(page, "[data-id=accounts-table]", "rows in the table")).to_have_text("3,000")
            run.until(lambda: run.metric('flow_source_slot_lag_bytes{source="accounts"}') < 1 << 20)
            run.stop()
    finally:
        accounts.started[0].child.kill()
        accounts.started[0].child.wait()
        accounts.run("drop-slot", *DURABLE)
        sql(f"DROP TABLE {table}")


def test_a_standby_says_so_until_it_takes_over(page, sums):
    flags, spare = [*SUMS, "--replica", "replica", "--standby"], ["--data-dir", "spare"]
    sums.write("in.jsonl", items("ab"))
    first = sums.start(*flags, *DURABLE)
    first.until(lambda: len(first.printed()) == 2)

    for is_stopped in [True, False]:
        standby = open_page(page, sums, *flags, *spare)
        expect(page.locator("#status")).to_have_text("standing by")
        expect(page.locator("#totals")).to_have_text(re.compile(r"^replica \S*replica, commit [1-9]"))
        assert page.request.get(page.url + "ready").text() == "it is standing by\n"
        standby.until(lambda: re.match(r"standing by, as process \d+\nreplica .*: at commit [1-9]", status(sums, spare)))
        assert "input `items`: 2 rows read" in status(sums, spare)
        if is_stopped:
            standby.stop()
            expect(page.locator("#status")).to_have_text("stopped")
            assert not (sums.folder / "spare/STATUS").exists()

    first.stop()
    expect(page.locator("#status")).to_have_text("live")
    expect(look_up(page, "a")).to_contain_text('"total": 1')
    standby.until(lambda: status(sums, spare).startswith("running"))


def test_a_restore_is_shown_while_it_lasts(page, sums, prefix, s3_proxy):
    sums.write("in.jsonl", items(f"{key:01000}" for key in range(20_000)))
    flags = ["--input", "items=in.jsonl", "--output", "totals=/dev/null", *DURABLE, "--replica", prefix.url]
    sums.run(*flags)
    shutil.rmtree(sums.folder / "data")

    may_go_on = threading.Event()

    def hold_the_restore(_):
        if any("restoring the data folder" in run.said() for run in sums.started):
            may_go_on.wait(60)

    s3_proxy.fault = hold_the_restore
    try:
        run = open_page(page, sums, *flags, "--follow")
        expect(page.locator("#status")).to_have_text("restoring")
        expect(page.locator("#totals")).to_contain_text(f"restored · replica {prefix.url}, commit")
        run.until(lambda: re.match(r"restoring, as process \d+\n(.*\n)?replica .*: restoring up to commit", status(sums)))
    finally:
        may_go_on.set()
    expect(page.locator("#status")).to_have_text("live")
    expect(fact(page, "[data-id=sum]", "keys in sums")).to_have_text("20,000")
