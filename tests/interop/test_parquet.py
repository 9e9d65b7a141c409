"""Parquet files go both ways between us and pyarrow or DuckDB, through a pipeline that only copies rows."""

import json
import subprocess
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from programs import BUILT, run
from yt import yson


def optional(item):
    return {"type_name": "optional", "item": item}


def list_of(item):
    return {"type_name": "list", "item": item}


def dict_of(key, value):
    return {"type_name": "dict", "key": key, "value": value}


def struct(**members):
    return {"type_name": "struct", "members": [{"name": name, "type": ty} for name, ty in members.items()]}


def decimal(precision, scale):
    return {"type_name": "decimal", "precision": precision, "scale": scale}


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def required(ty, name="element"):
    return pa.field(name, ty, nullable=False)


MILLIS = pa.timestamp("ms", "UTC")
MICROS = pa.timestamp("us", "UTC")
ID = UUID("67e55044-10b1-426f-9247-bb680e5fe0c8")

# Our type, Arrow's, and some values.
COLUMNS = {
    **{f"int{n}": (f"int{n}", pa.type_for_alias(f"int{n}"), [-(2 ** (n - 1)), 2 ** (n - 1) - 1]) for n in (8, 16, 32, 64)},
    **{f"uint{n}": (f"uint{n}", pa.type_for_alias(f"uint{n}"), [0, 2**n - 1]) for n in (8, 16, 32, 64)},
    "float": ("float", pa.float32(), [0.5, -(2.0**100), float("inf")]),
    "double": ("double", pa.float64(), [0.1, 5e-324, float("-inf")]),
    "boolean": ("boolean", pa.bool_(), [True, False]),
    "string": ("string", pa.binary(), [b"", b"\xff\x00a"]),
    "utf8": ("utf8", pa.string(), ["", 'é "q"\n']),
    "json": ("json", pa.json_(), ['{"a":[1]}']),
    "any": ("any", pa.json_(), ['{"a":[true,1.5,"x",null]}', '"7"', "7"]),
    "uuid": ("uuid", pa.uuid(), [ID]),
    "small": (decimal(9, 2), pa.decimal128(9, 2), [Decimal("-9999999.99"), Decimal("0.10")]),
    "money": (decimal(18, 2), pa.decimal128(18, 2), [Decimal("1234567890123456.78"), Decimal("-0.01")]),
    "large": (decimal(35, 10), pa.decimal128(35, 10), [Decimal("-" + "9" * 25 + "." + "9" * 10), Decimal("1.5")]),
    "date": ("date", pa.date32(), [date(1970, 1, 1), date(2105, 12, 31)]),
    "date32": ("date32", pa.date32(), [date(1, 1, 1), date(1969, 12, 31)]),
    "datetime": ("datetime", MILLIS, [utc(2024, 5, 1, 9, 0, 5)]),
    "datetime64": ("datetime64", MILLIS, [utc(1900, 1, 1, 0, 0, 1)]),
    "timestamp": ("timestamp", MICROS, [utc(2024, 5, 1, 9, 0, 5, 1)]),
    "timestamp64": ("timestamp64", MICROS, [utc(1969, 12, 31, 23, 59, 59, 999999)]),
    "interval": ("interval", pa.duration("us"), [timedelta(days=2, milliseconds=5), timedelta(0)]),
    "interval64": ("interval64", pa.duration("us"), [timedelta(days=60_000)]),
    "list": (list_of(optional("int64")), pa.list_(pa.int64()), [[], [1, None, 3], [None]]),
    "lists": (list_of(list_of("utf8")), pa.list_(required(pa.list_(required(pa.string())))), [[[], ["a", "b"], ["c"]], [[]]]),
    "dict": (dict_of("utf8", optional("int32")), pa.map_(pa.string(), pa.int32()), [[("a", 1), ("b", None)], []]),
    "tuple": (
        {"type_name": "tuple", "elements": [{"type": "int32"}, {"type": optional("utf8")}]},
        pa.struct([required(pa.int32(), "0"), ("1", pa.string())]),
        [{"0": 1, "1": "a"}, {"0": 2, "1": None}],
    ),
    "deep": (
        list_of(
            optional(struct(at=optional("date"), prices=optional(dict_of("int32", optional(list_of(optional(decimal(9, 2))))))))
        ),
        pa.list_(pa.struct([("at", pa.date32()), ("prices", pa.map_(pa.int32(), pa.list_(pa.decimal128(9, 2))))])),
        [
            [{"at": date(2024, 1, 1), "prices": [(1, [Decimal("1.50"), None]), (2, None), (3, [])]}, None],
            [{"at": None, "prices": None}, {"at": None, "prices": []}],
        ],
    ),
}
TYPES = {"id": "int64", **{name: optional(ty) for name, (ty, _, _) in COLUMNS.items()}}
INTERVALS = ["interval", "interval64"]
ROWS = 700


def expected_table():
    arrays = {"id": pa.array(range(ROWS))}
    for name, (_, arrow_type, values) in COLUMNS.items():
        values = [value.bytes if isinstance(value, UUID) else value for value in [*values, None]]
        arrays[name] = pa.array([values[row % len(values)] for row in range(ROWS)], arrow_type)
    return pa.table(arrays)


def as_json(value):
    match value:
        case bytes():
            return list(value)
        case timedelta():
            return f"PT{value.total_seconds():f}S"
        case date():
            return value.isoformat()
    return str(value)


def json_row(row):
    row["any"] = row["any"] and json.loads(row["any"])
    row["tuple"] = row["tuple"] and list(row["tuple"].values())
    for name in ("float", "double"):
        row[name] = row[name] and repr(row[name])
    return json.dumps(row, default=as_json) + "\n"


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """Copies a file with the given types, and gives the standard output, or the error if `fails`."""
    monkeypatch.chdir(tmp_path)

    def copy_file(source, types, *flags, fails=False):
        reader = {
            "computation_class_name": "NYT::NFlow::TSwiftPassthroughOrderedSourceComputation",
            "output_stream_ids": ["rows"],
            "source_streams": {"source": {}},
        }
        schema = [{"name": name, "type_v3": ty} for name, ty in types.items()]
        spec = {"spec": {"computations": {"reader": reader}, "streams": {"rows": {"schema": schema}}}}
        (tmp_path / "spec.yson").write_bytes(yson.dumps(spec))
        command = [BUILT / "flow-local", "--config", "spec.yson", "--input", f"rows={source}", *flags]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert ended.returncode == int(fails), ended.stderr
        return ended.stderr if fails else ended.stdout

    return copy_file


@pytest.fixture
def as_text(copy, tmp_path):
    """What we print for the expected table when it comes as JSON Lines."""
    (tmp_path / "in.jsonl").write_text("".join(map(json_row, expected_table().to_pylist())))
    return copy("in.jsonl", TYPES)


def values(printed):
    return [next(iter(json.loads(line, parse_float=str).values())) for line in printed.splitlines()]


def with_plain_intervals(table):
    for name in INTERVALS:
        table = table.set_column(table.column_names.index(name), name, table[name].cast(pa.int64()))
    return table


@pytest.mark.parametrize("output", ["out.parquet", "out/{n}.parquet"])
def test_they_read_ours(copy, as_text, output):
    copy("in.jsonl", TYPES, "--output", f"rows={output}", "--roll-size", "20kB")
    source = output.removesuffix("/{n}.parquet")
    expected = with_plain_intervals(expected_table())

    ours = pq.read_table(source).sort_by("id")
    assert ours.schema.types == expected.schema.types
    assert ours.to_pylist() == expected.to_pylist()

    duck = duckdb.connect()
    duck.register("expected", expected)
    query = f"select * from '{output.replace('{n}', '*')}'"
    assert duck.sql(f"select count(*) from ({query})").fetchall() == [(ROWS,)]
    assert duck.sql(f"select count(*) from ({query} except all select * from expected)").fetchall() == [(0,)]

    assert sorted(copy(source, TYPES).splitlines()) == sorted(as_text.splitlines())


def test_they_read_a_file_that_later_runs_added_to(copy, tmp_path):
    for word in ["a", "b", "c"]:
        with open(tmp_path / "in.txt", "a") as words:
            print(word, file=words)
        copy("in.txt", {"word": "utf8"}, "--output", "rows=out.parquet", "--data-dir", "data")
    assert pq.read_table("out.parquet")["word"].to_pylist() == ["a", "b", "c"]
    assert duckdb.sql("select word from 'out.parquet' where word > 'a'").fetchall() == [("b",), ("c",)]


@pytest.mark.parametrize(
    "options",
    [
        *({"compression": codec} for codec in ["none", "snappy", "gzip", "zstd", "lz4", "brotli"]),
        {"data_page_version": "2.0", "use_dictionary": False, "write_page_checksum": True},
        {"store_decimal_as_integer": True, "use_compliant_nested_type": False},
        {"use_deprecated_int96_timestamps": True},
        {
            "use_dictionary": False,
            "column_encoding": {"id": "DELTA_BINARY_PACKED", "utf8": "DELTA_BYTE_ARRAY", "double": "BYTE_STREAM_SPLIT"},
        },
    ],
    ids=str,
)
def test_we_read_those_of_pyarrow(copy, as_text, options):
    table = expected_table()
    table = table.select(table.column_names[::-1]).append_column("unused", table["deep"])
    pq.write_table(table, "in.parquet", row_group_size=300, data_page_size=100, write_batch_size=50, **options)
    assert copy("in.parquet", TYPES) == as_text


@pytest.mark.parametrize("options", ["uncompressed", "snappy", "gzip", "zstd", "lz4", "brotli", "zstd, parquet_version v2"])
def test_we_read_those_of_duckdb(copy, as_text, options):
    duck = duckdb.connect()
    duck.register("expected", expected_table())
    duck.sql(f"copy expected to 'in.parquet' (compression {options})")
    assert copy("in.parquet", TYPES) == as_text


@pytest.mark.parametrize(
    ("array", "ty", "expected"),
    [
        (pa.array([1_714_554_005_000_001_999], pa.timestamp("ns")), "timestamp", "2024-05-01T09:00:05.000001Z"),
        (pa.array([utc(2024, 5, 1)], MICROS), "utf8", "2024-05-01T00:00:00Z"),
        (pa.array([date(2024, 5, 1)]), "datetime", "2024-05-01T00:00:00Z"),
        (pa.array(["2024-05-01 09:00"]), "datetime", "2024-05-01T09:00:00Z"),
        (pa.array([time(9, 30)], pa.time32("ms")), "utf8", "09:30:00"),
        *((pa.array([timedelta(seconds=-90)], pa.duration(unit)), "interval", "-PT1M30S") for unit in ["s", "ms", "ns"]),
        (pa.array([-1.5]).cast(pa.float16()), "double", "-1.5"),
        (pa.array([3.0]), "int8", 3),
        (pa.array([3], pa.int8()), "double", "3.0"),
        (pa.array([19.9]), decimal(9, 2), "19.90"),
        (pa.array([Decimal("-1.5")], pa.decimal256(50, 1)), decimal(9, 2), "-1.50"),
        (pa.array(["a"]).dictionary_encode(), "utf8", "a"),
        (pa.array([str(ID)]), "uuid", str(ID)),
        (pa.array([None]), optional("int8"), None),
        (pa.array([{"a": [1], "b": "x"}]), "any", {"a": [1], "b": "x"}),
        (pa.array([{"A": 1, "b": 2}]), struct(a="int8", c=optional("utf8")), {"a": 1, "c": None}),
    ],
)
def test_values_take_the_type_of_their_column(copy, array, ty, expected):
    pq.write_table(pa.table({"x": array}), "in.parquet")
    assert values(copy("in.parquet", {"x": ty})) == [expected]


@pytest.mark.parametrize(
    ("array", "ty", "cause"),
    [
        (pa.array([300]), "int8", "out of range"),
        (pa.array([-1]), "uint64", "out of range"),
        (pa.array([1.5]), "int64", "expected int64"),
        (pa.array([None], pa.int8()), "int8", "a value is required"),
        (pa.array([b"\xff"]), "utf8", "not UTF-8"),
        (pa.array([Decimal("0.001")]), decimal(9, 2), "more digits"),
        (pa.array([5]), "interval", "unit"),
        (pa.array([utc(2024, 5, 1)], MICROS), "int64", "expected int64"),
        (pa.array([[1]]), "int64", "found a list"),
        (pa.array([[1, None]]), list_of("int64"), "a value is required"),
        (pa.array([{"a": 1}]), struct(b="int8"), "member `b`"),
        (pa.array(["x" * (16 << 20)]), "utf8", "16 MiB"),
        (pa.array([["x" * (1 << 20)] * 17]), list_of("utf8"), "16 MiB"),
    ],
)
def test_a_value_that_does_not_fit_is_a_bad_row(copy, array, ty, cause):
    pq.write_table(pa.table({"x": array}), "in.parquet")
    error = copy("in.parquet", {"x": ty}, fails=True)
    assert "in.parquet, row 1" in error and cause in error


def test_plain_columns_with_nulls_among_them(copy):
    types = {"text": "utf8", "number": "int64", "real": "double", "flag": "boolean"}
    rows = [{"text": f"t{n}", "number": -n, "real": n / 2, "flag": n % 2 == 0} for n in range(1000)]
    for n in range(0, 1000, 7):
        rows[n][list(types)[n % 4]] = None
    pq.write_table(pa.Table.from_pylist(rows), "in.parquet")
    printed = copy("in.parquet", {name: optional(ty) for name, ty in types.items()})
    assert list(map(json.loads, printed.splitlines())) == rows


def test_a_table_may_be_parquet(tmp_path):
    pq.write_table(pa.table({"key": [1, 2], "name": ["one", None]}), tmp_path / "names.parquet")
    (tmp_path / "in.jsonl").write_text('{"key":1}\n{"key":2}\n')
    printed = run("external_state_join", "--input", "event=in.jsonl", "--table", "/reference=names.parquet", cwd=tmp_path)
    assert json.loads(printed) == {"key": 1, "name": "one"}


def test_rows_after_a_bad_one_are_whole(copy, tmp_path):
    pq.write_table(pa.table({"x": [[1, 2], [3, 400, 5], [6]]}), "in.parquet")
    assert values(copy("in.parquet", {"x": list_of("int8")}, "--dead-letter", "bad.jsonl")) == [[1, 2], [6]]
    letter = json.loads((tmp_path / "bad.jsonl").read_text())
    assert (letter["file"], letter["line"], json.loads(letter["row"])) == ("in.parquet", 2, {"x": [3, 400, 5]})


def test_a_page_that_fails_its_checksum_is_refused(copy, tmp_path):
    pq.write_table(pa.table({"x": ["abcdef"]}), "in.parquet", compression="none", write_page_checksum=True)
    file = tmp_path / "in.parquet"
    file.write_bytes(file.read_bytes().replace(b"abcdef", b"abcdeg", 1))
    assert "damaged" in copy("in.parquet", {"x": "utf8"}, fails=True)


def through_fixture(folder, pipeline, stream, rows, *flags):
    """The rows give the same from Parquet as from JSON Lines. Returns that."""
    pq.write_table(pa.Table.from_pylist(rows), folder / "in.parquet")
    (folder / "in.jsonl").write_text("".join(json.dumps(row, default=as_json) + "\n" for row in rows))
    printed = [
        run("fixture", "--input", f"{stream}=in.{end}", *flags, pipeline=pipeline, cwd=folder) for end in ["parquet", "jsonl"]
    ]
    assert printed[0] == printed[1]
    return [json.loads(line) for line in printed[0].splitlines()]


def test_columns_are_read_from_nested_fields(tmp_path):
    full = {
        "context": {"ip": "::1", "page": {"title": "A", "url": "/a"}},
        "account": {"kind": "free"},
        "id": 5,
        "user": {"name": "ada"},
        "cart.total": Decimal("1.5"),
        "device": {"os": {"name": "Linux"}},
    }
    seen = through_fixture(tmp_path, "nested", "views", [full, {"context": {"page": {"url": "/b"}}}])
    assert seen == [
        {"page": "/a", "id": None, "user": "ada", "total": 1.5, "device": {"system": "Linux"}},
        {"page": "/b", "id": None, "user": None, "total": None, "device": None},
    ]

    run("fixture", "--input", "views=in.parquet", "--output", "seen=out.parquet", pipeline="nested", cwd=tmp_path)
    again = run("fixture", "--input", "views=out.parquet", pipeline="nested", cwd=tmp_path)
    assert [json.loads(line) for line in again.splitlines()] == seen

    context = pa.array([[("ip", None), ("page", {"url": "/c"})]], pa.map_(pa.string(), pa.struct([("url", pa.string())])))
    pq.write_table(pa.table({"context": context}), tmp_path / "map.parquet")
    assert json.loads(run("fixture", "--input", "views=map.parquet", pipeline="nested", cwd=tmp_path))["page"] == "/c"


def test_units_and_formats_apply_only_to_plain_values(tmp_path):
    row = {"time": 1_714_554_005_001, "seconds": 1.5, "nanos": utc(2024, 5, 1), "day": "20240501", "laps": [1_000_000]}
    [read] = through_fixture(tmp_path, "clocks", "readings", [row], "--output", "declared=/dev/null")
    assert read == {
        "time": "2024-05-01T09:00:05.001Z",
        "seconds": "1970-01-01T00:00:01.5Z",
        "nanos": "2024-05-01T00:00:00Z",
        "logged": None,
        "day": "2024-05-01",
        "laps": ["PT1S"],
    }


def small_file(tmp_path, patch):
    """Three words in a dictionary, with `patch` applied to the footer, given the column chunk."""
    path = tmp_path / "in.parquet"
    pq.write_table(pa.table({"a": ["x", "y", "x"]}), path, compression="none", write_statistics=False, store_schema=False)
    content, metadata = path.read_bytes(), pq.read_metadata(path)
    start = len(content) - 8 - metadata.serialized_size
    footer = patch(content[start:-8], metadata.row_group(0).column(0))
    assert footer != content[start:-8]
    path.write_bytes(content[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")


def number(value):
    """As Thrift's compact protocol has one below 64."""
    return bytes([2 * value])


def no_count_of_rows(footer, _):
    return footer.replace(b"\x16\x06\x19", b"\x16\x00\x19", 1)


def dictionary_at_zero(footer, chunk):
    return footer.replace(b"\x26" + number(chunk.data_page_offset) + b"\x26\x08", b"\x26\x08\x26\x00", 1)


def size_without_dictionary_header(footer, chunk):
    size = b"\x16" + number(chunk.total_compressed_size)
    assert size + size in footer
    writer = f"parquet-cpp-arrow version {pa.__version__}".encode()
    footer = footer.replace(size + size, size + b"\x16" + number(chunk.total_compressed_size - 12), 1)
    return footer.replace(writer, b"parquet-mr".ljust(len(writer)))


@pytest.mark.parametrize("mistake", [no_count_of_rows, dictionary_at_zero, size_without_dictionary_header])
def test_the_mistakes_of_known_writers_are_read_past(copy, tmp_path, mistake):
    small_file(tmp_path, mistake)
    assert values(copy("in.parquet", {"a": "utf8"})) == ["x", "y", "x"]


@pytest.mark.parametrize("as_spark", [False, True])
def test_times_of_any_year_are_read(copy, tmp_path, as_spark):
    times = pa.array([253_402_300_799_000_000, 1_608_822_900_000_000_000], MICROS)
    pq.write_table(pa.table({"a": times}), tmp_path / "in.parquet", use_deprecated_int96_timestamps=as_spark)
    assert values(copy("in.parquet", {"a": "utf8"})) == ["9999-12-31T23:59:59Z", "+052951-07-27T10:00:00Z"]


def test_rows_that_many_threads_decode_keep_their_order_and_numbers(copy, tmp_path):
    pq.write_table(pa.table({"a": [None if row == 30_000 else row for row in range(50_000)]}), tmp_path / "in.parquet")
    printed = copy("in.parquet", {"a": "int64"}, "--threads", "4", "--dead-letter", "dead.jsonl")
    assert values(printed) == [row for row in range(50_000) if row != 30_000]
    assert json.loads((tmp_path / "dead.jsonl").read_text())["line"] == 30_001
