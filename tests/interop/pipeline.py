"""A pipeline under test, as a process in a folder of its own."""

import json
import os
import re
import signal
import subprocess
import time
import urllib.request
from collections import defaultdict

from bucket import VARIABLES
from http_proxy import TOKEN
from programs import BUILT

DURABLE = ["--data-dir", "data"]


def eventually(check, seconds=120):
    """The limit is one that only a hang reaches."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def items(keys):
    return [{"key": str(key), "n": 1} for key in keys]


def counted(rows):
    """Each key's last total, which must have come after each lower one, once and in order."""
    totals = defaultdict(int)
    for row in rows:
        totals[row["key"]] += 1
        assert row["total"] == totals[row["key"]], row
    return dict(totals)


class Process:
    def __init__(self, command, folder, environment, log):
        self.log = log
        with log.open("w") as err, log.with_suffix(".out").open("w") as out:
            self.child = subprocess.Popen(command, cwd=folder, env=environment, stdout=out, stderr=err)

    def said(self):
        return self.log.read_text()

    def output(self):
        return self.log.with_suffix(".out").read_text()

    def printed(self):
        return [json.loads(line) for line in self.output().split("\n")[:-1]]

    def until(self, check):
        def alive_and_checked():
            assert self.child.poll() is None, self.said()
            return check()

        return eventually(alive_and_checked)

    def logged(self, pattern):
        return self.until(lambda: re.search(pattern + r"(\S*)\n", self.said()))[1]

    def metric(self, name):
        with urllib.request.urlopen(self.logged("monitoring at ") + "/metrics") as reply:
            return float(re.search(rf"^{re.escape(name)} (\S+)$", reply.read().decode(), re.MULTILINE)[1])

    def ended(self, code, *parts):
        assert self.child.wait(120) == code, self.said()
        for part in parts:
            assert part in self.said()
        return self

    def stop(self):
        self.child.send_signal(signal.SIGTERM)
        return self.ended(0)

    def kill(self):
        self.child.kill()
        return self.ended(-signal.SIGKILL)


class Pipeline:
    def __init__(self, folder, name, program="fixture"):
        self.folder = folder
        self.program = BUILT / program
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("AWS_", "YT_"))}
        self.environment = inherited | VARIABLES | {"PIPELINE": name, "YT_TOKEN": TOKEN}
        self.started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            process.child.kill()
            process.child.wait()

    def start(self, *arguments, **variables):
        log = self.folder / f"run-{len(self.started)}.log"
        self.started.append(Process([self.program, *arguments], self.folder, self.environment | variables, log))
        return self.started[-1]

    def run(self, *arguments, **variables):
        return self.start(*arguments, **variables).ended(0)

    def write(self, name, rows):
        with (self.folder / name).open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)

    def read(self, name):
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def mentions(self, secret):
        """The logs and the files of the data folder that have it."""
        files = [*self.folder.glob("run-*"), *self.folder.glob("data/**/*")]
        return [path for path in files if path.is_file() and secret.encode() in path.read_bytes()]
