"""Runs one build's programs in a scratch folder, on cached inputs, and verifies what they leave."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from contenders import WORK, Cost, measure

DURABLE = ["--data-dir", "data"]


@dataclass(frozen=True)
class Digest:
    """Stands for a count of each word: see `bench_data`."""

    words: int
    checksum: int

    @staticmethod
    def parse(text: str) -> "Digest":
        return Digest(*map(int, text.split()))

    def times(self, passes: int) -> "Digest":
        return Digest(self.words, self.checksum * passes % 2**64)


@dataclass(frozen=True)
class Input:
    path: Path
    rows: int
    expected: Digest


@dataclass(frozen=True)
class Rig:
    # The folder of the pipelines that are measured.
    build: Path
    # The folder of the peers and the helpers, which are the same for every build.
    tools: Path
    folder: Path
    scale: float

    def within(self, name: str) -> "Rig":
        (self.folder / name).mkdir()
        return Rig(self.build, self.tools, self.folder / name, self.scale)

    def input(self, kind: str, unscaled_rows: int, seed: int = 1) -> Input:
        rows = max(1, int(unscaled_rows * self.scale))
        path = WORK / "inputs" / f"{kind}-{rows}-{seed}.jsonl"
        digest = path.with_suffix(".digest")
        if not (digest.exists() and path.exists()):
            path.parent.mkdir(exist_ok=True)
            digest.write_bytes(subprocess.check_output([self.tools / "bench_data", kind, str(rows), str(seed), path]))
        return Input(path, rows, Digest.parse(digest.read_text()))

    def command(self, program: str, *arguments: str, **variables: str) -> Cost:
        return measure([self.build / program, *arguments, *DURABLE], self.folder, **variables)

    def word_count(self, path: Path | str, *flags: str, **variables: str) -> Cost:
        return self.command("word_count", "--input", f"words={path}", *flags, **variables)

    def plain_loop(self, data: Input) -> Cost:
        cost = measure([self.tools / "plain_loop", data.path], self.folder)
        self.verify_file("stdout", data.expected)
        return cost

    def run(self, pipeline: str, *arguments: str, **variables: str) -> Cost:
        return self.command("bench_pipelines", *arguments, PIPELINE=pipeline, **variables)

    @contextmanager
    def running(
        self, pipeline: str, *arguments: str, program: str = "bench_pipelines", **variables: str
    ) -> Iterator[subprocess.Popen[bytes]]:
        """Kills it at the end of the block."""
        command = [str(self.build / program), *arguments, *DURABLE]
        environment = {**os.environ, "PIPELINE": pipeline, **variables}
        with (self.folder / "stdout").open("w") as out, (self.folder / "stderr").open("w") as err:
            process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=out, stderr=err)
            try:
                yield process
            finally:
                process.kill()
                process.wait()

    def check_alive(self, process: subprocess.Popen[bytes]) -> None:
        if process.poll() is not None:
            sys.exit(f"a pipeline of {self.build} ended early: {self.read('stderr')}")

    def read(self, name: str) -> str:
        return (self.folder / name).read_text()

    def verify_file(self, name: str, expected: Digest) -> None:
        with (self.folder / name).open("rb") as lines:
            self._verify(lines, expected)

    def verify_state(self, program: str, computation: str, state: str, expected: Digest) -> None:
        command = [str(self.build / program), "state", computation, state, *DURABLE]
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE) as listing:
            self._verify(listing.stdout, expected)

    def verify_word_count(self, expected: Digest) -> None:
        self.verify_state("word_count", "mapper", "word-state", expected)

    def _verify(self, lines: IO[bytes] | None, expected: Digest) -> None:
        found = Digest.parse(subprocess.check_output([self.tools / "bench_data", "digest"], stdin=lines, text=True))
        if found != expected:
            sys.exit(f"{self.build} gave a wrong result: {found}, not {expected}")
