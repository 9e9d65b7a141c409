"""Handing a large data folder over, to the stand-in cluster of `tests/interop`."""

import json
import sys
from collections.abc import Callable

from contenders import ROOT, measure
from figures import Figure
from rig import Rig
from yt import yson

sys.path.append(str(ROOT / "tests/interop"))
from http_proxy import TOKEN, Proxy  # noqa: E402

PIPELINE = "//home/bench/pipeline"


def _config(address: str) -> bytes:
    paths = {f"{role}_path": f"<cluster=main>//home/bench/{role}" for role in ["queue", "consumer"]}
    source = {"source_class_name": "NYT::NFlow::TQueueSource", "parameters": paths}
    reader = {"output_stream_ids": ["words"], "source_streams": {"queue": source}}
    return bytes(yson.dumps({"cluster_url": address, "path": PIPELINE, "spec": {"computations": {"reader": reader}}}))


def hand_over(rig: Rig) -> list[Figure]:
    data = rig.input("keys", 5_000_000)
    config = ["--config", "cluster.yson"]
    with Proxy() as proxy:
        (rig.folder / "cluster.yson").write_bytes(_config(proxy.address))
        measure([rig.build / "word_count", "provision", *config], rig.folder, YT_TOKEN=TOKEN)
        rig.word_count(data.path)
        rig.command("word_count", *config, YT_TOKEN=TOKEN)
        cost = rig.command("word_count", "hand-over", *config, YT_TOKEN=TOKEN)
        reports = rig.read("stderr").count(" rows ")

        with (rig.folder / "moved.jsonl").open("w") as moved:
            for row in proxy.cypress.sorted[f"{PIPELINE}/states"].values():
                value = yson.loads(yson.loads(row, encoding=None)[b"state"][b"payload"])
                print(json.dumps({"key": {"word": value["word"]}, "value": value}), file=moved)
    rig.verify_file("moved.jsonl", data.expected)
    return [
        Figure(f"peak MiB for {data.expected.words:,} keys", cost.mebibytes, "at most 512"),
        Figure("CPU seconds", cost.cpu_seconds),
        Figure("reports of progress", reports),
    ]


WORKLOADS: dict[str, Callable[[Rig], list[Figure]]] = {"hand-over": hand_over}
