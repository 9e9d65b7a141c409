"""The workloads behind the file source's targets: other formats, and many files."""

import os
import resource
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import pyarrow
import pyarrow.json
import pyarrow.parquet
from figures import Figure
from rig import Input, Rig

OPEN_FILES = 1024
ROWS_PER_FILE = 10
IDLE_SECONDS = 20


def _seconds(rig: Rig, path: Path, data: Input) -> float:
    seconds = rig.word_count(path).seconds
    rig.verify_word_count(data.expected)
    return seconds


def _against_plain(rig: Rig, name: str, convert: Callable[[Path, Path], None], target: str) -> list[Figure]:
    data = rig.input("words", 5_000_000)
    converted = rig.folder / name
    convert(data.path, converted)
    plain = _seconds(rig.within("plain"), data.path, data)
    other = _seconds(rig.within("other"), converted, data)
    return [Figure(f"seconds for {data.rows:,} rows", other), Figure("speed against JSON Lines", plain / other, target)]


def _pack(plain: Path, packed: Path) -> None:
    with pyarrow.CompressedOutputStream(str(packed), "zstd") as file:
        file.write(plain.read_bytes())


def _to_parquet(plain: Path, parquet: Path) -> None:
    pyarrow.parquet.write_table(pyarrow.json.read_json(plain), parquet)


def zstd(rig: Rig) -> list[Figure]:
    return _against_plain(rig, "in.jsonl.zst", _pack, "at least 0.8")


def parquet(rig: Rig) -> list[Figure]:
    return _against_plain(rig, "in.parquet", _to_parquet, "at least 1")


def _small_files(rig: Rig, count: int) -> tuple[Path, Input]:
    data = rig.input("words", count * ROWS_PER_FILE)
    folder = rig.folder / "in"
    folder.mkdir()
    with data.path.open("rb") as lines:
        for number, rows in enumerate(iter(lambda: b"".join(islice(lines, ROWS_PER_FILE)), b"")):
            (folder / f"{number:06}.jsonl").write_bytes(rows)
    os.sync()
    return folder, data


def many_files(rig: Rig) -> list[Figure]:
    few, many = rig.within("few"), rig.within("many")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, limits[1]))
    small = _seconds(few, *_small_files(few, 10_000))
    large = _seconds(many, *_small_files(many, 100_000))
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    return [
        Figure("seconds for 10,000 files", small),
        Figure("seconds for 100,000 files", large),
        Figure("time for ten times as many", large / small, "at most 12"),
    ]


def _cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    user, system = fields[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def idle_follow(rig: Rig) -> list[Figure]:
    folder, data = _small_files(rig, 10_000)
    output = rig.folder / "out.jsonl"
    output.touch()
    with rig.running("alone", "--input", f"words={folder}", "--output", f"counts={output}", "--follow") as process:
        while output.read_bytes().count(b"\n") < data.rows:
            rig.check_alive(process)
            time.sleep(0.5)
        # A file that was just written is watched more closely.
        time.sleep(IDLE_SECONDS)
        before = _cpu_seconds(process.pid)
        time.sleep(IDLE_SECONDS)
        rig.check_alive(process)
        used = _cpu_seconds(process.pid) - before
    return [Figure("percent of a core over 10,000 files", 100 * used / IDLE_SECONDS, "at most 2")]


WORKLOADS: dict[str, Callable[[Rig], list[Figure]]] = {
    "zstd": zstd,
    "parquet": parquet,
    "many-files": many_files,
    "idle-follow": idle_follow,
}
