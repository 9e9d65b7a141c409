"""Runs us and each installed peer on seeded inputs, verifies every result, and prints the medians."""

import argparse
import importlib
import importlib.util
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import contenders
import workloads
from contenders import ROOT, WORK, Contender, Cost

WORKLOADS = {
    "words": (workloads.words, 5_000_000),
    "keys": (workloads.keys, 5_000_000),
    "join": (workloads.join, 2_000_000),
    "retries": (workloads.retries, 1_500_000),
}


def medians(name: str, rows: int, runners: dict[str, Contender], repeat: int) -> dict[str, Cost]:
    """The contenders take turns, so that a noisy minute hits them alike."""
    costs: dict[str, list[Cost]] = {who: [] for who in runners}
    with tempfile.TemporaryDirectory(dir=WORK) as data:
        expected = sorted(WORKLOADS[name][0](Path(data), rows))
        for who, contender in [*runners.items()] * repeat:
            with tempfile.TemporaryDirectory(dir=WORK) as folder:
                cost, lines = contender(name, Path(data), Path(folder))
            if sorted(lines) != expected:
                sys.exit(f"{who} gave a wrong result for {name}")
            costs[who].append(cost)
    columns = {who: zip(*(vars(cost).values() for cost in found), strict=True) for who, found in costs.items()}
    return {who: Cost(*map(statistics.median, found)) for who, found in columns.items()}


def compare(name: str, rows: int, runners: dict[str, Contender], repeat: int) -> None:
    start_up, full = medians(name, 2, runners, repeat), medians(name, rows, runners, repeat)
    us = next(iter(full.values()))
    print(f"\n| {name}, {rows:,} rows | s | of it start-up | CPU s | peak MiB | time / ours | CPU / ours | memory / ours |")
    print("|---" * 8 + "|")
    for who, cost in full.items():
        own = f"{cost.seconds:.2f} | {start_up[who].seconds:.3f} | {cost.cpu_seconds:.1f} | {cost.mebibytes:.0f}"
        ratios = (
            f"{cost.seconds / us.seconds:.2f} | {cost.cpu_seconds / us.cpu_seconds:.2f} | {cost.mebibytes / us.mebibytes:.2f}"
        )
        print(f"| {who} | {own} | {ratios} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[*WORKLOADS, "companion"], help="by default all: %(default)s")
    parser.add_argument("--install", action="store_true", help="first install Flink (needs a JDK 17) and Bytewax under target/")
    parser.add_argument("--alone", action="store_true", help="run no peer")
    parser.add_argument("--scale", type=float, nargs="+", default=[1], help="factors on the number of rows")
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.workloads) - {*WORKLOADS, "companion"}:
        parser.error(f"unknown workloads: {sorted(unknown)}")
    WORK.mkdir(parents=True, exist_ok=True)
    if options.install:
        contenders.install()
    programs = ["word_count", "wait_click_join", "retryable_async_request", "plain_loop"]
    build = ["cargo", "build", "--release", "--all-features", *(f"--bin={program}" for program in programs)]
    subprocess.run(build, cwd=ROOT, check=True)
    for name in filter(WORKLOADS.__contains__, options.workloads):
        runners = dict([*contenders.installed(name).items()][: 1 if options.alone else None])
        for scale in options.scale:
            compare(name, int(WORKLOADS[name][1] * scale), runners, options.repeat)
    if "companion" in options.workloads:
        if importlib.util.find_spec("yt") is None:
            sys.exit("the companion workload needs `pip install -r tests/interop/requirements.txt`")
        sys.path.append(str(ROOT / "tests/interop"))
        importlib.import_module("companion").compare()


if __name__ == "__main__":
    main()
