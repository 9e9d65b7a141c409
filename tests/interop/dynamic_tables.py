"""The rows of a cluster's dynamic tables: sorted ones, queues, and their consumers and producers."""

import itertools
import random
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from cypress import RESOLVE_ERROR, Cypress, Node, is_required, require
from yt import yson

TABLET_NOT_MOUNTED, OFFSET_CONFLICT, INVALID_EPOCH, ZOMBIE_EPOCH = 1702, 3100, 3101, 3102
VALUE_BYTES, TRANSACTION_ROWS = 16 << 20, 100_000
SIGNED = {"int8", "int16", "int32", "int64", "interval", "date32", "datetime64", "timestamp64", "interval64"}
UNSIGNED = {"uint8", "uint16", "uint32", "uint64", "date", "datetime", "timestamp"}
PRODUCER = b"""<unique_keys=%true>[
    {name=queue_cluster; type=string; sort_order=ascending}; {name=queue_path; type=string; sort_order=ascending};
    {name=session_id; type=string; sort_order=ascending};
    {name=sequence_number; type=int64}; {name=epoch; type=int64}; {name=user_meta; type=any}]"""
# A row's strings are bytes, as a cluster's are.
Row = dict[str, Any]


def binary(value: object) -> bytes:
    return bytes(yson.dumps(value, yson_format="binary"))


def type_of(column: Any) -> str:
    """Without its `optional`."""
    spelled = column.get("type_v3") or column["type"]
    if not isinstance(spelled, str) and spelled["type_name"] == "optional":
        spelled = spelled["item"]
    return str(spelled if isinstance(spelled, str) else spelled["type_name"])


def typed(column: Any, value: Any) -> Any:
    """A value as its column holds it."""
    name, kind = column["name"], type_of(column)
    if value is None or isinstance(value, yson.YsonEntity):
        require(not is_required(column), f'Required column "{name}" cannot have "null" value')
        return None
    value = value.encode() if isinstance(value, str) else value
    if kind in SIGNED | UNSIGNED:
        require(isinstance(value, int) and (value >= 0 or kind in SIGNED), f'Invalid type of column "{name}"')
        return yson.YsonUint64(value) if kind in UNSIGNED else int(value)
    if kind in ("string", "utf8", "decimal", "uuid"):
        require(isinstance(value, bytes), f'Invalid type of column "{name}"')
    require(len(binary(value)) <= VALUE_BYTES, f'Value of column "{name}" is too long')
    return value


@dataclass
class Tablet:
    rows: list[Row] = field(default_factory=list)
    trimmed: int = 0


class Cluster(Cypress):
    """Each public method is a command of the API. `rows` is a command's input."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name.encode()
        # By path, then by key. They are kept as YSON, which takes far less memory.
        self.sorted: dict[str, dict[bytes, bytes]] = defaultdict(dict)
        self.queues: dict[str, dict[int, Tablet]] = defaultdict(lambda: defaultdict(Tablet))
        self._ids: dict[str, int] = defaultdict(itertools.count().__next__)

    def get(self, path: str, return_only_value: bool = False, **_: Any) -> Any:
        require("/@" in path, f"Error resolving path {path}", RESOLVE_ERROR)
        node, name = path.split("/@")
        if name not in ("id", "tablet_count"):
            return super().get(path, return_only_value)
        count = self._node(node).get("tablet_count", 1)
        value = f"1-2-3-{self._ids[node]:x}" if name == "id" else count
        return value if return_only_value else {"value": value}

    def set(self, path: str, value: Any, **_: Any) -> Node:
        node, name = path.split("/@")
        self._node(node)[name] = value
        return {}

    def create(self, type: str, path: str, attributes: Node | None = None, *rest: Any, **options: Any) -> Node:
        if type != "queue_producer":
            return super().create(type, path, attributes or {}, *rest, **options)
        table = {"dynamic": True, "treat_as_queue_producer": True, "schema": yson.loads(PRODUCER)}
        created = super().create("table", path, table, **options)
        self.nodes[path]["tablet_state"] = "mounted"
        return created

    def remove(self, path: str, **_: Any) -> Node:
        stores: list[dict[str, Any]] = [self.nodes, self.sorted, self.queues, self._ids]
        for store in stores:
            for below in [known for known in store if f"{known}/".startswith(f"{path}/")]:
                del store[below]
        return {}

    def _columns(self, path: str) -> list[Any]:
        node = self._node(str(path))
        require(node.get("tablet_state") == "mounted", f"Table {path} has no mounted tablets", TABLET_NOT_MOUNTED)
        return [column for column in node["schema"] if "expression" not in column]

    def _checked(self, path: str, rows: list[Row], *extras: str) -> list[Row]:
        require(len(rows) <= TRANSACTION_ROWS, "Transaction affects too many rows")
        columns = self._columns(path)
        known = {column["name"] for column in columns}.union(extras)
        require(all(row.keys() <= known for row in rows), f"A row has a column that {path} does not")
        return [row | {column["name"]: typed(column, row.get(column["name"])) for column in columns} for row in rows]

    def _keys(self, path: str, rows: list[Row]) -> list[bytes]:
        columns = [column for column in self._columns(path) if "sort_order" in column]
        return [binary([typed(column, row.get(column["name"])) for column in columns]) for row in rows]

    def _tablet(self, path: str, index: int) -> Tablet:
        self._columns(path)
        require(0 <= index < self._node(str(path)).get("tablet_count", 1), f"Invalid tablet index {index}")
        return self.queues[str(path)][index]

    def insert_rows(self, path: str, rows: list[Row], **_: Any) -> Node:
        path = str(path)
        if self._node(path)["schema"].attributes.get("unique_keys"):
            self.sorted[path].update(zip(self._keys(path, rows), map(binary, self._checked(path, rows)), strict=True))
            return {}
        anywhere = random.randrange(self._node(path).get("tablet_count", 1))
        checked = self._checked(path, rows, "$tablet_index")
        tablets = [self._tablet(path, row.setdefault("$tablet_index", anywhere)) for row in checked]
        for row, tablet in zip(checked, tablets, strict=True):
            stamp = {"$timestamp": yson.YsonUint64(int(time.time()) << 30)} if "$timestamp" in row else {}
            tablet.rows.append(row | stamp | {"$row_index": len(tablet.rows)})
        return {}

    def lookup_rows(self, path: str, rows: list[Row], keep_missing_rows: bool = False, **_: Any) -> list[Row | None]:
        found = [self.sorted[str(path)].get(key) for key in self._keys(path, rows)]
        return [named(yson.loads(row, encoding=None)) if row else None for row in found if row or keep_missing_rows]

    def select_rows(self, query: str, **_: Any) -> list[Row]:
        parsed = re.fullmatch(r"\* from \[(.*)\](?: limit (\d+))?", query)
        require(parsed, "Error while parsing query")
        assert parsed
        path, limit = parsed[1], int(parsed[2]) if parsed[2] else None
        self._columns(path)
        stored = (named(yson.loads(row, encoding=None)) for row in self.sorted[path].values())
        queued = (row for tablet in self.queues[path].values() for row in tablet.rows[tablet.trimmed :])
        return list(itertools.islice(itertools.chain(stored, queued), limit))

    def get_tablet_infos(self, path: str, tablet_indexes: list[int], **_: Any) -> Node:
        tablets = [self._tablet(path, index) for index in tablet_indexes]
        return {"tablets": [{"total_row_count": len(tablet.rows), "trimmed_row_count": tablet.trimmed} for tablet in tablets]}

    def trim_rows(self, path: str, tablet_index: int, trimmed_row_count: int, **_: Any) -> Node:
        self._tablet(path, tablet_index).trimmed = trimmed_row_count
        return {}

    def pull_queue(self, queue_path: str, partition_index: int, offset: int, max_row_count: int = 1000, **_: Any) -> list[Row]:
        tablet = self._tablet(queue_path, partition_index)
        first = max(offset, tablet.trimmed)
        return tablet.rows[first : first + max_row_count]

    def _place(self, queue_path: str) -> Row:
        return {"queue_cluster": self.name, "queue_path": str(queue_path)}

    def consumed(self, consumer_path: str, queue_path: str, partition_index: int) -> int:
        found = self.lookup_rows(consumer_path, [self._place(queue_path) | {"partition_index": partition_index}])
        return int(found[0]["offset"]) if found and found[0] else 0

    def advance_queue_consumer(self, consumer_path: str, queue_path: str, partition_index: int, **options: Any) -> Node:
        require(self._node(str(consumer_path)).get("treat_as_queue_consumer"), "It is no consumer")
        stored = self.consumed(consumer_path, queue_path, partition_index)
        require(options.get("old_offset", stored) == stored, "Offset conflict", OFFSET_CONFLICT)
        row = self._place(queue_path) | {"partition_index": partition_index, "offset": options["new_offset"]}
        return self.insert_rows(consumer_path, [row])

    def _session(self, producer_path: str, queue_path: str, session_id: str) -> Row:
        require(self._node(str(producer_path)).get("treat_as_queue_producer"), "It is no producer")
        key = self._place(queue_path) | {"session_id": session_id}
        return next(filter(None, self.lookup_rows(producer_path, [key])), key | {"epoch": -1, "sequence_number": -1})

    def create_queue_producer_session(self, producer_path: str, queue_path: str, session_id: str, **options: Any) -> Node:
        session = self._session(producer_path, queue_path, session_id)
        session |= {"epoch": session["epoch"] + 1, "user_meta": options.get("user_meta", session.get("user_meta"))}
        self.insert_rows(producer_path, [session])
        return {name: session[name] for name in ["epoch", "sequence_number", "user_meta"]}

    def push_queue_producer(self, producer_path: str, queue_path: str, session_id: str, rows: list[Row], **options: Any) -> Node:
        session = self._session(producer_path, queue_path, session_id)
        require(options["epoch"] >= session["epoch"], "Received session epoch is less than the actual one", ZOMBIE_EPOCH)
        require(options["epoch"] == session["epoch"], "Received session epoch is greater than the actual one", INVALID_EPOCH)
        first = options.get("sequence_number")
        numbers = [row.pop("$sequence_number") if first is None else first + index for index, row in enumerate(rows)]
        new = [row for number, row in zip(numbers, rows, strict=True) if number > session["sequence_number"]]
        self.insert_rows(queue_path, new)
        last = max([session["sequence_number"], *numbers])
        meta = options.get("user_meta", session.get("user_meta"))
        self.insert_rows(producer_path, [session | {"sequence_number": last, "user_meta": meta}])
        return {"last_sequence_number": last, "skipped_row_count": len(rows) - len(new)}


def named(row: dict[bytes, Any]) -> Row:
    return {name.decode(): None if isinstance(value, yson.YsonEntity) else value for name, value in row.items()}
