"""The real logrotate, in each of its modes, beside a run and while the run is down."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from programs import BUILT, run

# A forced rotation would come to the same name twice in a day.
DATED = ["dateext", "dateformat -%Y%m%d-%s"]
MODES = [
    [making, *packing, *naming]
    for making in ["create", "copytruncate"]
    for packing in [[], ["compress"], ["compress", "delaycompress"]]
    for naming in [[], DATED]
]
INPUTS = ["logs/app.jsonl", "logs", "logs/app.jsonl*", "logs/*.jsonl"]


class Log:
    """Each row has its number as its key."""

    def __init__(self, folder, mode, watched):
        self.folder = folder
        self.mode = mode
        self.path = folder / "logs/app.jsonl"
        self.path.parent.mkdir(parents=True)
        self.written = 0
        self.arguments = ["--input", f"items={watched}", "--output", "totals=out.jsonl", "--data-dir", "data"]
        (folder / "rotate.conf").write_text("\n".join([f"{self.path} {{", "rotate 20", *mode, "}\n"]))
        (folder / "rotate.conf").chmod(0o644)

    def append(self, count):
        with self.path.open("a") as file:
            file.writelines(f'{{"key":"{number}","n":1}}\n' for number in range(self.written, self.written + count))
        self.written += count

    def rotate(self):
        if "dateext" in self.mode:
            time.sleep(1.01)
        subprocess.run(["logrotate", "--force", "--state", "rotate.state", "rotate.conf"], cwd=self.folder, check=True)

    def read(self):
        output = self.folder / "out.jsonl"
        lines = output.read_text().split("\n")[:-1] if output.exists() else []
        return [int(json.loads(line)["key"]) for line in lines]

    def catch_up(self):
        run("fixture", *self.arguments, "--until-caught-up", pipeline="sums", cwd=self.folder)

    @contextmanager
    def followed(self):
        """Gives a function that waits until all rows so far are read, and kills the run at the end."""
        command = [BUILT / "fixture", *self.arguments, "--follow"]
        environment = {**os.environ, "PIPELINE": "sums"}
        with subprocess.Popen(command, cwd=self.folder, env=environment, stderr=subprocess.PIPE, text=True) as process:

            def wait():
                deadline = time.monotonic() + 60
                while len(self.read()) < self.written:
                    assert process.poll() is None, process.stderr.read()
                    assert time.monotonic() < deadline, f"{self.folder} has {len(self.read())} of {self.written} rows"
                    time.sleep(0.02)

            try:
                yield wait
            finally:
                process.kill()


def while_down(log):
    log.append(3)
    log.catch_up()
    for rotations in [1, 3, 1]:
        for _ in range(rotations):
            log.append(1000)
            log.rotate()
        if rotations > 1:
            log.append(2)
        log.catch_up()
        assert log.read() == list(range(log.written)), log.folder


def beside_a_run(log):
    log.append(3)
    with log.followed() as wait:
        wait()
        for count in [1, 5000, 2]:
            log.append(count)
            log.rotate()
            log.append(count)
            wait()
        for _ in range(2):
            log.append(7)
            log.rotate()
        wait()
    log.append(1)
    log.catch_up()
    assert sorted(log.read()) == list(range(log.written)), log.folder


@pytest.mark.parametrize("scenario", [while_down, beside_a_run])
@pytest.mark.parametrize("watched", INPUTS)
def test_every_row_is_read_once_in_every_mode(tmp_path, watched, scenario):
    logs = [Log(tmp_path / "-".join(word.split()[0] for word in mode), mode, watched) for mode in MODES]
    # A scenario mostly waits.
    with ThreadPoolExecutor(len(logs)) as pool:
        list(pool.map(scenario, logs))
