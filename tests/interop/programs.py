"""The programs under test, which `cargo build --workspace --all-features` makes."""

import os
import subprocess
import sys
from pathlib import Path

from worker import Companion
from yt import yson

HERE = Path(__file__).resolve().parent
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parents[1] / "target")) / "debug"
TWIN = [sys.executable, str(HERE / "twin.py")]
# A row of the fixture's `kinds`.
EVERY_TYPE = {
    "id": 2**64 - 1,
    "tiny": -1,
    "signed": -(2**63),
    "single": 0.5,
    "double": 1e-300,
    "flag": True,
    "text": "é",
    "bytes": [255],
    "colour": "red",
    "day": "1969-12-31",
    "second": "2024-05-01T09:00:05Z",
    "instant": "2024-05-01T09:00:05.000001Z",
    "span": "PT1H",
    "uuid": "67e55044-10b1-426f-9247-bb680e5fe0c8",
    "list": [1],
    "map": {"a": -1},
    "point": {"x": 1, "label": None},
    "any": {"deep": [True]},
    "type": 3,
}


def run(program, *arguments, pipeline="", cwd=None):
    command = [str(BUILT / program), *map(str, arguments)]
    ended = subprocess.run(command, env={**os.environ, "PIPELINE": pipeline}, cwd=cwd, capture_output=True, timeout=120)
    assert ended.returncode == 0, ended.stderr.decode()
    return ended.stdout


def config_of(program, pipeline=""):
    return yson.loads(run(program, "spec", pipeline=pipeline))


def companion(program="fixture", pipeline="interop", **variables):
    return Companion([str(BUILT / program)], PIPELINE=pipeline, YT_FLOW_MODE="Controller+worker", **variables)
