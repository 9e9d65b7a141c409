"""PostgreSQL as an output and as a lookup table, with psycopg on the other side."""

import json
import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from urllib.parse import quote
from uuid import UUID

import pytest
from commit_proxy import CommitProxy, postgres_commits
from pipeline import DURABLE, Pipeline, items
from servers import CERTIFICATE, DATABASE, PASSWORD, POSTGRES_PORT, control, sql, unique

pytestmark = pytest.mark.usefixtures("postgres")

AWKWARD = "tab\t line\n return\r \\N \\. ' \" é \\u0000"
ID = "67e55044-10b1-426f-9247-bb680e5fe0c8"
# By column: as our files spell it, and as psycopg gives it.
KINDS = {
    "id": (2**64 - 1, 2**64 - 1),
    "tiny": (-128, -128),
    "signed": (-(2**63), -(2**63)),
    "single": (0.1, 0.1),
    "double": (1e-300, 1e-300),
    "flag": (False, False),
    "text": (AWKWARD, AWKWARD),
    "bytes": ([0, 92, 255], b"\0\\\xff"),
    "colour": ("dark_blue", "dark_blue"),
    "day": ("0001-01-01", date(1, 1, 1)),
    "second": ("2024-03-31T09:30:00Z", datetime(2024, 3, 31, 9, 30, tzinfo=UTC)),
    "instant": ("2024-03-31T09:30:00.000001Z", datetime(2024, 3, 31, 9, 30, 0, 1, tzinfo=UTC)),
    "span": ("-PT49H0.000001S", -timedelta(hours=49, microseconds=1)),
    "uuid": (ID, UUID(ID)),
    "list": ([1, 2], [1, 2]),
    "map": ({AWKWARD: -1}, {AWKWARD: -1}),
    "point": ({"x": 1, "label": None}, {"x": 1, "label": None}),
    "any": ({"a": [1.5, "b"]}, {"a": [1.5, "b"]}),
    "type": (3, 3),
}


@pytest.fixture
def table():
    return unique("table")


def writing(table, options=""):
    return ["--input", "items=in.jsonl", "--output", f"totals={DATABASE}?table={quote(table)}{options}"]


@pytest.mark.parametrize("key", ["", "&key=id"])
def test_every_column_type_is_written_and_looked_up_again(tmp_path, table, key):
    ours = {name: spelled for name, (spelled, _) in KINDS.items()}
    with Pipeline(tmp_path, "kinds") as pipeline:
        pipeline.write("in.jsonl", [ours, {"id": 1}, {"id": 2, "double": "-inf", "single": "NaN"}])
        pipeline.run("--input", "kinds=in.jsonl", "--output", f"echoed={DATABASE}?table={table}{key}")
    nulls, special, full = sql(f"SELECT * FROM {table} ORDER BY id")
    assert full == tuple(theirs for _, theirs in KINDS.values())
    assert nulls == (1, *[None] * (len(KINDS) - 2), 7)
    assert math.isnan(special[3]) and special[4] == -math.inf

    with Pipeline(tmp_path, "looked_up") as pipeline:
        pipeline.write("ids.jsonl", [{"id": ours["id"]}])
        [found] = pipeline.run("--input", "ids=ids.jsonl", "--table", f"/kinds={DATABASE}?table={table}").printed()
    assert found["values"] | {"id": ours["id"], "type": ours["type"]} == ours


def test_decimals_keep_their_digits(tmp_path, table):
    wide = "123456789012345678.0123456789"
    with Pipeline(tmp_path, "money") as pipeline:
        pipeline.write("in.jsonl", [{"price": "-9999999999999999.99", "wide": wide, "parts": ["0.10"]}])
        pipeline.run("--input", "sales=in.jsonl", "--output", f"sold={DATABASE}?table={table}")
        assert sql(f"SELECT price, wide, parts::text FROM {table}") == [
            (Decimal("-9999999999999999.99"), Decimal(wide), "[0.10]")
        ]
        sql(f"ALTER TABLE {table} ALTER price TYPE numeric(20, 1)")
        pipeline.start("--input", "sales=in.jsonl", "--output", f"sold={DATABASE}?table={table}").ended(
            1, "column `price`", "more digits"
        )


def test_an_upsert_keeps_each_keys_last_row(sums, table):
    sums.write("in.jsonl", items("abaa"))
    sums.run(*writing(table, "&key=key"), *DURABLE)
    sums.write("in.jsonl", items("bc"))
    sums.run(*writing(table, "&key=key"), *DURABLE)
    assert sql(f"SELECT * FROM {table} ORDER BY key") == [("a", 3), ("b", 2), ("c", 1)]

    for _ in range(2):
        sums.run(*writing(f"{table}_all", "&key=key,total"))
    assert sql(f"SELECT count(*) FROM {table}_all") == [(6,)]


def test_names_and_values_stay_text(sums, table):
    name, value = f'{table}"; DROP TABLE x; --', "'); DROP TABLE x; --"
    sql(f'CREATE SCHEMA "{table} S"')
    sums.write("in.jsonl", items([value]))
    sums.run(*writing(f"{table} S.{name}", "&key=key"))
    assert sql(f'SELECT * FROM "{table} S"."{table}""; DROP TABLE x; --"') == [(value, 1)]
    sums.start(*writing("x" * 64)).ended(2, "63 bytes")


def test_a_table_that_does_not_fit_is_refused_at_the_start(sums, table):
    sums.write("in.jsonl", [])
    sql(f"CREATE TABLE {table} (total date, owner text NOT NULL, id serial)")
    refused = sums.start(*writing(table)).ended(1, "no column `key`", "`total` is date", "`owner` needs a value")
    assert "`id`" not in refused.said()

    sql(f"CREATE TABLE {table}_plain (key text, total bigint)")
    sums.start(*writing(f"{table}_plain", "&key=key")).ended(1, 'no primary key or unique index on ("key")')


def test_a_value_that_the_table_cannot_hold_is_a_dead_letter(sums, table):
    sql(f"CREATE TABLE {table} (key varchar(3), total smallint)")
    sums.write("in.jsonl", [*items(["a", "\0", "long"]), {"key": "big", "n": 40_000}, *items("b")])
    sums.start(*writing(table), *DURABLE).ended(1, "row 1: column `key`", "NUL", "--dead-letter")
    for _ in range(2):
        sums.run(*writing(table), *DURABLE, "--dead-letter", "dead.jsonl")
    assert sql(f"SELECT key FROM {table}") == [("a",), ("b",)]
    assert [json.loads(letter["row"])["key"] for letter in sums.read("dead.jsonl")] == ["\0", "long", "big"]

    assert "3 failed" in sums.run(*writing(table, "&id=other"), "--dead-letter", f"{DATABASE}?table={table}_dead").said()
    assert sql(f"SELECT line FROM {table}_dead") == [(1,), (2,), (3,)]


def test_a_rejected_row_is_replayed_to_its_sink_alone(sums, table):
    sql(f"CREATE TABLE {table} (key varchar(3), total bigint)")
    sums.write("in.jsonl", items(["a", "long"]))
    flags = [*writing(table), *DURABLE, "--dead-letter", "dead.jsonl"]
    sums.run(*flags)
    sql(f"ALTER TABLE {table} ALTER key TYPE text")
    for _ in range(2):
        sums.run("replay", "dead.jsonl", *flags)
    assert sql(f"SELECT key, total FROM {table}") == [("a", 1), ("long", 1)]


def test_a_rejected_row_that_fits_after_a_kill_is_not_taken_for_delivered(sums, table):
    sql(f"CREATE TABLE {table} (key varchar(3), total bigint)")
    sums.write("in.jsonl", items(["a", "long", "b"]))
    with CommitProxy(POSTGRES_PORT, postgres_commits) as proxy:
        url = f"postgres://flow@127.0.0.1:{proxy.port}/flow?table={table}&sslmode=disable"
        flags = ["--input", "items=in.jsonl", "--output", f"totals={url}", *DURABLE, "--dead-letter", "dead.jsonl"]
        struck = proxy.strike("after", lambda: sums.started[0].child.kill())
        killed = sums.start(*flags)
        assert struck.wait(120), killed.said()
        killed.kill()

        sql(f"ALTER TABLE {table} ALTER key TYPE text")
        sums.start(*flags).ended(1, "1 of the rows before row 3 did not fit")
        sql(f"ALTER TABLE {table} ALTER key TYPE varchar(3)")
        sums.run(*flags)
    assert sql(f"SELECT key FROM {table}") == [("a",), ("b",)]
    assert [json.loads(letter["row"])["key"] for letter in sums.read("dead.jsonl")] == ["long"]


def test_a_row_that_breaks_a_constraint_waits_until_the_table_takes_it(sums, table):
    sql(f"CREATE TABLE {table} (key text, total bigint CONSTRAINT small CHECK (total < 2))")
    sums.write("in.jsonl", items("aa"))
    sums.start(*writing(table), *DURABLE).ended(1, '"small"', "change the table")
    sql(f"ALTER TABLE {table} DROP CONSTRAINT small")
    sums.run(*writing(table), *DURABLE)
    assert sql(f"SELECT total FROM {table}") == [(1,), (2,)]


def test_tls_and_passwords(sums, table):
    sums.write("in.jsonl", items("a"))

    def flags(credentials, options="", host="localhost"):
        url = f"postgres://{credentials}@{host}:{POSTGRES_PORT}/flow?table={table}{options}"
        return ["--input", "items=in.jsonl", "--output", f"totals={url}"]

    verified = f"&sslmode=verify-full&sslrootcert={CERTIFICATE}"
    sums.run(*flags("guarded", verified), *DURABLE, PGPASSWORD=PASSWORD)
    sums.run(*flags(f"guarded:{PASSWORD}", "&id=other"))
    assert sql(f"SELECT count(*) FROM {table}") == [(2,)]

    sums.start(*flags(f"guarded:not-{PASSWORD}"), "--follow").ended(1, "password authentication failed", "PGPASSWORD")
    sums.start(*flags("guarded"), "--follow").ended(1, "set PGPASSWORD")
    sums.start(*flags(f"guarded:{PASSWORD}", "&sslmode=verify-full"), "--follow").ended(1, "certificate")
    sums.start(*flags(f"guarded:{PASSWORD}", verified, "127.0.0.1"), "--follow").ended(1, "mismatch")
    sums.start(*flags(f"guarded:{PASSWORD}/x")).ended(2, "%2F")
    assert not sums.mentions(PASSWORD)


def test_a_lookup_table_is_refreshed_and_outlasts_an_outage(tmp_path, table):
    with Pipeline(tmp_path, "", "external_state_join") as pipeline:
        flags = ["--input", "event=in.jsonl", "--table", f"/reference={DATABASE}?table={table}&refresh=100ms", "--follow"]
        pipeline.write("in.jsonl", [])
        pipeline.start(*flags).ended(1, "no such table")
        sql(f"CREATE TABLE {table} (key integer)")
        pipeline.start(*flags).ended(1, "no column `name`")
        sql(f"ALTER TABLE {table} ADD name text; INSERT INTO {table} VALUES (1, 'old')")
        process = pipeline.start(*flags, "--listen", "0")

        def name_becomes(name):
            before = len(process.printed())
            process.until(
                lambda: pipeline.write("in.jsonl", [{"key": 1}]) or name in [row["name"] for row in process.printed()[before:]]
            )

        name_becomes("old")
        control("stop", "postgres")
        try:
            process.until(lambda: process.metric('flow_connector_up{role="table",name="/reference"}') == 0)
            name_becomes("old")
        finally:
            control("start", "postgres")
        sql(f"UPDATE {table} SET name = 'new'")
        name_becomes("new")
        process.stop()
