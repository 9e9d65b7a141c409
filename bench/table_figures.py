"""The workloads behind the targets of tables. PostgreSQL shares the machine with what is measured."""

import json
import random
import statistics
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from string import Template

import psycopg
from contenders import FLINK, PEERS, ROOT, WORK, Cost, java, measure
from figures import Figure
from nexmark import last_checkpoint_seconds
from rig import DURABLE, Rig

sys.path.append(str(ROOT / "tests/interop"))
from servers import DATABASE, control, sql  # noqa: E402

CUSTOMERS = 100_000
QUERY = """SELECT country, count(*), sum(amount), max(amount)
FROM orders o JOIN customers c ON c.id = o.customer_id WHERE status = 'paid' GROUP BY 1 ORDER BY 1"""
ORDERS = "INSERT INTO orders SELECT n, %s, n %% 10000 / 100.0, 'paid' FROM generate_series(1, %d) n"
TABLES = [f"--input={name}={DATABASE}?table={name}" for name in ("customers", "orders")]
TABLES += [f"--output=revenue={DATABASE}?table=revenue", *DURABLE]
READING = [f"--input=orders={DATABASE}?table=orders", *DURABLE]


@contextmanager
def _shop() -> Iterator[None]:
    control("start", "postgres")
    sql("CREATE TABLE customers (id bigint PRIMARY KEY, country text)")
    sql("CREATE TABLE orders (id bigint PRIMARY KEY, customer_id bigint, amount numeric(18, 2), status text)")
    sql(f"INSERT INTO customers SELECT n, 'c' || mod(n, 50) FROM generate_series(0, {CUSTOMERS - 1}) n")
    try:
        yield
    finally:
        sql("SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots")
        sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
        sql("DROP TABLE IF EXISTS customers, orders, revenue, flow_progress; DROP PUBLICATION IF EXISTS peer; CHECKPOINT")


def _run_revenue(rig: Rig) -> Cost:
    cost = measure([rig.build / "revenue", *TABLES], rig.folder)
    if sql("SELECT * FROM revenue ORDER BY 1") != sql(QUERY):
        sys.exit("`revenue` differs from its query")
    return cost


def _keep_orders(rig: Rig) -> Cost:
    """Reads the table `orders` into the data folder, and does nothing else with it."""
    cost = measure([rig.build / "bench_tables", *READING], rig.folder)
    status = json.loads(subprocess.check_output([rig.build / "bench_tables", "status", "--json", *DURABLE], cwd=rig.folder))
    if [(status["computations"]["orders-table"]["states"]["flow-rows"],)] != sql("SELECT count(*) FROM orders"):
        sys.exit("the data folder lacks some orders")
    return cost


def snapshot(rig: Rig) -> list[Figure]:
    rows = int(10_000_000 * rig.scale)
    with _shop():
        sql(ORDERS % (f"mod(n, {CUSTOMERS})", rows))
        sql("VACUUM orders")
        sql("CHECKPOINT")
        theirs = measure(["psql", DATABASE, "-c", "COPY orders TO STDOUT"], rig.folder)
        ours = _keep_orders(rig)
    return [
        Figure(f"seconds for {rows:,} rows", ours.seconds),
        Figure("speed against COPY TO", theirs.seconds / ours.seconds, "at least 0.5"),
    ]


def changes(rig: Rig) -> list[Figure]:
    rows = int(2_000_000 * rig.scale)
    with _shop():
        _keep_orders(rig)
        sql("CREATE PUBLICATION peer FOR TABLE orders")
        sql("SELECT pg_create_logical_replication_slot('peer', 'pgoutput')")
        sql(f"""DO $$ BEGIN FOR low IN 1..{rows} BY 100 LOOP
            INSERT INTO orders SELECT n, n, 1, 'new' FROM generate_series(low, low + 99) n;
            UPDATE orders SET status = 'paid' WHERE id BETWEEN low AND low + 99; COMMIT; END LOOP; END $$""")
        [(end,)] = sql("SELECT pg_current_wal_lsn()::text")
        sql("CHECKPOINT")
        options = ["-o", "proto_version=1", "-o", "publication_names=peer", "-f", "changes", "-E", end]
        theirs = measure(["pg_recvlogical", "-d", DATABASE, "-S", "peer", "--start", *options], rig.folder)
        ours = _keep_orders(rig)
    return [
        Figure(f"seconds for {2 * rows:,} changes", ours.seconds),
        Figure("speed against pg_recvlogical", theirs.seconds / ours.seconds, "at least 0.7"),
    ]


def large_changes(rig: Rig) -> list[Figure]:
    rows = int(10_000_000 * rig.scale)
    with _shop():
        _run_revenue(rig)
        sql(ORDERS % ("CASE WHEN mod(n, 10) = 0 THEN 0 ELSE n / 100 END", rows))
        transaction = _run_revenue(rig)
        sql("UPDATE customers SET country = 'elsewhere' WHERE id = 0")
        move = _run_revenue(rig)
    return [
        Figure(f"peak MiB for a transaction of {rows:,} rows", transaction.mebibytes, "at most 512"),
        Figure("its seconds", transaction.seconds),
        Figure(f"peak MiB as a customer with {rows // 10:,} orders moves", move.mebibytes, "at most 512"),
        Figure("its seconds", move.seconds),
    ]


def change_latency(rig: Rig) -> list[Figure]:
    """Each transaction adds an order, so the count in `revenue` says which have arrived."""
    count = int(20_000 * rig.scale)
    committed: list[float] = []

    def write() -> None:
        with psycopg.connect(DATABASE, autocommit=True) as connection:
            started = time.perf_counter()
            for number in range(count):
                time.sleep(max(0.0, started + number / 1000 - time.perf_counter()))
                connection.execute("INSERT INTO orders VALUES (%s, %s, 1, 'paid')", [number, number])
                committed.append(time.perf_counter())

    seen: list[float] = []
    with _shop():
        _run_revenue(rig)
        with (
            rig.running("", *TABLES[:3], "--follow", program="revenue") as process,
            psycopg.connect(DATABASE, autocommit=True) as reader,
        ):
            time.sleep(1)
            writer = threading.Thread(target=write)
            writer.start()
            while len(seen) < count:
                rig.check_alive(process)
                [(arrived,)] = reader.execute("SELECT coalesce(sum(orders), 0)::int FROM revenue").fetchall()
                seen += [time.perf_counter()] * (arrived - len(seen))
                time.sleep(0.004)
            writer.join()
    delays = [1000 * (arrival - commit) for arrival, commit in zip(seen, committed, strict=True)]
    return [
        Figure("transactions a second", count / (committed[-1] - committed[0]), "1,000"),
        Figure("p99 from a commit to the output table, ms", statistics.quantiles(delays, n=100)[-1], "under 200"),
    ]


def _write_changes(folder: Path, count: int) -> None:
    """Of ten changes to orders five are inserts, four are updates of a recent order, and one is a delete."""
    dice = random.Random(1)
    countries: dict[int, str] = {}
    live: list[str] = []

    def envelope(before: str | None, after: str | None) -> str:
        return (
            f'{{"op":"{"c" if not before else "u" if after else "d"}","before":{before or "null"},"after":{after or "null"}}}\n'
        )

    def order(number: str) -> str:
        status = "paid" if dice.random() < 0.8 else "new"
        customer = dice.randrange(customers)
        return f'{{"id":{number},"customer_id":{customer},"amount":{dice.randrange(50_000) / 100},"status":"{status}"}}'

    customers = max(1, count // 100)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "customers.jsonl").open("w") as file:
        for number in [*range(customers), *dice.choices(range(customers), k=customers // 10)]:
            row = f'{{"id":{number},"country":"c{dice.randrange(50)}"}}'
            file.write(envelope(countries.get(number), row))
            countries[number] = row
    with (folder / "orders.jsonl").open("w") as file:
        for number in range(count - customers - customers // 10):
            kind = dice.random()
            index = len(live) - 1 - dice.randrange(max(1, min(len(live), 100_000)))
            if kind < 0.5 or not live:
                live.append(order(str(number)))
                file.write(envelope(None, live[-1]))
            elif kind < 0.9:
                row = order(live[index][6:].split(",")[0])
                file.write(envelope(live[index], row))
                live[index] = row
            else:
                file.write(envelope(live[index], None))
                live[index] = live[-1]
                live.pop()
    amounts = defaultdict(list)
    for text in live:
        if (paid := json.loads(text, parse_float=Decimal))["status"] == "paid":
            amounts[countries[paid["customer_id"]].split('"')[-2]].append(paid["amount"])
    lines = sorted(f"{country},{len(own)},{sum(own):.2f},{max(own):.2f}\n" for country, own in amounts.items())
    (folder / "expected.csv").write_text("".join(lines))


def changes_in_files(count: int) -> Path:
    folder = WORK / "inputs" / f"changes-{count}"
    if not (folder / "expected.csv").exists():
        _write_changes(folder, count)
    return folder


def verify_revenue(who: str, rows: list[list[str]], inputs: Path) -> None:
    """A later row of a country replaces the earlier ones."""
    if sorted(",".join(row) for row in {row[0]: row for row in rows}.values()) != (inputs / "expected.csv").read_text().split():
        sys.exit(f"{who} gave a wrong revenue")


def revenue_of_files(rig: Rig, inputs: Path) -> Cost:
    flags = [f"--input={name}={inputs / name}.jsonl" for name in ("customers", "orders")]
    cost = measure([rig.build / "revenue", *flags, "--output=revenue=out.jsonl", *DURABLE], rig.folder)
    rows = [json.loads(line, parse_float=str, parse_int=str)["after"] for line in rig.read("out.jsonl").splitlines()]
    verify_revenue("`revenue`", [list(row.values()) for row in rows if row], inputs)
    return cost


def revenue(rig: Rig) -> list[Figure]:
    count = int(10_000_000 * rig.scale)
    inputs = changes_in_files(count)
    ours = revenue_of_files(rig, inputs)
    runs = {rig.folder / "warm-up": changes_in_files(1000), rig.folder / "start": changes_in_files(1000), rig.folder: inputs}
    for run, folder in runs.items():
        run.mkdir(exist_ok=True)
        (run / "script.sql").write_text(Template((PEERS / "revenue.sql").read_text()).substitute(CHANGES=folder))
    flink = measure([*java(FLINK), "-Xmx14g", "-XX:+UseParallelGC", "FlinkNexmark", "updates", "hashmap", "", *runs], rig.folder)
    *starts, whole = (
        float(text) - last_checkpoint_seconds(run) for run, text in zip(runs, rig.read("stdout").split(), strict=True)
    )
    lines = [line.split(",") for part in rig.folder.glob("out/**/part-*") for line in part.read_text().split()]
    verify_revenue("Flink", [line[1:] for line in sorted(lines, key=lambda line: int(line[0]))], inputs)
    return [
        Figure(f"seconds for {count:,} changes", ours.seconds),
        Figure("speed against Flink SQL", (whole - min(starts)) / ours.seconds, "at least 5"),
        Figure("peak MiB", ours.mebibytes),
        Figure("Flink's peak MiB", flink.mebibytes),
    ]


WORKLOADS: dict[str, Callable[[Rig], list[Figure]]] = {
    "snapshot": snapshot,
    "changes": changes,
    "large-changes": large_changes,
    "change-latency": change_latency,
    "revenue": revenue,
}
