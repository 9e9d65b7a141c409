"""Measures the engine against its targets, and against an earlier release. Every result is verified."""

import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

import connector_figures
import figures
import file_figures
import hand_over_figures
import kafka_figures
import object_figures
import operator_figures
import state_figures
import table_figures
from contenders import BUILT, ROOT, WORK
from figures import Figure
from rig import Rig

WORKLOADS = figures.WORKLOADS | file_figures.WORKLOADS | operator_figures.WORKLOADS | connector_figures.WORKLOADS
WORKLOADS |= kafka_figures.WORKLOADS | state_figures.WORKLOADS | table_figures.WORKLOADS | object_figures.WORKLOADS
WORKLOADS |= hand_over_figures.WORKLOADS
PROGRAMS = [
    "word_count",
    "page_stats",
    "revenue",
    "bench_tables",
    "bench_pipelines",
    "bench_operators",
    "bench_data",
    "bench_kafka",
    "bench_posts",
    "plain_loop",
    "kafka_loop",
]


def shown(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def compare(name: str, builds: list[Path], scale: float, repeat: int) -> None:
    """The builds take turns, so that a noisy minute hits them alike."""
    runs: list[list[list[Figure]]] = [[] for _ in builds]
    for _ in range(repeat):
        for build, found in zip(builds, runs, strict=True):
            with tempfile.TemporaryDirectory(dir=WORK) as folder:
                found.append(WORKLOADS[name](Rig(build, builds[0], Path(folder), scale)))
    for index, figure in enumerate(runs[0][0]):
        values = [statistics.median(run[index].value for run in found) for found in runs]
        cells = [name, figure.name, figure.target, *map(shown, values)]
        cells += [shown(values[0] / baseline) if baseline else "" for baseline in values[1:]]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[*WORKLOADS], help="by default all: %(default)s")
    parser.add_argument("--baseline", type=Path, metavar="DIR", help="an earlier release's word_count and bench_pipelines")
    parser.add_argument("--built", type=Path, metavar="DIR", help="measure the programs in this folder, and build nothing")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of rows")
    parser.add_argument("--repeat", type=int, default=3, help="each figure is the median of so many runs")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"unknown workloads: {sorted(unknown)}")
    WORK.mkdir(parents=True, exist_ok=True)
    if not options.built:
        programs = [f"--bin={program}" for program in PROGRAMS]
        subprocess.run(["cargo", "build", "--release", "--all-features", *programs], cwd=ROOT, check=True)
    builds = [(options.built or BUILT).resolve()]
    columns = ["Workload", "Figure", "Target", "Ours"]
    if options.baseline:
        builds.append(options.baseline.resolve())
        columns += ["Baseline", "Ours / baseline"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)
    for name in options.workloads:
        compare(name, builds, options.scale, options.repeat)


if __name__ == "__main__":
    main()
