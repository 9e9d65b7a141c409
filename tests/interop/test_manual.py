"""The tutorial, typed into one shell. A `text` block is what the commands before it must print."""

import os
import re
import socket
import subprocess
from pathlib import Path

from servers import DATABASE, Topic, sql

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_every_block_of_the_tutorial_does_what_it_says(kafka, postgres, tmp_path):
    sql("DROP TABLE IF EXISTS revenue")
    # The lock file and the target folder spare the build its dependencies.
    prepare = f"cp {ROOT}/Cargo.lock .; ln -s {TARGET} target; : >src/main.rs"
    ours = {
        "--git URL_OF_THIS_REPOSITORY": f"--path {ROOT}/flow-runtime; {prepare}",
        "kafka://localhost:9092/orders": Topic().url,
        "kafka://localhost:9092/payments": Topic().url,
        "postgres://app@localhost/shop": DATABASE,
        "8080": str(free_port()),
    }
    page = re.sub("|".join(map(re.escape, ours)), lambda found: ours[found[0]], (ROOT / "docs/tutorial.md").read_text())

    script, expected = ["set -eo pipefail", "trap 'jobs -p | xargs -r kill' EXIT"], {}
    for number, (language, block) in enumerate(re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)):
        if language == "rust":
            script.append(f"cat >>src/main.rs <<'RUST'\n{block}RUST")
        elif language == "sh":
            script.append(f"{{ {block}}} >{tmp_path}/{number}.out")
        else:
            expected[number - 1] = block.strip()
    subprocess.run(["bash", "-c", "\n".join(script)], cwd=tmp_path, check=True, timeout=900)

    assert len(expected) == 4
    assert {number: (tmp_path / f"{number}.out").read_text().strip() for number in expected} == expected
    assert any("1 passed" in printed.read_text() for printed in tmp_path.glob("*.out"))
