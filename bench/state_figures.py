"""The workloads behind the targets of large state, and of operators against DuckDB."""

import random
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import duckdb
from contenders import WORK, Cost, measure
from figures import Figure
from operator_figures import START, cached, run_operators
from rig import DURABLE, Rig

WINDOWS = {
    "per_minute": """select page, time_bucket(interval 1 minute, time) as start, count(*) as views,
        count(distinct "user") as users from kept group by all""",
    "per_five_minutes": """select page, time_bucket(interval 1 minute, time) - to_minutes(back) as start,
        count(*) as views, count(distinct "user") as users from kept, range(5) minutes(back) group by all""",
    "top_pages": """select start, row_number() over (partition by start order by views desc, page) as rank, page, views
        from (select time_bucket(interval 1 hour, time) as start, page, count(*) as views from kept group by all)
        qualify rank <= 3""",
}


def _numbers(rows: int, is_shuffled: bool) -> Path:
    def lines() -> Iterable[str]:
        numbers = [*range(1, rows + 1)]
        if is_shuffled:
            random.Random(1).shuffle(numbers)
        return (f'{{"number":{number}}}\n' for number in [*numbers, 0])

    return cached(f"numbers-{rows}-{'shuffled' if is_shuffled else 'rising'}.jsonl", lines)


def _fill_map(rig: Rig, rows: int, is_shuffled: bool) -> Cost:
    inner = rig.within(f"{rows}-{is_shuffled}")
    cost = run_operators(inner, "map", "--input", f"entries={_numbers(rows, is_shuffled)}", "--output", "sizes=out.csv")
    if inner.read("out.csv").splitlines()[1:] != [f"{rows},{sum(range(min(rows, 1000) + 1))}"]:
        sys.exit(f"{rig.build} gave a wrong result for the map")
    return cost


def _one_map(is_shuffled: bool) -> Callable[[Rig], list[Figure]]:
    def workload(rig: Rig) -> list[Figure]:
        rows = max(10, int(10_000_000 * rig.scale))
        few, many = (_fill_map(rig, count, is_shuffled) for count in (rows // 10, rows))
        return [
            Figure(f"seconds for {rows:,} entries", many.seconds),
            Figure("time for ten times as many", many.seconds / few.seconds, "at most 12"),
            Figure("peak MiB", many.mebibytes, "at most 512"),
        ]

    return workload


def one_set(rig: Rig) -> list[Figure]:
    """One key's `HashSet` grows by a number a row."""
    rows = max(1, int(3_000_000 * rig.scale))
    seconds = []
    for flags in ([], ["--dead-letter", "dead.jsonl"]):
        inner = rig.within(str(len(flags)))
        seconds.append(run_operators(inner, "set", "--input", f"entries={_numbers(rows, False)}", *flags).seconds)
        measure([rig.build / "bench_operators", "state", "set", "set", *DURABLE], inner.folder)
        if inner.read("stdout").count(",") != rows + 1:
            sys.exit(f"{rig.build} gave a wrong result for the set")
    return [
        Figure(f"seconds for {rows:,} rows", seconds[0]),
        Figure("speed with --dead-letter, against that", seconds[0] / seconds[1], "about 1"),
    ]


def _views(rows: int, rate: int) -> Path:
    """Of 5,000 users and 200 pages. Every twentieth repeats the one before it."""
    path = WORK / "inputs" / f"page-views-{rows}-{rate}.csv"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        duckdb.execute(f"""copy (
            select 'e' || n as event_id, 'u' || hash(n) % 5000 as "user", '/' || hash(n, 1) % 200 as page,
                strftime(epoch_ms({START * 1000} + n * 1000 // {rate}), '%Y-%m-%dT%H:%M:%S.%gZ') as time
            from (select i - (i % 20 = 19)::int as n from range({rows}) rows(i))) to '{path}' (use_tmp_file)""")
    return path


def _page_stats(rate: int) -> Callable[[Rig], list[Figure]]:
    def workload(rig: Rig) -> list[Figure]:
        rows = max(20, int(5_000_000 * rig.scale))
        path = _views(rows, rate)
        outputs = [f"--output={stream}={stream}.csv" for stream in WINDOWS]
        ours = measure([rig.build / "page_stats", "--input", f"views={path}", *outputs, *DURABLE], rig.folder)

        sql = duckdb.connect(config={"threads": 2})
        started = time.monotonic()
        sql.execute(
            f"create table kept as select distinct on (event_id) * from read_csv('{path}', types = {{time: 'timestamp'}})"
        )
        for stream, query in WINDOWS.items():
            sql.execute(f"copy ({query}) to '{rig.folder}/their_{stream}.csv'")
        theirs = time.monotonic() - started

        for stream in WINDOWS:
            tables = (
                f"read_csv('{rig.folder}/{name}.csv', types = {{start: 'timestamp'}})" for name in (stream, f"their_{stream}")
            )
            digests = {sql.sql(f"select count(*), sum(hash(t)) from {table} t").fetchall()[0] for table in tables}
            if len(digests) > 1:
                sys.exit(f"{rig.build} and DuckDB differ on {stream}")
        return [
            Figure(f"seconds for {rows:,} rows", ours.seconds),
            Figure("speed against DuckDB", theirs / ours.seconds, "at least 0.5"),
            Figure("peak MiB", ours.mebibytes, "at most 512"),
        ]

    return workload


WORKLOADS: dict[str, Callable[[Rig], list[Figure]]] = {
    "map-rising": _one_map(is_shuffled=False),
    "map-shuffled": _one_map(is_shuffled=True),
    "growing-set": one_set,
    "page-stats-50": _page_stats(50),
    "page-stats-5000": _page_stats(5000),
}
