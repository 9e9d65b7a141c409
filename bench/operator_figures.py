"""The workloads behind the targets of windows, joins and ordering."""

import random
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path

from contenders import WORK, Cost, measure
from figures import Figure
from rig import DURABLE, Input, Rig
from workloads import write

# A midnight, in seconds.
START = 1_714_521_600
SLIDE = 10
SLICES = {"ten-seconds": 1, "last-minute": 6, "last-hour": 360, "last-day": 8640}
VIEWS_A_SECOND = 50
PAGE_STATS_STATES = [("dedupe", "flow-dedupe"), *((id, "flow-window") for id in ("minutes", "five_minutes", "hours", "ranking"))]


def cached(name: str, lines: Callable[[], Iterable[str]]) -> Path:
    path = WORK / "inputs" / name
    if not path.exists():
        unfinished = path.with_suffix(".part")
        write(unfinished, lines())
        unfinished.rename(path)
    return path


def run_operators(rig: Rig, pipeline: str, *arguments: str) -> Cost:
    return measure([rig.build / "bench_operators", *arguments, *DURABLE], rig.folder, PIPELINE=pipeline)


def _count(rig: Rig, pipeline: str, path: Path, *flags: str) -> tuple[Cost, Counter[str], int]:
    """Also gives the sum of each word's results, and the number of results."""
    inner = rig.within(pipeline)
    cost = run_operators(inner, pipeline, "--input", f"words={path}", "--output", "counts=out.csv", *flags)
    sums: Counter[str] = Counter()
    lines = inner.read("out.csv").splitlines()[1:]
    for line in lines:
        word, _, count = line.split(",")
        sums[word] += int(count)
    return cost, sums, len(lines)


def _timed(data: Input) -> Path:
    """Zipf words, 10,000 to a second of event time."""

    def timed() -> Iterable[str]:
        with data.path.open() as lines:
            yield from (f'{line[:-2]},"time":{START + number // 10_000}}}\n' for number, line in enumerate(lines))

    return cached(f"timed-{data.rows}.jsonl", timed)


def _by_minute(rig: Rig, data: Input, path: Path, *flags: str) -> tuple[Cost, int]:
    cost, sums, results = _count(rig, "minutes", path, *flags)
    write(rig.folder / "sums.csv", (f"{word},{count}\n" for word, count in sums.items()))
    rig.verify_file("sums.csv", data.expected)
    return cost, results


def tumbling(rig: Rig) -> list[Figure]:
    data = rig.input("words", 5_000_000)
    plain = rig.word_count(_timed(data))
    rig.verify_word_count(data.expected)
    cost, results = _by_minute(rig, data, _timed(data))
    return [
        Figure(f"seconds for {data.rows:,} rows and {results:,} results", cost.seconds),
        Figure("speed against the word count", plain.seconds / cost.seconds, "at least 0.7"),
    ]


def _read_at_first_result(rig: Rig, path: Path) -> int:
    """At most how many rows had been read when the first window came out."""
    with rig.running("minutes", "--input", f"words={path}", "--output", "counts=out.csv", program="bench_operators") as process:
        out = rig.folder / "out.csv"
        while process.poll() is None and not (out.exists() and out.read_bytes().count(b"\n") > 1):
            time.sleep(0.005)
    status = subprocess.check_output([rig.build / "bench_operators", "status", *DURABLE], cwd=rig.folder, text=True)
    [rows] = re.findall(r"input `words`: ([\d,]+) rows read", status)
    return int(rows.replace(",", ""))


def look_ahead(rig: Rig) -> list[Figure]:
    """What it costs on a sorted file, where it is not needed."""
    data = rig.input("words", 5_000_000)
    live, _ = _by_minute(rig.within("live"), data, _timed(data), "--as-live")
    ahead, _ = _by_minute(rig.within("ahead"), data, _timed(data))
    read = _read_at_first_result(rig.within("first"), _timed(data))
    return [
        Figure("speed against --as-live", live.seconds / ahead.seconds, "at least 0.8"),
        Figure("share of the rows that were read at the first result", read / data.rows, "under 1"),
    ]


def shuffled(rig: Rig) -> list[Figure]:
    """Every window stays open until the end of the file."""
    data = rig.input("words", 10_000_000)

    def lines() -> Iterable[str]:
        rows = _timed(data).read_text().splitlines(keepends=True)
        random.Random(1).shuffle(rows)
        return rows

    paths = {"sorted": _timed(data), "shuffled": cached(f"timed-shuffled-{data.rows}.jsonl", lines)}
    costs = {name: _by_minute(rig.within(name), data, path)[0] for name, path in paths.items()}
    if sorted(rig.read("shuffled/minutes/out.csv").splitlines()) != sorted(rig.read("sorted/minutes/out.csv").splitlines()):
        sys.exit(f"{rig.build} gave another result for the shuffled file")
    return [
        Figure(f"peak MiB for {data.rows:,} rows", costs["shuffled"].mebibytes, "at most 512"),
        Figure("speed against the sorted file", costs["sorted"].seconds / costs["shuffled"].seconds),
    ]


def _slide(rig: Rig, pipeline: str, keys: int, slides: int, rows_per_slice: int) -> tuple[Cost, int]:
    """Each key has so many rows in every slice. Also gives the number of results."""

    def lines() -> Iterable[str]:
        for slide in range(slides):
            yield "".join(f'{{"word":"w{key}","time":{START + slide * SLIDE}}}\n' for key in range(keys)) * rows_per_slice

    cost, sums, results = _count(rig, pipeline, cached(f"even-{keys}-{slides}-{rows_per_slice}.jsonl", lines))
    slices = SLICES[pipeline]
    if [*sums.values()] != [slides * rows_per_slice * slices] * keys or results != keys * (slides + slices - 1):
        sys.exit(f"{rig.build} gave a wrong result for {pipeline}")
    return cost, results


def sliding_rows(rig: Rig) -> list[Figure]:
    """With 70 rows to a slice, rows are nearly all the work."""
    slides = max(1, int(720 * rig.scale))
    tumbled, _ = _slide(rig, "ten-seconds", 100, slides, 70)
    slid, _ = _slide(rig, "last-hour", 100, slides, 70)
    return [
        Figure(f"seconds for {slides * 7000:,} rows, tumbling 10 s", tumbled.seconds),
        Figure("time for 1 h every 10 s, against that", slid.seconds / tumbled.seconds, "about 1"),
    ]


def sliding_results(rig: Rig) -> list[Figure]:
    """With one row to a slice, results are most of the work."""
    figures = []
    for pipeline, slices in SLICES.items():
        cost, results = _slide(rig, pipeline, 100, max(1, int(17_280 * rig.scale)), 1)
        target = "no growth" if slices > 6 else ""
        figures.append(Figure(f"µs per result of {slices:,} slices", cost.seconds / results * 1e6, target))
    return figures


def _wait(rig: Rig, pipeline: str, rows: int) -> float:
    """Each side of a join has all the rows, and each has one match."""
    times = range(START * 1000, START * 1000 + rows)
    path = cached(f"shuffled-{rows}.jsonl", lambda: (f'{{"time":{tick}}}\n' for tick in random.Random(1).sample(times, rows)))
    inputs = ["--input", f"lefts={path}"] + ([] if pipeline == "in-order" else ["--input", f"rights={path}"])
    inner = rig.within(f"{pipeline}-{rows}")
    cost = run_operators(inner, pipeline, *inputs, "--output", "times=out.csv")
    found = [*map(int, inner.read("out.csv").splitlines()[1:])]
    if (sorted(found) if pipeline == "interval" else found) != [*times]:
        sys.exit(f"{rig.build} gave a wrong result for {pipeline}")
    return cost.seconds


def hot_key(rig: Rig) -> list[Figure]:
    rows = max(10, int(1_000_000 * rig.scale))
    figures = []
    for pipeline in ("in-order", "interval", "as-of"):
        few = _wait(rig, pipeline, rows // 10)
        many = _wait(rig, pipeline, rows)
        figures.append(Figure(f"{pipeline}: seconds for {rows:,} rows", many))
        figures.append(Figure(f"{pipeline}: time for ten times as many", many / few, "about 10"))
    return figures


def _footprint(rig: Rig, hours: int) -> dict[str, float]:
    """What `page_stats` holds after so many hours of views."""
    rows = max(1, int(hours * 3600 * VIEWS_A_SECOND * rig.scale))

    def lines() -> Iterable[str]:
        rng = random.Random(1)
        yield "event_id,user,page,time\n"
        for number in range(rows):
            moment = datetime.fromtimestamp(START + number * hours * 3600 // rows, UTC)
            yield f"e{number},u{rng.randrange(10_000)},/{rng.randrange(200)},{moment.isoformat()}\n"

    inner = rig.within(str(hours))
    program = inner.build / "page_stats"
    arguments = ["--input", f"views={cached(f'views-{hours}-{rows}.csv', lines)}", "--output", "per_minute=out.csv", *DURABLE]
    cost = measure([program, *arguments, "--until-caught-up"], inner.folder)
    [timers] = re.findall(r"caught up, with (\d+) timer", inner.read("stderr"))
    listings = (subprocess.check_output([program, "state", *state, *DURABLE], cwd=inner.folder) for state in PAGE_STATS_STATES)
    keys = sum(listing.count(b"\n") for listing in listings)

    measure([program, *arguments, "--finish"], inner.folder)
    if sum(int(line.split(",")[2]) for line in inner.read("out.csv").splitlines()[1:]) != rows:
        sys.exit(f"{rig.build} gave a wrong result for page_stats")
    return {"peak MiB": cost.mebibytes, "live keys": keys, "timers": int(timers)}


def long_run(rig: Rig) -> list[Figure]:
    day = _footprint(rig, 24)
    week = _footprint(rig, 7 * 24)
    figures = []
    for name, value in day.items():
        figures.append(Figure(f"{name} after a day", value))
        figures.append(Figure(f"{name} after a week, against that", week[name] / value, "about 1"))
    return figures


WORKLOADS: dict[str, Callable[[Rig], list[Figure]]] = {
    "tumbling": tumbling,
    "look-ahead": look_ahead,
    "shuffled": shuffled,
    "sliding-rows": sliding_rows,
    "sliding-results": sliding_results,
    "hot-key": hot_key,
    "long-run": long_run,
}
