"""A data folder that is restored from its replica, and a replica that fails."""

import json
import shutil
import urllib.request

import pytest
from pipeline import DURABLE, counted, items
from s3_proxy import NO_CONDITIONS
from servers import PASSWORD

FLAGS = ["--input", "items=in.jsonl", "--output", "totals=out.jsonl", *DURABLE, "--replica"]


def test_a_restore_of_many_commits_and_of_large_ones(sums):
    for turn in range(4):
        sums.write("in.jsonl", items(f"{key:01000}" for key in range(turn, 10_000)))
        said = sums.run(*FLAGS, "replica").said()
        assert ("restoring the data folder" in said) == (turn > 0)
        shutil.rmtree(sums.folder / "data")
    assert sum(counted(sums.read("out.jsonl")).values()) == 40_000 - 6
    uploaded_by_each_run = 20 << 20
    assert sum(path.stat().st_size for path in sums.folder.glob("replica/*/*")) < 3 * uploaded_by_each_run


@pytest.mark.parametrize("damage", ["changed", "cut", "gap", "end"])
def test_a_damaged_replica_is_refused_and_restores_nothing(sums, damage):
    for _ in range(2):
        sums.write("in.jsonl", items("ab"))
        sums.run(*FLAGS, "replica")
    shutil.rmtree(sums.folder / "data")
    log = sorted(sums.folder.glob("replica/log/*"))
    victim = log[-1 if damage == "end" else len(log) // 2]
    whole = victim.read_bytes()
    if damage in ("gap", "end"):
        victim.unlink()
    else:
        victim.write_bytes(whole[:-1] if damage == "cut" else whole[:20] + bytes([whole[20] ^ 1]) + whole[21:])
    sums.start(*FLAGS, "replica").ended(1, "it is damaged")
    victim.write_bytes(whole)
    sums.write("in.jsonl", items("a"))
    sums.run(*FLAGS, "replica")
    assert counted(sums.read("out.jsonl")) == {"a": 3, "b": 2}


def test_a_folder_may_get_a_replica_later_or_run_without_it_for_a_while(sums):
    for flags in (FLAGS[:-1], [*FLAGS, "replica"]) * 2:
        sums.write("in.jsonl", items("a"))
        sums.run(*flags)
    shutil.rmtree(sums.folder / "data")
    sums.write("in.jsonl", items("a"))
    sums.run(*FLAGS, "replica")
    assert counted(sums.read("out.jsonl")) == {"a": 5}
    sums.run("--input", "items=in.jsonl", "--data-dir", "other")
    sums.start("--input", "items=in.jsonl", "--data-dir", "other", "--replica", "replica").ended(1, "the data folder has others")


@pytest.mark.parametrize(("fault", "shown"), [("SlowDown", "503 SlowDown"), ("ExpiredToken", "expired")])
def test_an_outage_is_shown_and_nothing_is_published_meanwhile(sums, prefix, s3_proxy, fault, shown):
    sums.write("in.jsonl", items("a"))
    process = sums.start(*FLAGS, prefix.url, "--follow", "--listen", "0", "--stuck-after", "1s")
    process.until(lambda: sums.read("out.jsonl"))
    s3_proxy.fault = lambda _: fault
    sums.write("in.jsonl", items("a"))

    def holdups():
        with urllib.request.urlopen(process.logged("monitoring at ") + "/page/metrics") as reply:
            return [own["message"] for own in json.load(reply)["metrics"]["holdups"] if own["kind"] == "replica"]

    assert shown in process.until(holdups)[0]
    assert len(sums.read("out.jsonl")) == 1
    s3_proxy.fault = lambda _: None
    process.until(lambda: counted(sums.read("out.jsonl")) == {"a": 2})
    assert f"replica {prefix.url}: at commit" in sums.run("status", *DURABLE).log.with_suffix(".out").read_text()
    process.stop()
    assert sums.mentions(PASSWORD) == []


def test_a_server_with_no_conditional_puts_is_refused(sums, prefix, s3_proxy):
    s3_proxy.fault = lambda _: NO_CONDITIONS
    sums.write("in.jsonl", items("a"))
    sums.start(*FLAGS, prefix.url).ended(1, "If-None-Match")
