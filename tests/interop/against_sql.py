"""Running a program to its end through kills, and comparing its CSV output with a query.

`FLOW_TEST_PROFILE=release` takes the programs from that build.
"""

import os
import random
import subprocess

from programs import BUILT

PROGRAMS = BUILT.parent / os.environ.get("FLOW_TEST_PROFILE", "debug")


def run_through_kills(command, folder, whole_run):
    rng, kills = random.Random(1), 0
    while True:
        threads = ["--threads", str(rng.randint(1, 4))]
        with subprocess.Popen(command + threads, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
            try:
                # Later attempts get longer, so that a slow machine gets to the end too.
                errors = process.communicate(timeout=whole_run * (0.05 + rng.uniform(0.05, 0.1) * kills))[1]
            except subprocess.TimeoutExpired:
                process.kill()
                kills += 1
            else:
                assert process.returncode == 0 and kills > 0, errors
                return kills


def assert_same_rows(sql, path, columns, expected):
    """Returns how many there are."""
    found = f"select {columns} from read_csv('{path}', header = true, all_varchar = true)"
    for more, fewer in [(found, expected), (expected, found)]:
        assert sql.sql(f"({more}) except all ({fewer}) limit 3").fetchall() == [], path
    [(rows,)] = sql.sql(f"select count(*) from ({found})").fetchall()
    assert rows > 0
    return rows
