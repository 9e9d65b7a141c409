"""Our engine drives the official SDK's companion, to the same results as with our own code."""

import json
import random
import shlex

import pytest
from programs import EVERY_TYPE, TWIN, config_of, run
from yt import yson

COMPANION = ["--companion", shlex.join(TWIN)]


def test_sources_timers_visits_joins_and_resources(tmp_path):
    rng = random.Random(1)
    sales = [f"s{rng.randrange(9)} p{rng.randrange(5)} {1000 + n // 4} {rng.randrange(4)}\n" for n in range(2500)]
    (tmp_path / "sales.txt").write_text("".join(sales))
    (tmp_path / "prices.csv").write_text("product,price\np1,30\np2,7\n")
    config = config_of("fixture", "interop")
    resources, computations = config["spec"]["resources"], config["spec"]["computations"]
    resources["base"] = yson.loads(yson.dumps(resources["tax"]))
    resources["tax"]["dependencies"]["base"] = {"controller": False}
    resources["base"]["parameters"]["rate"], resources["tax"]["parameters"]["rate"] = 100, 5
    config["dynamic_spec"] = {"computations": {"pricer": {"parameters": {"discount": 1}}}}
    (tmp_path / "ours.yson").write_bytes(yson.dumps(config))
    # The Python SDK can join only on a computation's own key.
    pricer = computations["pricer"]
    pricer["group_by_schema"] = pricer["external_state_joiners"]["/prices"].pop("join_on")["key_schema_override"]
    del computations["records"]
    (tmp_path / "theirs.yson").write_bytes(yson.dumps(config))
    schemas = []
    for name, column, kind in [("parser", "line", "string"), ("/prices", "price", "int64"), ("/revenue", "revenue", "int64")]:
        (tmp_path / column).write_text(f"[{{name={column}; type={kind}}}]")
        schemas += ["--schema", f"{name}={column}"]

    def results(program, name, *extra):
        inputs = ["--input", "parser=sales.txt", "--table", "/prices=prices.csv", "--data-dir", name]
        reports = run(program, "--config", f"{name}.yson", *inputs, *extra, pipeline="interop", cwd=tmp_path)
        return sorted(reports.splitlines()), run(program, "state", "books", "/revenue", "--data-dir", name, cwd=tmp_path)

    ours = results("fixture", "ours")
    assert len(ours[0]) > 60 and ours == results("flow-local", "theirs", *COMPANION, *schemas)


def test_every_column_type(tmp_path):
    (tmp_path / "in.jsonl").write_text(json.dumps(EVERY_TYPE))
    (tmp_path / "spec.yson").write_bytes(run("fixture", "spec", pipeline="kinds"))
    echoed = run("flow-local", "--config", "spec.yson", "--input", "kinds=in.jsonl", *COMPANION, cwd=tmp_path)
    assert json.loads(echoed) == EVERY_TYPE


def test_each_sdk_goes_on_from_the_state_of_the_other(tmp_path):
    (tmp_path / "spec.yson").write_bytes(run("word_count", "spec"))
    for program, extra in [("flow-local", COMPANION), ("word_count", []), ("flow-local", COMPANION)]:
        with open(tmp_path / "in.txt", "a") as words:
            words.write("привет\nflow\nflow\n")
        run(program, "--config", "spec.yson", "--input", "words=in.txt", "--data-dir", "data", *extra, cwd=tmp_path)
    lines = run("flow-local", "state", "mapper", "word-state", "--data-dir", "data", cwd=tmp_path).splitlines()
    assert [json.loads(line)["value"] for line in lines] == [{"word": "flow", "count": 6}, {"word": "привет", "count": 3}]


def test_a_spec_as_other_sdks_write_it(tmp_path):
    """It has no `streams`, a constant key, a C++ function's name, and settings for the companion."""
    config = config_of("word_count")
    del config["spec"]["streams"]
    config["spec"]["computations"]["mapper"].update(
        group_by_schema=[{"name": "hash", "type": "uint64", "required": True, "expression": "0u"}],
        processing_function="My::TCount",
    )
    config["spec"]["computations"]["teller"] = {
        "computation_class_name": "NYT::NFlow::NCompanion::TSwiftOrderedSourceCompanionComputation",
        "source_streams": {"inbox": {"source_class_name": "NYT::NFlow::TQueueSource"}},
        "output_stream_ids": ["told"],
    }
    config["vanilla"] = {"enable": True, "node_config": {"companion": {"http_client_config": {"max_redirect_count": 7}}}}
    for name, text in [
        ("spec", yson.dumps(config)),
        ("word", b"[{name=word; type=string}]"),
        ("text", b"[{name=text; type=string}]"),
    ]:
        (tmp_path / f"{name}.yson").write_bytes(text)
    (tmp_path / "in.txt").write_text("a\nb\n")

    options = ["--config", "spec.yson", "--input", "words=in.txt", "--input", "inbox=in.txt", "--data-dir", "data", *COMPANION]
    with pytest.raises(AssertionError, match="pass --schema words=FILE"):
        run("flow-local", *options, cwd=tmp_path)
    schemas = [f"--set=run.schema.{name}.yson" for name in ["words=word", "told=text", "inbox=text"]]
    assert run("flow-local", *options, *schemas, cwd=tmp_path).count(b"max_redirect_count") == 2
    assert (
        json.loads(run("flow-local", "state", "mapper", "word-state", "--data-dir", "data", cwd=tmp_path))["value"]["count"] == 2
    )
    assert b"rust_companion" not in run("flow-local", "spec", "--config", "spec.yson", *schemas, cwd=tmp_path)
