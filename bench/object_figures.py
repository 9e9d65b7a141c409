"""The workloads behind the targets of S3 and of a replica, against the server of `tests/servers`."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from contenders import ROOT
from figures import Figure
from rig import Rig

sys.path.append(str(ROOT / "tests/interop"))
from bucket import VARIABLES, Prefix  # noqa: E402
from s3_proxy import S3Proxy  # noqa: E402
from servers import control  # noqa: E402

SECONDS_A_DAY = 86_400
WATCHED_SECONDS = 10


@contextmanager
def _prefix() -> Iterator[Prefix]:
    control("start", "s3")
    os.environ.update(VARIABLES)
    prefix = Prefix()
    try:
        yield prefix
    finally:
        for key in prefix.keys():
            prefix.delete(key)


def reading(rig: Rig) -> list[Figure]:
    data = rig.input("words", 5_000_000)
    with _prefix() as prefix, data.path.open("rb") as lines:
        for number, rows in enumerate(iter(lambda: lines.readlines(16 << 20), [])):
            prefix.put(f"{number:04}.jsonl", b"".join(rows))
        seconds = []
        for name, path in [("disk", str(data.path)), ("s3", prefix.url)]:
            own = rig.within(name)
            seconds.append(own.word_count(path).seconds)
            own.verify_word_count(data.expected)
    return [Figure("speed from S3 against the disk", seconds[0] / seconds[1], "at least 0.7")]


def replica(rig: Rig) -> list[Figure]:
    figures = []
    for kind in ("words", "keys"):
        data = rig.input(kind, 5_000_000)
        alone, replicated = rig.within(f"{kind}-alone"), rig.within(f"{kind}-replicated")
        with _prefix() as prefix:
            without = alone.word_count(data.path)
            cost = replicated.word_count(data.path, "--replica", prefix.url)
        replicated.verify_word_count(data.expected)
        figures.append(Figure(f"speed of `{kind}` with a replica, against none", without.seconds / cost.seconds, "at least 0.7"))
    return figures


def _download(prefix: Prefix) -> int:
    return sum(len(prefix.get(key)) for key in prefix.keys())


def restore(rig: Rig) -> list[Figure]:
    """A backup has each entry once. As each row has a new key, that is also what has changed."""
    data = rig.input("keys", 25_000_000)
    with _prefix() as prefix, _prefix() as backup, S3Proxy() as proxy:
        rig.word_count(data.path, "--replica", prefix.url, AWS_ENDPOINT_URL=proxy.url)
        rig.command("word_count", "backup", backup.url)
        started = time.perf_counter()
        size = _download(backup)
        download = time.perf_counter() - started
        shutil.rmtree(rig.folder / "data")
        cost = rig.word_count(data.path, "--replica", prefix.url)
    rig.verify_word_count(data.expected)
    return [
        Figure("uploads against the bytes that changed", proxy.uploaded_bytes / size, "at most 3"),
        Figure(f"seconds to restore {size / 1e6:,.0f} MB", cost.seconds),
        Figure("that time against a plain download", cost.seconds / download),
        Figure("its peak MiB", cost.mebibytes),
    ]


def requests(rig: Rig) -> list[Figure]:
    figures = []
    path = rig.folder / "in.jsonl"
    path.touch()
    with _prefix() as prefix, S3Proxy() as proxy:
        flags = ["--input", f"words={path}", "--output", "counts=/dev/null", "--follow", "--replica", prefix.url]
        with rig.running("alone", *flags, AWS_ENDPOINT_URL=proxy.url) as process, path.open("a") as file:
            time.sleep(2)
            for name, text in [("idle", ""), ("at 100 rows a second", '{"word":"a"}\n')]:
                proxy.requests.clear()
                started = time.monotonic()
                while (seconds := time.monotonic() - started) < WATCHED_SECONDS:
                    print(text, end="", file=file, flush=True)
                    time.sleep(0.01)
                rig.check_alive(process)
                reads = proxy.requests["GET"] + proxy.requests["HEAD"]
                figures.append(
                    Figure(f"writes and lists a day, {name}", (proxy.requests.total() - reads) * SECONDS_A_DAY / seconds)
                )
                figures.append(Figure(f"reads a day, {name}", reads * SECONDS_A_DAY / seconds))
    return figures


WORKLOADS: dict[str, Callable[[Rig], list[Figure]]] = {
    "s3": reading,
    "replica": replica,
    "restore": restore,
    "replica-requests": requests,
}
