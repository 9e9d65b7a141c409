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


def run(program, *arguments, pipeline="", cwd=None):
    command = [str(BUILT / program), *map(str, arguments)]
    ended = subprocess.run(command, env={**os.environ, "PIPELINE": pipeline}, cwd=cwd, capture_output=True, timeout=120)
    assert ended.returncode == 0, ended.stderr.decode()
    return ended.stdout


def config_of(program, pipeline=""):
    return yson.loads(run(program, "spec", pipeline=pipeline))


def companion(program="fixture", pipeline="interop", **variables):
    return Companion([str(BUILT / program)], PIPELINE=pipeline, YT_FLOW_MODE="Controller+worker", **variables)
