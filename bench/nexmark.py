"""Nexmark on our public API, and in Flink SQL or DuckDB, over the same files. DuckDB compares the results."""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template

import duckdb
from contenders import BUILT, FLINK, PEERS, ROOT, WORK, Cost, java, measure

BANDS = ["TRUE", "price < 10000", "price >= 10000 AND price < 1000000", "price >= 1000000"]
SCRIPTS = {"flink": "nexmark.sql", "duckdb": "nexmark_duckdb.sql"}
FEW_EVENTS = 1000
BACK_ENDS = ["hashmap", "rocksdb"]
# Flink keeps nothing for these, so its back end makes no difference.
STATELESS = {"q0", "q1", "q2", "q13", "q14", "q21", "q22"}


@dataclass(frozen=True)
class Query:
    name: str
    # The columns by which a later row replaces an earlier one, if any does.
    key: str | None
    script: str

    def reads(self) -> list[str]:
        select = self.script.rsplit(";", 1)[1]
        return [table for table in ("people", "auctions", "bids") if re.search(rf"(FROM|JOIN|TABLE) {table}\b", select)]


def queries(file: str) -> dict[str, Query]:
    tables, *parts = re.split(r"^-- (q\d+)(?:, updated by (.*))?$", (PEERS / file).read_text(), flags=re.MULTILINE)
    return {name: Query(name, key, tables + sql) for name, key, sql in zip(parts[::3], parts[1::3], parts[2::3], strict=True)}


def generated(events: int, built: Path = BUILT) -> Path:
    folder = WORK / "inputs" / f"nexmark-{events}"
    if not (folder / "side.csv").exists():
        subprocess.run([built / "nexmark_events", str(events), folder], check=True)
    return folder


def ours(query: Query, events: Path, folder: Path, built: Path = BUILT) -> Cost:
    flags = [part for table in query.reads() for part in ("--input", f"{table}={events / table}")]
    if query.name == "q13":
        flags += ["--table", f"/side={events / 'side.csv'}"]
    return measure([built / "nexmark", *flags, "--output", "results=out.csv", "--data-dir", "data"], folder, QUERY=query.name)


def flink(query: Query, events: Path, folder: Path, back_end: str) -> Cost:
    """One JVM runs the query on a few events twice, which warms it up and times a start, and then on all."""
    counts = [f"COUNT({what}) FILTER (WHERE {band})" for what in ("*", "DISTINCT bidder", "DISTINCT auction") for band in BANDS]
    runs = {folder / "warm-up": generated(FEW_EVENTS), folder / "start": generated(FEW_EVENTS), folder: events}
    for run, inputs in runs.items():
        run.mkdir(exist_ok=True)
        (run / "script.sql").write_text(Template(query.script).substitute(EVENTS=inputs, BANDS=", ".join(counts)))
    arguments = ["updates" if query.key else "appends", back_end, events / "side.csv", *runs]
    cost = measure([*java(FLINK), "-Xmx14g", "-XX:+UseParallelGC", "FlinkNexmark", *arguments], folder)
    times = map(float, (folder / "stdout").read_text().split())
    *starts, whole = (seconds - last_checkpoint_seconds(run) for run, seconds in zip(runs, times, strict=True))
    return replace(cost, seconds=whole - min(starts))


def duckdb_seconds(query: Query, events: Path, folder: Path) -> float:
    """It writes what Flink does, but only the last row of each key of an updated table."""
    views, select = Template(query.script).substitute(EVENTS=events).rsplit(";", 1)
    part = folder / "out/0/part-0"
    part.parent.mkdir(parents=True)
    database = duckdb.connect(config={"threads": 2})
    database.execute(views)
    started = time.perf_counter()
    database.execute(f"COPY (SELECT {'0, ' if query.key else ''}* FROM ({select})) TO '{part}' (HEADER false)")
    return time.perf_counter() - started


def last_checkpoint_seconds(run: Path) -> float:
    """From the last write of a part to its renaming. Flink may idle that long, until a checkpoint is due."""
    parts = [part.stat() for part in run.glob("out/**/part-*")]
    return max(part.st_ctime for part in parts) - max(part.st_mtime for part in parts) if parts else 0


def verify(query: Query, our_folder: Path, their_folder: Path) -> int:
    """Compares all rows, or of an updated table each key's last. Returns how many there are."""
    database = duckdb.connect()
    our_rows = f"read_csv('{our_folder}/out.csv', header = true)"
    types = {name: kind.split()[0] for name, kind, *_ in database.sql(f"DESCRIBE FROM {our_rows}").fetchall()}
    their_types = ({"number": "BIGINT"} if query.key else {}) | types
    # Flink writes `null` in a row that it later replaces.
    layout = f"auto_detect = false, header = false, nullstr = ['', 'null'], columns = {their_types}"
    their_rows = f"read_csv('{their_folder}/out/**/part-*', {layout})"
    row_hash = "hash(" + ", ".join(f'"{name}"::{kind}' for name, kind in types.items()) + ")"

    def digest(rows: str, number: str) -> tuple[int, ...] | None:
        hashed = f"SELECT {row_hash} AS hashed FROM {rows}"
        if query.key:
            numbered = f"SELECT {query.key}, {row_hash} AS hashed, {number} AS number FROM {rows}"
            hashed = f"SELECT arg_max(hashed, number) AS hashed FROM ({numbered}) GROUP BY {query.key}"
        return database.execute(f"SELECT count(*), sum(hashed) FROM ({hashed})").fetchone()

    found, expected = digest(our_rows, "row_number() OVER ()"), digest(their_rows, "number")
    if not found or not found[0] or found != expected:
        sys.exit(f"{query.name}: our rows and checksum are {found}, and the peer's {expected}")
    return found[0]


def better_back_end(query: Query, events: Path) -> str:
    def seconds(back_end: str) -> float:
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            return flink(query, events, Path(folder), back_end).seconds

    return BACK_ENDS[0] if query.name in STATELESS else min(BACK_ENDS, key=seconds)


def compare(query: Query, events: Path, back_end: str) -> tuple[float, float]:
    """Prints a row of the table, and returns the ratio of times and our memory."""
    with tempfile.TemporaryDirectory(dir=WORK) as our_folder, tempfile.TemporaryDirectory(dir=WORK) as their_folder:
        us, them = ours(query, events, Path(our_folder)), flink(query, events, Path(their_folder), back_end)
        rows = verify(query, Path(our_folder), Path(their_folder))
    ratio = them.seconds / us.seconds
    times = f"{us.seconds:.2f} | {them.seconds:.1f} | {back_end} | {ratio:.1f}"
    print(f"| {query.name} | {rows:,} | {times} | {us.mebibytes:.0f} | {them.mebibytes:,.0f} |", flush=True)
    return ratio, us.mebibytes


def against_duckdb(chosen: list[Query], events: Path) -> None:
    print("| Query | Result rows | Our s | DuckDB's s | Ratio | Our MiB |\n" + "|---" * 6 + "|")
    ratios = []
    for query in chosen:
        with tempfile.TemporaryDirectory(dir=WORK) as our_folder, tempfile.TemporaryDirectory(dir=WORK) as their_folder:
            us = ours(query, events, Path(our_folder))
            theirs = duckdb_seconds(query, events, Path(their_folder))
            rows = verify(query, Path(our_folder), Path(their_folder))
        ratios.append(theirs / us.seconds)
        print(
            f"| {query.name} | {rows:,} | {us.seconds:.1f} | {theirs:.1f} | {ratios[-1]:.2f} | {us.mebibytes:.0f} |", flush=True
        )
    print(f"\ngeometric mean {statistics.geometric_mean(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", nargs="*", help="such as q0; by default all that the peer has")
    parser.add_argument("--peer", choices=SCRIPTS, default="flink")
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--trial", type=int, metavar="EVENTS", help="choose Flink's back end on so many [default: all]")
    parser.add_argument("--back-end", choices=BACK_ENDS, help="give Flink this one, with no trial")
    options = parser.parse_args()
    known = queries(SCRIPTS[options.peer])
    if unknown := set(options.queries) - set(known):
        parser.error(f"the peer has no {sorted(unknown)}")
    chosen = [known[name] for name in options.queries or known]
    subprocess.run(
        ["cargo", "build", "--release", "--all-features", "--bin=nexmark", "--bin=nexmark_events"], cwd=ROOT, check=True
    )

    if options.peer == "duckdb":
        against_duckdb(chosen, generated(options.events))
        return
    print("| Query | Result rows | Our s | Flink's s | Its back end | Ratio | Our MiB | Flink's MiB |\n" + "|---" * 8 + "|")
    results = []
    for query in chosen:
        back_end = options.back_end or better_back_end(query, generated(options.trial or options.events))
        results.append(compare(query, generated(options.events), back_end))
    ratios, memory = zip(*results, strict=True)
    print(f"\ngeometric mean {statistics.geometric_mean(ratios):.1f}, worst {min(ratios):.1f}, peak {max(memory):.0f} MiB")


if __name__ == "__main__":
    main()
