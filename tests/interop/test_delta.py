"""The Delta sink, against the `deltalake` package."""

import datetime
import itertools
import uuid

import pyarrow
import pytest
from deltalake import DeltaTable, write_deltalake
from lake import delta_table, delta_totals
from pipeline import DURABLE, counted, items
from s3_proxy import LOST_ANSWER


def append(pipeline, url, keys, *flags):
    pipeline.write("in.jsonl", items(keys))
    return pipeline.start("--input", "items=in.jsonl", "--output", f"totals={url}", *DURABLE, *flags)


@pytest.mark.parametrize("is_local", [True, False])
def test_appends_beside_another_writer_its_compaction_and_its_checkpoints(sums, prefix, is_local):
    url = f"delta://{sums.folder}/table" if is_local else f"delta+{prefix.url}"
    keys = ["a", "b/c %é"]
    append(sums, url + "?partition=key", keys).ended(0)
    delta_table(url).alter.set_table_properties({"delta.checkpointInterval": "2"})
    append(sums, url, keys).ended(0)
    write_deltalake(delta_table(url), pyarrow.Table.from_pylist([{"key": "theirs", "total": 1}]), mode="append")
    delta_table(url).optimize.compact()
    append(sums, url, keys).ended(0)
    delta_table(url).create_checkpoint()
    for _ in range(2):
        append(sums, url, keys).ended(0)
    assert counted(delta_totals(url)) == dict.fromkeys(keys, 5) | {"theirs": 1}
    assert delta_table(url).to_pyarrow_table(engine="datafusion", filters=[("total", ">", 4)]).num_rows == 2


def test_a_checkpoint_of_ours_stands_for_the_log_before_it(sums):
    url = f"delta://{sums.folder}/table"
    append(sums, url, "a").ended(0)
    delta_table(url).alter.set_table_properties({"delta.checkpointInterval": "3"})
    append(sums, url, "ab").ended(0)
    for version in range(3):
        (sums.folder / f"table/_delta_log/{version:020}.json").unlink()
    append(sums, url, "a").ended(0)
    assert counted(delta_totals(url)) == {"a": 3, "b": 1}
    files = pyarrow.table(delta_table(url).get_add_actions(flatten=True)).to_pylist()
    assert sorted((own["num_records"], own["min.total"], own["max.key"]) for own in files) == [
        (1, 1, "a"),
        (1, 3, "a"),
        (2, 1, "b"),
    ]


def test_every_type_and_new_optional_columns(sums):
    write_deltalake(sums.folder / "table", pyarrow.Table.from_pylist([{"id": 0, "type": 0}]))
    same = {"id": 1, "tiny": -8, "single": 0.5, "flag": True, "text": "é", "colour": "dark_blue", "list": [1, 65535], "type": 9}
    same |= {"uuid": str(uuid.UUID(int=7)), "point": {"x": 1, "label": None}}
    other = {"day": "1969-12-31", "second": "2024-05-01T10:00:00Z", "bytes": [255], "map": {"a": -1}, "any": {"a": 1}}
    sums.write("in.jsonl", [same | other, {"id": 2}])
    sums.run("--input", "kinds=in.jsonl", "--output", "echoed=delta://table", PIPELINE="kinds")
    rows = sorted(DeltaTable(sums.folder / "table").to_pyarrow_table(engine="datafusion").to_pylist(), key=lambda row: row["id"])
    read = {"day": datetime.date(1969, 12, 31), "second": datetime.datetime(2024, 5, 1, 10, tzinfo=datetime.UTC)}
    read |= {"bytes": b"\xff", "map": [("a", -1)], "any": '{"a":1}'}
    assert {name: rows[1][name] for name in same | read} == same | read
    assert [row["text"] for row in rows] == [None, "é", None]


def test_a_version_whose_answer_is_lost_is_not_added_twice(sums, prefix, s3_proxy):
    faults = itertools.cycle([LOST_ANSWER, None])
    s3_proxy.fault = lambda method: next(faults) if method == "PUT" else None
    append(sums, f"delta+{prefix.url}", "aab").ended(0)
    assert counted(delta_totals(f"delta+{prefix.url}")) == {"a": 2, "b": 1}


def test_a_table_with_rules_other_columns_or_another_history_is_refused(sums):
    write_deltalake(sums.folder / "other", pyarrow.Table.from_pylist([{"key": 1, "total": 1}]))
    append(sums, "delta://other", "").ended(1, "does not fit", "`key`")
    append(sums, "delta://table", "a").ended(0)
    sums.start("--input", "items=in.jsonl", "--output", "totals=delta://table", "--data-dir", "new").ended(
        1, "another data folder"
    )
    DeltaTable(sums.folder / "table").alter.add_constraint({"positive": "total > 0"})
    append(sums, "delta://table", "a").ended(1, "a constraint")
