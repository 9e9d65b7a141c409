"""Following a table of PostgreSQL: the ways in which that has lost other projects data."""

import shutil
import signal
import time

import psycopg
import pytest
from changes import slot
from pipeline import DURABLE, Pipeline, eventually
from servers import DATABASE, PASSWORD, POSTGRES_PORT, control, sql

LONG_TEXT = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n)"
COLUMNS = "(id bigint PRIMARY KEY, balance bigint, note text)"


@pytest.fixture
def flags(schema):
    schema.sql(f"CREATE TABLE accounts {COLUMNS}; INSERT INTO accounts VALUES (1, 10), (2, 20)")
    return [*schema.flags(["accounts"], ["copies"]), *DURABLE]


def is_copied(schema):
    return schema.rows("copies") == schema.sql("SELECT id, balance, note FROM accounts ORDER BY id")


def test_a_copy_and_then_every_kind_of_change(accounts, schema, flags):
    process = accounts.start(*flags, "--follow")
    for change in [
        f"INSERT INTO accounts VALUES (3, 30, {LONG_TEXT}), (4, 40, E'a\\tb\\n\\\\N'), (5, 50, '')",
        "UPDATE accounts SET balance = balance + 1",
        "UPDATE accounts SET id = id + 10",
        "BEGIN; DELETE FROM accounts; ROLLBACK; DELETE FROM accounts WHERE id = 11",
        "ALTER TABLE accounts ADD extra int; UPDATE accounts SET balance = 0, extra = 1",
        "ALTER TABLE accounts REPLICA IDENTITY FULL; UPDATE accounts SET id = -id",
        "TRUNCATE accounts; INSERT INTO accounts VALUES (-13, 1), (6, 60)",
    ]:
        process.until(lambda: is_copied(schema))
        schema.sql(change)
    process.until(lambda: is_copied(schema))
    process.stop()


def test_values_do_not_depend_on_the_servers_settings(schema, tmp_path):
    columns = "id int, name text, flag bool, ratio float8, price numeric(12, 3), day date, instant timestamptz, tags text[]"
    schema.sql(f"CREATE TABLE typed ({columns}, PRIMARY KEY (id, name)); CREATE TABLE typed_copies (LIKE typed INCLUDING ALL)")
    values = """'é', true, 0.1::float8 + 0.2, -1.005, '2024-02-03', '2024-05-01 10:00:00.123456+02', '{a,"b c","\\""}'"""
    flags = [*schema.flags(["typed"], ["typed_copies"]), *DURABLE]
    sql("ALTER ROLE flow SET DateStyle = 'German'; ALTER ROLE flow SET extra_float_digits = -3")
    try:
        with Pipeline(tmp_path, "typed_table") as pipeline:
            for number in (1, 2):
                schema.sql(f"INSERT INTO typed VALUES ({number}, {values}); INSERT INTO typed VALUES ({number}, '')")
                pipeline.run(*flags)
    finally:
        sql("ALTER ROLE flow RESET ALL")
    assert sorted(schema.rows("typed_copies")) == sorted(schema.rows("typed"))


def test_a_field_of_whole_seconds_is_refused_for_a_column_with_fractions(schema, tmp_path):
    schema.sql("CREATE TABLE stamps (id int PRIMARY KEY, second timestamptz); INSERT INTO stamps VALUES (1, '2024-05-01Z')")
    with Pipeline(tmp_path, "stamps") as pipeline:
        pipeline.start(*schema.flags(["stamps"], [])).ended(1, "`second` has fractions of a second", "jiff::Timestamp")
        schema.sql("ALTER TABLE stamps ALTER second TYPE timestamptz(0)")
        assert pipeline.run(*schema.flags(["stamps"], [])).printed()[0]["after"]["second"] == "2024-05-01T00:00:00Z"


def test_a_run_with_no_data_folder_leaves_nothing_on_the_server(accounts, schema, flags):
    reading = schema.flags(["accounts"], [])
    assert {"all": True, "accounts": 2, "total": 30} in [row["after"] for row in accounts.run(*reading).printed()]
    process = accounts.start(*reading, "--follow")
    process.until(process.printed)
    process.stop()
    eventually(lambda: sql("SELECT FROM pg_replication_slots UNION ALL SELECT FROM pg_publication") == [])


def test_rows_that_share_a_place_in_the_log_are_each_read_once_through_kills(accounts, schema, flags):
    flags += schema.flags([], ["bank"])
    accounts.run(*flags)
    with schema.connect() as connection, connection.cursor().copy("COPY accounts (id, balance) FROM STDIN") as copy:
        copy.write("".join(f"{number}\t1\n" for number in range(3, 60_003)))
    for delay in (0.6, 1.2, 1.8):
        process = accounts.start(*flags, "--follow")
        time.sleep(delay)
        process.kill()
        assert schema.rows("bank") in ([(True, 2, 30)], [(True, 60_002, 60_030)])
    accounts.run(*flags)
    assert schema.rows("bank") == [(True, 60_002, 60_030)] and is_copied(schema)


def test_a_quiet_table_keeps_the_slot_moving_and_shows_what_it_holds(accounts, schema, flags):
    process = accounts.start(*flags, "--follow", "--listen", "0")
    process.until(lambda: is_copied(schema))
    schema.sql("CREATE TABLE other AS SELECT generate_series(1, 10000)")
    [(end,)] = sql("SELECT pg_current_wal_lsn()")
    process.until(lambda: slot(f"confirmed_flush_lsn >= '{end}'"))
    process.until(lambda: process.metric('flow_source_retained_log_bytes{source="accounts"}') > 0)
    process.until(lambda: "of the server's log" in accounts.run("status", *DURABLE).log.with_suffix(".out").read_text())
    process.stop()
    accounts.run("drop-slot", *DURABLE)
    assert sql("SELECT FROM pg_replication_slots UNION ALL SELECT FROM pg_publication") == []


def test_the_server_is_answered_while_the_pipeline_is_held_back(accounts, schema, flags):
    sql("ALTER ROLE flow SET wal_sender_timeout = '1s'")
    try:
        process = accounts.start(*flags, "--follow")
        process.until(lambda: is_copied(schema) and slot("active_pid"))
    finally:
        sql("ALTER ROLE flow RESET ALL")
    sender = slot("active_pid")
    with schema.connect() as locker, locker.transaction():
        locker.execute("LOCK copies")
        schema.sql("INSERT INTO accounts SELECT n, 0, repeat('x', 1500) FROM generate_series(3, 50000) n")
        time.sleep(3)
    process.until(lambda: schema.sql("SELECT count(*) FROM copies") == [(50_000,)])
    assert slot("active_pid") == sender
    process.stop()


@pytest.mark.parametrize(
    ("change", "cause", "mend"),
    [
        ("ALTER TABLE accounts DROP note", "no column `note`", "ALTER TABLE accounts ADD note text"),
        ("ALTER TABLE accounts ALTER balance TYPE int USING balance / id * id", "is now integer", "SELECT 1"),
        ("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots", "is gone", "SELECT 1"),
        (
            "SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) FROM pg_replication_slots",
            "older backup",
            "SELECT 1",
        ),
        (
            f"ALTER TABLE accounts RENAME TO old; CREATE TABLE accounts {COLUMNS}",
            "not the table",
            "INSERT INTO accounts TABLE old",
        ),
    ],
)
def test_a_gap_stops_the_run_and_a_resync_emits_only_what_differs(accounts, schema, flags, change, cause, mend):
    flags = [*schema.flags(["accounts"], []), "--output", "copies=out.jsonl", *DURABLE]
    schema.sql("INSERT INTO accounts VALUES (3, 30)")
    accounts.run(*flags)
    eventually(lambda: not slot("active"))
    schema.sql("DELETE FROM accounts WHERE id = 2; UPDATE accounts SET balance = 33 WHERE id = 3")
    schema.sql(change)
    accounts.start(*flags).ended(1, cause)
    schema.sql(mend)
    accounts.start(*flags).ended(1, "--resync accounts")
    accounts.run(*flags, "--resync", "accounts")
    later = accounts.read("out.jsonl")[3:]
    assert sorted((row["op"], row["before"]["id"]) for row in later) == [("d", 2), ("u", 3)]


def test_a_column_that_is_retyped_under_a_service_stops_it(accounts, schema, flags):
    process = accounts.start(*flags, "--follow")
    process.until(lambda: is_copied(schema))
    schema.sql("ALTER TABLE accounts ALTER balance TYPE numeric USING balance / 100.0")
    process.ended(1, "`balance` was bigint", "--resync accounts")


def test_a_slot_that_has_lost_its_log_stops_the_run(accounts, schema, flags):
    accounts.run(*flags)
    sql("ALTER SYSTEM SET max_slot_wal_keep_size = '1MB'")
    sql("SELECT pg_reload_conf()")
    try:
        while slot("wal_status") != "lost":
            schema.sql("UPDATE accounts SET balance = balance + 1; SELECT pg_switch_wal(); CHECKPOINT")
    finally:
        sql("ALTER SYSTEM RESET max_slot_wal_keep_size")
        sql("SELECT pg_reload_conf()")
    accounts.start(*flags, "--follow").ended(1, "max_slot_wal_keep_size", "--resync accounts")
    accounts.run(*flags, "--resync", "accounts")
    assert is_copied(schema)


def test_a_standby_that_has_taken_over_is_refused(accounts, schema, flags):
    accounts.run(*schema.flags(["accounts"], []), *DURABLE)
    control("start", "standby")
    try:
        standby = DATABASE.replace(str(POSTGRES_PORT), str(POSTGRES_PORT + 1))
        with psycopg.connect(standby, autocommit=True) as connection:
            connection.execute("SELECT pg_promote()")
        accounts.start(*schema.flags(["accounts"], [], standby), *DURABLE).ended(1, "standby has taken over")
    finally:
        control("kill", "standby")


def test_a_slot_that_a_dead_connection_holds_is_waited_for(accounts, schema, flags):
    flags = [*schema.flags(["accounts"], []), "--follow", "--data-dir"]
    accounts.run(*flags[:-2], *DURABLE)
    shutil.copytree(accounts.folder / "data", accounts.folder / "copy")
    holder = accounts.start(*flags, "data")
    holder.until(lambda: slot("active"))
    holder.child.send_signal(signal.SIGSTOP)
    waiter = accounts.start(*flags, "copy")
    waiter.until(lambda: "is active" in waiter.said() or "older backup" in waiter.said())
    holder.kill()


def test_partitions_are_followed_as_their_table(accounts, schema):
    schema.sql(f"CREATE TABLE accounts {COLUMNS} PARTITION BY RANGE (id)")
    part = "CREATE TABLE part{0} PARTITION OF accounts FOR VALUES FROM ({0}0) TO ({0}9)".format
    schema.sql(f"{part(1)}; INSERT INTO accounts VALUES (11, 1), (12, 2)")
    process = accounts.start(*schema.flags(["accounts"], ["copies"]), *DURABLE, "--follow")
    for change in [
        f"{part(2)}; INSERT INTO accounts VALUES (21, 3)",
        "UPDATE accounts SET id = 22 WHERE id = 12",
        "TRUNCATE part1",
        "ALTER TABLE accounts DETACH PARTITION part2",
        "ALTER TABLE accounts ATTACH PARTITION part2 FOR VALUES FROM (20) TO (29)",
    ]:
        process.until(lambda: is_copied(schema))
        schema.sql(change)
    process.until(lambda: is_copied(schema))
    process.stop()


@pytest.mark.parametrize(
    ("change", "fix"),
    [
        ("ALTER TABLE accounts DROP CONSTRAINT accounts_pkey", "ADD PRIMARY KEY"),
        ("ALTER TABLE accounts REPLICA IDENTITY NOTHING", "REPLICA IDENTITY FULL"),
        ("ALTER TABLE accounts SET UNLOGGED", "SET LOGGED"),
    ],
)
def test_a_table_that_cannot_be_followed_is_refused_and_its_writers_go_on(accounts, schema, flags, change, fix):
    schema.sql(change)
    accounts.start(*flags).ended(1, fix)
    schema.sql("UPDATE accounts SET balance = 0; DELETE FROM accounts")


def test_a_role_is_told_what_it_lacks(accounts, schema, flags):
    role = schema.name
    schema.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; GRANT USAGE ON SCHEMA {role} TO {role}")
    schema.sql(f"GRANT SELECT ON accounts TO {role}")
    database = f"postgres://{role}:{PASSWORD}@localhost:{POSTGRES_PORT}/flow"
    for fix in ("ALTER ROLE", "CREATE PUBLICATION"):
        said = accounts.start(*schema.flags(["accounts"], [], database), *DURABLE).ended(1, fix).said()
        sql(fix + said.split(fix)[1].splitlines()[0].split(";")[0])
    assert accounts.run(*schema.flags(["accounts"], [], database, "&publication=flow"), *DURABLE).printed()
    assert accounts.mentions(PASSWORD) == []


def test_a_server_that_is_not_set_up_is_told_how(accounts, schema, flags):
    def restart_with(setting):
        sql(f"ALTER SYSTEM {setting}")
        control("stop", "postgres")
        control("start", "postgres")

    restart_with("SET wal_level = replica")
    try:
        accounts.start(*flags).ended(1, "ALTER SYSTEM SET wal_level = logical")
    finally:
        restart_with("RESET wal_level")


def test_a_change_that_does_not_fit_is_a_bad_row_with_its_table_key_and_place(accounts, schema, flags):
    accounts.run(*flags)
    schema.sql("INSERT INTO accounts VALUES (7, NULL), (8, 80)")
    accounts.start(*flags).ended(1, f"{schema.name}", '{"id":"7"}', "the commit at", "`balance`")
    accounts.run(*flags, "--dead-letter", "dead.jsonl")
    assert [row[0] for row in schema.rows("copies")] == [1, 2, 8] and len(accounts.read("dead.jsonl")) == 1


def test_an_output_table_that_has_other_rows_is_refused(accounts, schema, flags):
    schema.sql(f"CREATE TABLE copies {COLUMNS}; INSERT INTO copies VALUES (9, 90)")
    accounts.start(*flags).ended(1, "copies", "has rows")


def test_schema_prints_a_tables_message(accounts, schema):
    schema.sql(
        'CREATE TABLE order_lines (line int2, "Order" bigint, price numeric(9, 2), type text[], PRIMARY KEY ("Order", line))'
    )
    printed = accounts.run("schema", f"{DATABASE}?table={schema.name}.order_lines").log.with_suffix(".out").read_text()
    assert printed == (
        '#[flow_message(streams = ["order_lines"], primary_key = ["Order", "line"])]\nstruct OrderLine {\n    line: i16,\n'
        '    #[column(rename = "Order")]\n    order: i64,\n    #[column(decimal(9, 2))]\n    price: Option<Decimal>,\n'
        '    #[column(rename = "type")]\n    type_: Option<Vec<String>>,\n}\n'
    )
