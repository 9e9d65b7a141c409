"""Five Nexmark queries and the example `revenue`, against Feldera's dbsp over the same files. Every result is verified."""

import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

import nexmark
from contenders import BUILT, PEERS, ROOT, TARGET, WORK, Cost, measure
from rig import Rig
from table_figures import changes_in_files, revenue_of_files, verify_revenue

PEER = TARGET / "dbsp/release/dbsp-peer"
EVENTS, CHANGES = 5_000_000, 10_000_000
EVENTS_PER_MILLISECOND = 10
# The events or changes in a transaction of dbsp: the fastest in a `--trial`, or within noise of it.
STEPS = {"q3": 1_000_000, "q4": 100_000, "q5": 300_000, "q7": 300_000, "q9": 100_000, "revenue": 1_000_000}
TRIAL_STEPS = [10_000, 30_000, 100_000, 300_000, 1_000_000]


def build_peer() -> None:
    package = ["--manifest-path", str(PEERS / "dbsp/Cargo.toml"), "--target-dir", str(TARGET / "dbsp")]
    subprocess.run(["cargo", "build", "--release", "--locked", *package], check=True)


def nexmark_events(rig: Rig) -> Path:
    return nexmark.generated(int(EVENTS * rig.scale), rig.build)


def changes(rig: Rig) -> Path:
    return changes_in_files(int(CHANGES * rig.scale))


def ours(name: str, rig: Rig) -> Cost:
    if name == "revenue":
        return revenue_of_files(rig, changes(rig))
    return nexmark.ours(nexmark.queries("nexmark.sql")[name], nexmark_events(rig), rig.folder, rig.build)


def dbsp(name: str, rig: Rig, step: int, our_folder: Path) -> Cost:
    if name == "revenue":
        cost = measure([PEER, name, changes(rig), step], rig.folder)
        verify_revenue("dbsp", [line.split(",") for line in rig.read("stdout").split()], changes(rig))
        return cost
    cost = measure([PEER, name, nexmark_events(rig), step // EVENTS_PER_MILLISECOND], rig.folder)
    # Where Flink writes, which is where `verify` looks.
    (rig.folder / "out/0").mkdir(parents=True)
    (rig.folder / "stdout").rename(rig.folder / "out/0/part-0")
    nexmark.verify(nexmark.queries("nexmark.sql")[name], our_folder, rig.folder)
    return cost


def take_turns(name: str, built: Path, scale: float, steps: list[int]) -> list[Cost]:
    """Our cost, and then dbsp's at each size of step."""
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        rig = Rig(built, built, Path(folder), scale)
        us = rig.within("ours")
        return [ours(name, us), *(dbsp(name, rig.within(str(step)), step, us.folder) for step in steps)]


def median(costs: tuple[Cost, ...]) -> Cost:
    return Cost(
        statistics.median(cost.seconds for cost in costs),
        statistics.median(cost.cpu_seconds for cost in costs),
        statistics.median(cost.mebibytes for cost in costs),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", nargs="*", default=[*STEPS], help="by default all: %(default)s")
    parser.add_argument("--built", type=Path, metavar="DIR", help="measure our programs in this folder, and build only dbsp")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of rows")
    parser.add_argument("--repeat", type=int, default=3, help="each figure is the median of so many runs")
    parser.add_argument("--trial", action="store_true", help=f"run dbsp with steps of each of {TRIAL_STEPS} rows")
    options = parser.parse_args()
    if unknown := set(options.queries) - set(STEPS):
        parser.error(f"the peer has no {sorted(unknown)}")
    WORK.mkdir(parents=True, exist_ok=True)
    if not options.built:
        programs = ["--bin=nexmark", "--bin=nexmark_events", "--bin=revenue"]
        subprocess.run(["cargo", "build", "--release", "--all-features", *programs], cwd=ROOT, check=True)
    build_peer()

    print("| Query | dbsp's step | Our s | dbsp's s | Ratio | Our CPU s | dbsp's CPU s | Our MiB | dbsp's MiB |")
    print("|---" * 9 + "|", flush=True)
    for name in options.queries:
        steps = TRIAL_STEPS if options.trial else [STEPS[name]]
        runs = [take_turns(name, (options.built or BUILT).resolve(), options.scale, steps) for _ in range(options.repeat)]
        us, *theirs = map(median, zip(*runs, strict=True))
        for step, them in zip(steps, theirs, strict=True):
            times = f"{us.seconds:.2f} | {them.seconds:.2f} | {them.seconds / us.seconds:.2f}"
            usage = f"{us.cpu_seconds:.1f} | {them.cpu_seconds:.1f} | {us.mebibytes:,.0f} | {them.mebibytes:,.0f}"
            print(f"| {name} | {step:,} | {times} | {usage} |", flush=True)


if __name__ == "__main__":
    main()
