"""Configs as the official runner and the official YSON library read and write them."""

import random
import struct
import subprocess

import pytest
from programs import BUILT, TWIN, config_of, run
from yt import yson


@pytest.mark.parametrize("executable", [None, "/opt/app"])
@pytest.mark.parametrize("vanilla", [{"enable": True, "port_count": 3}, {"enable": True}, {"enable": False}])
def test_the_completed_config_agrees_with_the_python_runners(tmp_path, vanilla, executable):
    config = config_of("word_count")
    config["spec"]["computations"]["reader"]["source_streams"]["source"]["source_class_name"] = "NYT::NFlow::TQueueSource"
    worker = {"count": 1, **{key: value for key, value in vanilla.items() if key != "enable"}}
    config.update(cluster_url="cluster.example", path="//p", vanilla={"enable": vanilla["enable"], "pool": "p", "worker": worker})
    if executable:
        config["spec"]["resources"]["CompanionManager"]["parameters"] = {"entrypoint": {"executable": executable}}
    (tmp_path / "in.yson").write_bytes(yson.dumps(config))
    (tmp_path / "server").write_text('#!/bin/sh\n[ "$1" = --config ] && cat "$2" && rm -r "$(dirname "$2")"\n')
    (tmp_path / "server").chmod(0o755)

    def sent(command):
        return subprocess.run(
            [*command, "--config", "in.yson", "--flow-bin", "server"], cwd=tmp_path, capture_output=True, check=True
        ).stdout

    binary = str(BUILT / "word_count")
    ours = yson.loads(sent([binary]))
    theirs = yson.loads(sent(TWIN).replace(b"py_companion", b"rust_companion").replace(TWIN[1].encode(), binary.encode()))
    if vanilla["enable"]:
        # We add a port for monitoring, unless the config has said how many.
        theirs["vanilla"]["worker"]["port_count"] = vanilla.get("port_count", 4)
    assert ours == theirs


def document(rng, depth):
    def entries():
        return {rng.randbytes(rng.randrange(4)): document(rng, depth - 1) for _ in range(rng.randrange(4))}

    number = struct.unpack("d", rng.randbytes(8))[0]
    scalars = [None, rng.random() < 0.5, rng.randrange(-(2**63), 2**63), yson.YsonUint64(rng.getrandbits(64)), rng.randbytes(5)]
    scalars += [number if number == number else float("inf"), 'é"\\\n\x001'.encode()]
    kind = rng.randrange(4) if depth else 0
    value = (
        [document(rng, depth - 1) for _ in range(rng.randrange(4))]
        if kind == 1
        else entries()
        if kind == 2
        else rng.choice(scalars)
    )
    return yson.to_yson_type(value, attributes=entries(), encoding=None) if kind == 3 else value


@pytest.mark.parametrize("form", ["binary", "text", "pretty"])
def test_random_documents_pass_through_unchanged(tmp_path, form):
    rng = random.Random(1)
    written = yson.dumps({b"extra": [document(rng, 4) for _ in range(1000)]}, yson_format=form, encoding=None)
    (tmp_path / "in.yson").write_bytes(written)

    def canonical(text):
        return yson.dumps(yson.loads(text, encoding=None)[b"extra"], yson_format="binary", encoding=None)

    assert canonical(run("word_count", "spec", "--config", tmp_path / "in.yson")) == canonical(written)
