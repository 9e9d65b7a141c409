"""Kafka, through windows, to PostgreSQL and rolling files, with kills and outages. It must end exact, and stay flat.

    cargo build --workspace --all-features && target/python/bin/python tests/interop/soak.py [--minutes 30]

The pipeline is killed only in the first half, so that one process has the second to show a leak in.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from confluent_kafka import Producer
from servers import CLIENT, DATABASE, Topic, control, sql, unique

BUILT = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).resolve().parents[2] / "target")) / "debug"
ROWS_PER_SECOND = 1000
KEYS = 200
PARTITIONS = 3
FIRST_TIME = 1_700_000_000
# How much a later figure may be over an earlier one: a share of it, and an amount.
SLACK = {"memory": (0.1, 2 << 20), "disk": (0.5, 1 << 20), "descriptors": (0.0, 8)}

Counts = Counter[tuple[str, int]]


@dataclass
class Sample:
    second: float
    figures: dict[str, int]


class Soak:
    def __init__(self, folder: Path, program: Path) -> None:
        self.folder, self.program = folder, program
        self.topic, self.table = Topic(PARTITIONS), unique("soak")
        sql(f"CREATE TABLE {self.table} (key text, start timestamptz, visits bigint)")
        self.sent: Counts = Counter()
        self.in_parts: Counts = Counter()
        self.failed_sends: list[object] = []
        self.samples: list[Sample] = []
        self.started = time.monotonic()
        self.is_done = threading.Event()
        self.process = self.start("--follow")

    def start(self, until: str) -> subprocess.Popen[bytes]:
        arguments = [
            *("--input", f"visits={self.topic.url}", "--data-dir", "data", until, "--roll-age", "10s"),
            *("--output", f"per_second={DATABASE}?table={self.table}", "--output", "per_minute=out/part-{n}.jsonl"),
        ]
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen([self.program, *arguments], cwd=self.folder, env={"PIPELINE": "visits"}, stderr=log)

    def produce(self) -> None:
        producer = Producer(CLIENT | {"enable.idempotence": True, "message.timeout.ms": 0})
        dice, row = random.Random(1), 0

        def delivered(error: object, _: object) -> None:
            if error:
                self.failed_sends.append(error)

        while not self.is_done.wait(0.05):
            while row < (time.monotonic() - self.started) * ROWS_PER_SECOND:
                key, second = str(dice.randrange(KEYS)), FIRST_TIME + row // ROWS_PER_SECOND - dice.randrange(4)
                value = json.dumps({"key": key, "time": second})
                producer.produce(self.topic.name, value, partition=row % PARTITIONS, on_delivery=delivered)
                self.sent[key, second] += 1
                row += 1
            producer.poll(0)
        if producer.flush(120):
            self.failed_sends.append("the broker did not take the last records")

    def take_parts(self) -> None:
        for part in sorted(self.folder.glob("out/part-*.jsonl")):
            for row in map(json.loads, part.read_text().splitlines()):
                self.in_parts[row["key"], int(datetime.fromisoformat(row["start"]).timestamp())] += row["visits"]
            part.unlink()

    def watch(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            time.sleep(1)
            if self.process.poll() is not None:
                sys.exit(f"the pipeline has ended by itself:\n{(self.folder / 'log').read_text()[-2000:]}")
            self.take_parts()
            process = Path(f"/proc/{self.process.pid}")
            used = subprocess.run(["du", "-sb", self.folder / "data"], capture_output=True, text=True, check=False)
            figures = {
                "memory": int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE"),
                "disk": int(used.stdout.split()[0]),
                "descriptors": len(list((process / "fd").iterdir())),
            }
            self.samples.append(Sample(time.monotonic() - self.started, figures))

    def run(self, seconds: float) -> Counter[str]:
        producing = threading.Thread(target=self.produce, daemon=True)
        producing.start()
        dice, troubles = random.Random(2), Counter[str]()
        while (passed := time.monotonic() - self.started) < seconds:
            self.watch(dice.uniform(0.5, 1.5) * seconds / 90)
            trouble = dice.choice(["kafka", "postgres", *(["pipeline"] * 4 if passed < seconds * 0.47 else ["", ""])])
            troubles[trouble] += 1
            if trouble == "pipeline":
                self.process.kill()
                self.process.wait()
                self.process = self.start("--follow")
            elif trouble:
                control("kill", trouble)
                self.watch(dice.uniform(1, 15))
                control("start", trouble)
        self.is_done.set()
        producing.join()
        self.process.terminate()
        if self.process.wait() or self.start("--finish").wait() or self.failed_sends:
            sys.exit(f"{self.failed_sends[:3]}\n{(self.folder / 'log').read_text()[-2000:]}")
        self.take_parts()
        del troubles[""]
        return troubles

    def is_exact(self) -> bool:
        rows = sql(f"SELECT key, extract(epoch FROM start)::bigint, visits FROM {self.table}")
        by_minute: Counts = Counter()
        for (key, second), count in self.sent.items():
            by_minute[key, second // 60 * 60] += count
        in_table = {(key, second): count for key, second, count in rows}
        print(f"{self.sent.total()} rows gave {len(rows)} windows in the table, and {len(self.in_parts)} in parts")
        return len(rows) == len(in_table) and in_table == self.sent and self.in_parts == by_minute

    def is_flat(self, seconds: float) -> bool:
        def median(name: str, start: float, end: float) -> float:
            return statistics.median(one.figures[name] for one in self.samples if start <= one.second / seconds < end)

        verdicts = []
        for name, (share, amount) in SLACK.items():
            early, late = median(name, 0.6, 0.7), median(name, 0.9, 1.0)
            print(f"{name}, by tenths of the run:", *(round(median(name, tenth / 10, (tenth + 1) / 10)) for tenth in range(10)))
            verdicts.append(late <= early * (1 + share) + amount)
        return all(verdicts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--program", type=Path, default=BUILT / "fixture")
    options = parser.parse_args()
    control("start")
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder), options.program)
        try:
            print("kills:", dict(soak.run(options.minutes * 60)))
        finally:
            soak.process.kill()
        is_exact, is_flat = soak.is_exact(), soak.is_flat(options.minutes * 60)
    print(f"exact: {is_exact}; flat: {is_flat}")
    sys.exit(0 if is_exact and is_flat else 1)


if __name__ == "__main__":
    main()
