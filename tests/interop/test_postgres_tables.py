"""PostgreSQL tables as their owners have made them: other types, names, rights and limits."""

import json
import random
from urllib.parse import quote

import pytest
from commit_proxy import CommitProxy, postgres_commits
from pipeline import DURABLE, Pipeline, items
from servers import DATABASE, PASSWORD, POSTGRES_PORT, sql, unique

pytestmark = pytest.mark.usefixtures("postgres")

ID = "67e55044-10b1-426f-9247-bb680e5fe0c8"
# Our column and its value, the table's type, and the text that it then has.
PAIRS = [
    ("text", ID, "uuid", ID),
    ("text", "10.0.0.1", "inet", "10.0.0.1/32"),
    ("text", "12", "integer", "12"),
    ("text", '{"a": 1}', "jsonb", '{"a": 1}'),
    ("text", "2024-05-01", "date", "2024-05-01"),
    ("text", "ab", "char(3)", "ab"),
    ("double", 1.256, "numeric(5, 2)", "1.26"),
    ("double", 3.0, "integer", "3"),
    ("double", 0.5, "real", "0.5"),
    ("signed", -7, "double precision", "-7"),
    ("signed", -7, "text", "-7"),
    ("signed", -7, "jsonb", "-7"),
    ("tiny", 1, "boolean", "true"),
    ("flag", True, "text", "true"),
    ("day", "2024-05-01", "timestamp", "2024-05-01 00:00:00"),
    ("second", "9999-12-31T23:59:59Z", "timestamp(0)", "9999-12-31 23:59:59"),
    ("instant", "2024-05-01T23:00:00Z", "date", "2024-05-01"),
    ("instant", "2024-05-01T23:00:00Z", "text", "2024-05-01T23:00:00Z"),
    ("span", "PT1H", "text", "PT1H"),
    ("list", [1, 2], "integer[]", "{1,2}"),
    ("list", [], "text[]", "{}"),
    ("map", {"a": 1}, "text", '{"a":1}'),
]


@pytest.fixture
def table():
    return unique("table")


@pytest.fixture
def kinds(tmp_path, table):
    """With an empty table of its own making."""
    with Pipeline(tmp_path, "kinds") as pipeline:
        pipeline.write("in.jsonl", [])
        pipeline.run(*echoing(table, "&key=id"))
        yield pipeline


def echoing(table, options=""):
    return ["--input", "kinds=in.jsonl", "--output", f"echoed={DATABASE}?table={table}{options}"]


def writing(table, options="", database=DATABASE):
    return ["--input", "items=in.jsonl", "--output", f"totals={database}?table={quote(table)}{options}"]


@pytest.mark.parametrize("key", ["", "&key=id"])
def test_a_column_takes_what_the_server_would(kinds, table, key):
    for column, value, sql_type, text in PAIRS:
        sql(f'TRUNCATE {table}; ALTER TABLE {table} ALTER "{column}" TYPE {sql_type} USING NULL')
        (kinds.folder / "in.jsonl").write_text(json.dumps({"id": 1, column: value}))
        kinds.run(*echoing(table, key))
        assert sql(f'SELECT "{column}"::text FROM {table}') == [(text,)], sql_type


def test_a_value_that_only_the_server_refuses_is_a_dead_letter_also_through_a_kill(sums, table):
    sql(f'CREATE TABLE {table} ("Key" uuid, total bigint, UNIQUE ("Key", total))')
    sums.write("in.jsonl", items([ID, "none", ID, "other", ID]))
    with CommitProxy(POSTGRES_PORT, postgres_commits) as proxy:
        flags = [*writing(table, "&sslmode=disable", f"postgres://flow@127.0.0.1:{proxy.port}/flow"), *DURABLE]
        sums.start(*flags).ended(1, "row 1", "invalid input syntax for type uuid", "--dead-letter")
        flags += ["--dead-letter", "dead.jsonl"]
        struck = proxy.strike("after", lambda: sums.started[1].child.kill())
        killed = sums.start(*flags)
        assert struck.wait(120), killed.said()
        killed.kill()
        sums.run(*flags)
    assert sql(f"SELECT total FROM {table}") == [(1,), (2,), (3,)]
    assert [json.loads(letter["row"])["key"] for letter in sums.read("dead.jsonl")] == ["none", "other"]


def test_a_key_that_is_too_long_for_its_index_is_a_dead_letter(sums, table):
    sums.write("in.jsonl", items(["a", random.Random(1).randbytes(3000).hex(), "b"]))
    sums.run(*writing(table, "&key=key"), "--dead-letter", "dead.jsonl")
    assert sql(f"SELECT key FROM {table} ORDER BY key") == [("a",), ("b",)]
    assert "index row" in sums.read("dead.jsonl")[0]["cause"]


def test_a_key_that_the_table_would_round_is_refused(kinds, table):
    sql(f"ALTER TABLE {table} ALTER instant TYPE timestamp(0), ALTER double TYPE numeric(5, 2)")
    kinds.start(*echoing(table, "&key=instant,double")).ended(1, "key's `instant`", "key's `double`", "would round")


def test_an_upsert_keeps_the_last_of_keys_that_only_the_server_finds_equal_and_no_temporary_table(sums, table):
    sql(f"CREATE TABLE {table} (key integer PRIMARY KEY, total bigint)")
    sums.write("in.jsonl", [{"key": "0" * zeros + "1", "n": zeros} for zeros in range(500)])
    process = sums.start(*writing(table, "&key=key"), "--follow")
    process.until(lambda: sql(f"SELECT * FROM {table}") == [(1, 499)])
    assert sql("SELECT count(*) FROM pg_class WHERE relpersistence = 't'") == [(0,)]
    process.stop()


def test_names_resolve_as_in_sql(sums, table):
    sql(f"CREATE TABLE {table} (key text, total bigint)")
    sums.write("in.jsonl", items("a"))
    sums.run(*writing(table.upper()))
    assert sql(f"SELECT count(*) FROM {table}") == [(1,)]
    sums.run(*writing(f'"{table.upper()}"'))
    sums.start(*writing(table.upper())).ended(1, "there are both")
    sql(f"DROP TABLE {table}")
    sums.run(*writing(table.upper()))
    assert sql(f'SELECT count(*) FROM "{table.upper()}"') == [(2,)]


def test_a_table_that_may_lose_rows_or_has_lost_them_is_refused(sums, table):
    sums.write("in.jsonl", items("a"))
    sql(f"CREATE UNLOGGED TABLE {table} (key text, total bigint)")
    flags = [*writing(table), *DURABLE]
    sums.start(*flags).ended(1, "unlogged", "SET LOGGED")
    sql(f"ALTER TABLE {table} SET LOGGED")
    process = sums.start(*flags, "--follow")
    process.until(lambda: sql(f"SELECT * FROM {table}"))

    sql(f"DROP TABLE {table}; CREATE TABLE {table} (key text, total bigint)")
    sums.write("in.jsonl", items("b"))
    process.ended(1, "made again")
    sums.start(*flags).ended(1, "made again", "--resync totals")
    assert sql(f"SELECT * FROM {table}") == []
    sums.run(*flags, "--resync", "totals")
    assert sql(f"SELECT * FROM {table}") == [("b", 1)]


@pytest.fixture
def role(table):
    """The address for a role that may insert into a table, in a schema where it may do nothing else."""
    sql(f"CREATE ROLE {table} LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA {table}; GRANT USAGE ON SCHEMA {table} TO {table}")
    sql(f"CREATE TABLE {table}.totals (key text, total bigint); GRANT INSERT ON {table}.totals TO {table}")
    return f"postgres://{table}:{PASSWORD}@localhost:{POSTGRES_PORT}/flow"


def test_a_role_that_may_only_insert_is_told_what_to_grant(sums, table, role):
    sums.write("in.jsonl", items("a"))
    flags = writing(f"{table}.totals", database=role)
    said = sums.start(*flags).ended(1, "flow_progress", "GRANT").said()
    sql(said.split("have an owner run: ")[1].split("this_role")[0] + table)
    sums.run(*flags)
    assert sql(f"SELECT * FROM {table}.totals") == [("a", 1)]


def test_transactions_shrink_to_fit_a_statement_timeout(sums, table, role):
    pause = f"CREATE OR REPLACE FUNCTION {table}.pause() RETURNS boolean AS 'SELECT pg_sleep(%s) IS NOT NULL' LANGUAGE sql"
    sql(f"{pause % 0.02}; ALTER TABLE {table}.totals ADD CHECK ({table}.pause())")
    sql(f"GRANT CREATE ON SCHEMA {table} TO {table}; ALTER ROLE {table} SET statement_timeout = 500")
    flags = [*writing(f"{table}.totals", database=role), *DURABLE]
    sums.write("in.jsonl", items("a" * 50))
    sums.run(*flags)
    assert sql(f"SELECT total FROM {table}.totals") == [(total,) for total in range(1, 51)]

    sql(pause % 5)
    sums.write("in.jsonl", items("b"))
    sums.start(*flags).ended(1, "a single row", "statement_timeout")


def test_a_lookup_has_the_text_that_psql_shows_and_no_interval_of_months(kinds, table):
    sql(f'ALTER TABLE {table} ALTER "text" TYPE inet USING NULL')
    sql(f"INSERT INTO {table} (id, text, span) VALUES (1, '10.0.0.1', '-1 day -00:00:01.5')")
    with Pipeline(kinds.folder, "looked_up") as pipeline:
        pipeline.write("ids.jsonl", [{"id": 1}])
        flags = ["--input", "ids=ids.jsonl", "--table", f"/kinds={DATABASE}?table={table}"]
        [found] = pipeline.run(*flags).printed()
        assert (found["values"]["text"], found["values"]["span"]) == ("10.0.0.1", "-PT24H1.5S")
        sql(f"UPDATE {table} SET span = '1 month'")
        pipeline.start(*flags).ended(1, "column `span`", "months have no fixed length")
