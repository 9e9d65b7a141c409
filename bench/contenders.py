"""How to install and run us and each peer."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
BUILT, WORK, PEERS = TARGET / "release", TARGET / "bench", ROOT / "bench/peers"
FLINK, STREAMS, BYTEWAX = WORK / "flink", WORK / "streams", WORK / "bytewax"


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    mebibytes: float


# From a workload's name, its input and an empty folder, to the cost and the result's lines.
Contender = Callable[[str, Path, Path], tuple[Cost, list[str]]]


def install() -> None:
    pip = [sys.executable, "-m", "pip", "install", "-q", "--upgrade", "--target"]
    subprocess.run([*pip, str(BYTEWAX), "bytewax==0.21.*", "orjson"], check=True)
    for folder, sources in [(FLINK, "Flink*.java"), (STREAMS, "Streams*.java")]:
        maven = ["mvn", "-q", "-B", "-f", str(PEERS / "pom.xml"), "-P", folder.name, "dependency:copy-dependencies"]
        subprocess.run([*maven, f"-DoutputDirectory={folder}"], check=True)
        subprocess.run(["javac", "-proc:none", *java(folder)[1:], "-d", str(folder), *PEERS.glob(sources)], check=True)


def java(peer: Path) -> list[str]:
    return ["java", "-cp", f"{peer}:{peer}/*"]


def measure(command: list[object], folder: Path, **variables: str) -> Cost:
    """GNU time starts the program, because a child of ours would begin with our own peak memory."""
    timed = ["time", "-f", "%U %S %M", "-o", "cost", *map(str, command)]
    with (folder / "stdout").open("w") as out, (folder / "stderr").open("w") as err:
        started = time.perf_counter()
        subprocess.run(timed, cwd=folder, stdout=out, stderr=err, env={**os.environ, **variables}, check=True)
        seconds = time.perf_counter() - started
    user, system, kibibytes = map(float, (folder / "cost").read_text().split())
    return Cost(seconds, user + system, kibibytes / 1024)


def ours(workload: str, data: Path, folder: Path) -> tuple[Cost, list[str]]:
    durable = ["--data-dir", "data"]
    if workload == "join":
        inputs = ["--input", f"hit={data}/hit", "--input", f"action={data}/action", "--output", "joined_action=out.csv"]
        cost = measure([BUILT / "wait_click_join", *inputs, *durable], folder)
        return cost, (folder / "out.csv").read_text().splitlines()[1:]
    program, stream, state = BUILT / "word_count", "words", ["mapper", "word-state"]
    if workload == "retries":
        program, stream, state = BUILT / "retryable_async_request", "event", ["state", "/state"]
    cost = measure([program, "--input", f"{stream}={data}", "--fast-forward", *durable], folder)
    listed = map(json.loads, subprocess.check_output([str(program), "state", *state, *durable], cwd=folder).splitlines())
    return cost, [f"{[*line['key'].values()][0]},{[*line['value'].values()][-1]}" for line in listed]


def plain_loop(_: str, data: Path, folder: Path) -> tuple[Cost, list[str]]:
    (folder / "all.jsonl").write_bytes(b"".join(part.read_bytes() for part in sorted(data.iterdir())))
    return measure([BUILT / "plain_loop", "all.jsonl"], folder), (folder / "stdout").read_text().splitlines()


def flink(workload: str, data: Path, folder: Path) -> tuple[Cost, list[str]]:
    job = "join" if workload == "join" else "words"
    cost = measure([*java(FLINK), "FlinkJobs", job, data, folder / "out", folder], folder)
    return cost, [line for part in folder.glob("out/*/part-*") for line in part.read_text().splitlines()]


def bytewax(_: str, data: Path, folder: Path) -> tuple[Cost, list[str]]:
    variables = {"PYTHONPATH": f"{BYTEWAX}:{PEERS}", "INPUT": str(data), "OUTPUT": "out"}
    subprocess.run([sys.executable, "-m", "bytewax.recovery", ".", "1"], cwd=folder, env={**os.environ, **variables}, check=True)
    cost = measure(
        [sys.executable, "-m", "bytewax.run", "bytewax_words:flow", "-r", ".", "-s", "1", "-b", "0"], folder, **variables
    )
    return cost, (folder / "out").read_text().splitlines()


def installed(workload: str) -> dict[str, Contender]:
    candidates: list[tuple[str, Contender, bool]] = [
        ("Flow for Rust", ours, True),
        ("plain loop", plain_loop, workload in ("words", "keys")),
        ("Flink", flink, workload != "retries" and (FLINK / "FlinkJobs.class").exists()),
        ("Bytewax", bytewax, workload == "words" and BYTEWAX.exists()),
    ]
    return {name: contender for name, contender, applies in candidates if applies}
