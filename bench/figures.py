"""The workloads behind the engine's targets. Each verifies its result, and gives its figures."""

import random
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from contenders import Cost
from rig import Input, Rig

KILLS = 5
# A branch that is held up is given this long, or four times its time alone if that is more.
PATIENCE_SECONDS = 10


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    target: str = ""


def _count(rig: Rig, data: Input) -> Cost:
    cost = rig.word_count(data.path)
    rig.verify_word_count(data.expected)
    return cost


def _against_loop(rig: Rig, kind: str, seconds_target: str, speed_target: str) -> list[Figure]:
    data = rig.input(kind, 5_000_000)
    loop = rig.plain_loop(data)
    ours = _count(rig, data)
    return [
        Figure(f"seconds for {data.rows:,} rows", ours.seconds, seconds_target),
        Figure("speed against the plain loop", loop.seconds / ours.seconds, speed_target),
        Figure("peak MiB", ours.mebibytes),
    ]


def words(rig: Rig) -> list[Figure]:
    return _against_loop(rig, "words", "at most the baseline", "")


def keys(rig: Rig) -> list[Figure]:
    return _against_loop(rig, "keys", "", "at least 1")


def _tenfold(rig: Rig, rows: int, run: Callable[[Rig, Input], Cost]) -> list[Figure]:
    few = rig.input("keys", rows)
    many = rig.input("keys", 10 * rows)
    small = run(rig.within("small"), few)
    large = run(rig.within("large"), many)
    return [
        Figure(f"seconds for {few.rows:,}", small.seconds),
        Figure(f"seconds for {many.rows:,}", large.seconds),
        Figure("time for ten times as many", large.seconds / small.seconds, "at most 15"),
        Figure("peak MiB", max(small.mebibytes, large.mebibytes), "under 512"),
    ]


def _give_back(rig: Rig, pipeline: str, data: Input) -> Cost:
    cost = rig.run(pipeline, "--input", f"words={data.path}", "--output", "counts=out.csv", "--fast-forward")
    rig.verify_file("out.csv", data.expected)
    return cost


def many_keys(rig: Rig) -> list[Figure]:
    return _tenfold(rig, 5_000_000, _count)


def many_timers(rig: Rig) -> list[Figure]:
    return _tenfold(rig, 1_000_000, lambda inner, data: _give_back(inner, "timers", data))


def second_pass(rig: Rig) -> list[Figure]:
    """The second pass is appended to the first one's file, in another order."""
    costs = []
    path = rig.folder / "in.jsonl"
    for seed in (1, 2):
        data = rig.input("keys", 5_000_000, seed)
        with path.open("ab") as file:
            file.write(data.path.read_bytes())
        costs.append(rig.word_count(path))
    rig.verify_word_count(data.expected.times(2))
    first, second = costs
    return [
        Figure(f"seconds to change {data.rows:,} keys", second.seconds, "at most the baseline"),
        Figure("time against the first pass", second.seconds / first.seconds),
        Figure("peak MiB", second.mebibytes),
    ]


def _trace(rig: Rig, word: str) -> list[list[float]]:
    """The numbers on each whole line of the last run that begins with `word`."""
    lines = [line.split() for line in rig.read("stdout").split("\n")[:-1]]
    return [[*map(float, line[1:])] for line in lines if line[0] == word]


def _losses(rig: Rig, data: Input) -> list[float]:
    """For each kill, how long before it the first row that had to be handled again was handled."""
    size = str(data.rows)
    rig.run("traced", KEYS=size, LAPS="1")
    rng = random.Random(1)
    losses = []
    for _ in range(KILLS):
        with rig.running("traced", KEYS=size, LAPS=str(10**9)) as process:
            while not _trace(rig, "handled"):
                rig.check_alive(process)
                time.sleep(0.01)
            time.sleep(rng.uniform(3, 8) * min(1, max(rig.scale, 0.2)))
            rig.check_alive(process)
            killed = time.time()
        handled = _trace(rig, "handled")
        # With no laps to go, it only says where it would resume.
        rig.run("traced", KEYS=size, LAPS="0")
        [[resumed]] = _trace(rig, "resumed")
        losses.append(killed - min((when for row, when in handled if row > resumed), default=killed))
    laps = int(resumed) // data.rows + 1
    rig.run("traced", KEYS=size, LAPS=str(laps))
    rig.verify_state("bench_pipelines", "count", "count", data.expected.times(laps))
    return losses


def lost_work(rig: Rig) -> list[Figure]:
    figures = []
    for size in (10_000, 5_000_000):
        data = rig.input("keys", size)
        losses = _losses(rig.within(str(size)), data)
        figures.append(Figure(f"seconds lost at {data.rows:,} keys, median", statistics.median(losses)))
        figures.append(Figure(f"seconds lost at {data.rows:,} keys, worst of {KILLS}", max(losses), "at most 2"))
    return figures


def restart(rig: Rig) -> list[Figure]:
    data = rig.input("texts", 1_100_000)
    arguments = ["--input", f"texts={data.path}", "--output", "copies=out.jsonl"]
    rig.run("texts", *arguments)
    size = sum(file.stat().st_size for file in (rig.folder / "data").rglob("*") if file.is_file())
    seconds = [rig.run("texts", *arguments).seconds for _ in range(3)]
    rig.verify_file("out.jsonl", data.expected)
    rig.verify_state("bench_pipelines", "keep", "kept", data.expected)
    return [
        Figure("MB of input, and as much output", data.path.stat().st_size / 1e6),
        Figure("MB in the data folder", size / 1e6, "at least 1,000"),
        Figure("seconds to restart, worst of 3", max(seconds), "at most 0.3"),
    ]


def _rows_per_second(rig: Rig, pipeline: str, data: Input, patience: float) -> float:
    """Up to the fast branch's last row, or to the end of patience."""
    output = rig.folder / "out.csv"
    output.touch()
    rows = -1  # The header is no row.
    seconds = 0.0
    started = time.perf_counter()
    arguments = ["--input", f"words={data.path}", "--output", "counts=out.csv", "--follow"]
    with rig.running(pipeline, *arguments) as process, output.open("rb") as written:
        while rows < data.rows and seconds < patience:
            rig.check_alive(process)
            time.sleep(0.01)
            rows += written.read().count(b"\n")
            seconds = time.perf_counter() - started
    return max(rows, 0) / seconds


def _beside(rig: Rig, pipeline: str) -> list[Figure]:
    data = rig.input("keys", 10_000_000)
    alone = rig.within("alone")
    speed_alone = _rows_per_second(alone, "alone", data, float("inf"))
    alone.verify_file("out.csv", data.expected)
    beside = rig.within("beside")
    speed = _rows_per_second(beside, pipeline, data, max(PATIENCE_SECONDS, 4 * data.rows / speed_alone))
    if not alone.read("out.csv").startswith(beside.read("out.csv")):
        sys.exit(f"{rig.build} gave another result beside the slow branch")
    if "the slow branch waits" not in beside.read("stderr"):
        sys.exit(f"{rig.build} never began the slow branch; try a larger scale")
    return [
        Figure("rows a second alone", speed_alone),
        Figure("rows a second beside it", speed),
        Figure("speed against alone", speed / speed_alone, "at least 0.7"),
    ]


def beside_async(rig: Rig) -> list[Figure]:
    return _beside(rig, "beside-async")


def beside_sink(rig: Rig) -> list[Figure]:
    return _beside(rig, "beside-sink")


def calls(rig: Rig) -> list[Figure]:
    data = rig.input("keys", 100_000)
    speed = data.rows / _give_back(rig, "calls", data).seconds
    return [Figure("calls a second, of 10,000 possible", speed, "at least 8,000")]


WORKLOADS: dict[str, Callable[[Rig], list[Figure]]] = {
    "keys": keys,
    "many-keys": many_keys,
    "many-timers": many_timers,
    "second-pass": second_pass,
    "lost-work": lost_work,
    "restart": restart,
    "beside-async": beside_async,
    "beside-sink": beside_sink,
    "calls": calls,
    "words": words,
}
