"""The pages that need a server, each typed into one shell, and the manual's links."""

import os
import re
import socket
import subprocess
from pathlib import Path

from servers import DATABASE, Topic, sql, unique

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def follow(name, ours, for_rust, folder, preamble="", timeout=900):
    """Runs a page with our words for its own. A `text` block is what the commands before it must print."""
    page = re.sub("|".join(map(re.escape, ours)), lambda found: ours[found[0]], (ROOT / "docs" / name).read_text())
    script, expected = ["set -eo pipefail", "trap 'jobs -p | xargs -r kill' EXIT", preamble], {}
    for number, (language, block) in enumerate(BLOCK.findall(page)):
        if language == "rust":
            script.append(for_rust(number, block))
        elif language == "sh":
            script.append(f"{{ {block}}} >{folder}/{number}.out")
        else:
            expected[number - 1] = block.strip()
    subprocess.run(["timeout", str(timeout), "bash", "-c", "\n".join(script)], cwd=folder, check=True)
    assert {number: (folder / f"{number}.out").read_text().strip() for number in expected} == expected
    return len(expected)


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
    assert follow("tutorial.md", ours, lambda _, block: f"cat >>src/main.rs <<'RUST'\n{block}RUST", tmp_path) == 4
    assert any("1 passed" in printed.read_text() for printed in tmp_path.glob("*.out"))


def test_the_recipe_keeps_a_join_current_and_leaves_no_slot(postgres, tmp_path):
    database = unique("shop")
    ours = {"postgres://app@localhost/shop": f"{DATABASE.rpartition('/')[0]}/{database}"}
    preamble = f"export PATH={ROOT}/tests/cookbook/path:$PATH COOKBOOK={TARGET}/debug/cookbook"
    slots = "FROM pg_replication_slots WHERE database = %s"

    def choose(number, _):
        return f"export PROGRAM=postgres-join:{number}"

    sql(f"CREATE DATABASE {database}")
    try:
        assert follow("cookbook/postgres-join.md", ours, choose, tmp_path, preamble, timeout=120) == 2
        assert sql(f"SELECT slot_name {slots}", database) == []
    finally:
        sql(f"SELECT pg_terminate_backend(active_pid, 10000) {slots}", database)
        sql(f"DROP DATABASE {database} WITH (FORCE)")


def test_every_link_of_the_manual_leads_to_a_file_and_a_heading():
    def prose(page):
        return BLOCK.sub("", page.read_text())

    def anchors(page):
        headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        (page, (page.parent / path if path else page), anchor)
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    ]
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert links and not broken
