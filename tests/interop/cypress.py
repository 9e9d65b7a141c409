"""A cluster's tree of objects, with the rules that YTsaurus's source states for what provisioning does."""

import copy
import re
from typing import Any

RESOLVE_ERROR, ALREADY_EXISTS, NO_SUCH_TRANSACTION = 500, 501, 11000
KEYWORDS = {"from", "end", "offset", "limit", "select", "where", "join", "left", "on", "in", "is", "as", "case"}
Node = dict[str, Any]


class Refused(Exception):
    def __init__(self, message: str, code: int = 1) -> None:
        self.error = {"code": 1, "message": "Error executing the command", "inner_errors": [{"code": code, "message": message}]}


def require(condition: object, message: str, code: int = 1) -> None:
    if not condition:
        raise Refused(message, code)


def is_required(column: Any) -> bool:
    full = column.get("type_v3")
    return bool(column.get("required")) if full is None else isinstance(full, str) or full["type_name"] != "optional"


def check_schema(attributes: Node) -> None:
    schema = attributes["schema"]
    keys = [column for column in schema if "sort_order" in column]
    require(schema[: len(keys)] == keys, "Key columns must form a prefix of schema")
    require(len({column["name"] for column in schema}) == len(schema), "Duplicate column name")
    require(len(keys) < len(schema), "There must be at least one non-key column")
    require(schema.attributes.get("strict", True), "A dynamic table must have a strict schema")
    require(bool(schema.attributes.get("unique_keys")) == bool(keys), "unique_keys goes with key columns")
    require(not keys or "tablet_count" not in attributes, "A sorted table is split by pivot keys")
    for column in schema:
        name, expression = column["name"], column.get("expression", "")
        require(name[0] != "$" or (name in ("$timestamp", "$cumulative_data_weight") and not keys), f"{name} is reserved")
        require(column.get("type") != "any" or not is_required(column), 'Column of type "any" cannot be required')
        require(not expression or column in keys, "Non-key column cannot be computed")
        require(not expression or not is_required(column), "Computed column cannot be required")
        require(not KEYWORDS & set(re.findall(r"\w+", re.sub(r"\[.*?\]", "", expression).lower())), "Error while parsing query")


class Cypress:
    """Each public method is a command of the API."""

    def __init__(self, name: str) -> None:
        self.nodes: dict[str, Node] = {"/": {"type": "map_node"}, "//sys": {"type": "map_node", "cluster_name": name}}
        self.registrations: list[Node] = []
        # What each has created, which no other request sees.
        self.transactions: dict[str, dict[str, Node]] = {}
        self._started = 0

    def snapshot(self) -> tuple[dict[str, Node], list[Node]]:
        return copy.deepcopy((self.nodes, self.registrations))

    def _node(self, path: str) -> Node:
        require(path in self.nodes, f"Error resolving path {path}", RESOLVE_ERROR)
        return self.nodes[path]

    def _transaction(self, transaction_id: str) -> dict[str, Node]:
        require(transaction_id in self.transactions, f"No such transaction {transaction_id}", NO_SUCH_TRANSACTION)
        return self.transactions[transaction_id]

    def exists(self, path: str, **_: Any) -> Node:
        return {"value": path in self.nodes}

    def get(self, path: str, return_only_value: bool = False, **_: Any) -> Any:
        path, name = path.split("/@")
        node = self._node(path)
        require(name in node, f'Attribute "{name}" is not found', RESOLVE_ERROR)
        value = node[name]
        if name == "tablet_state" and value == "transient":
            node[name] = "mounted"
        return value if return_only_value else {"value": value}

    def create(self, type: str, path: str, attributes: Node, transaction_id: str = "0-0-0-0", **options: Any) -> Node:
        into = self.nodes if transaction_id == "0-0-0-0" else self._transaction(transaction_id)
        kind, parent = "map_node" if type == "pipeline" else type, path.rsplit("/", 1)[0]
        if existing := self.nodes.get(path, into.get(path)):
            require(options.get("ignore_existing") and existing["type"] == kind, f"Node {path} already exists", ALREADY_EXISTS)
            return {"node_id": "1-2-3-4"}
        require(type != "pipeline" or not attributes.get("initialize_tables", True), "This cluster's own tables are too old")
        if type == "table":
            check_schema(attributes)
            attributes = {**attributes, "tablet_state": "unmounted"}
        if options.get("recursive") and parent not in self.nodes:
            self.create("map_node", parent, {}, transaction_id, recursive=True, ignore_existing=True)
        require(self.nodes.get(parent, into.get(parent, {})).get("type") == "map_node", f"No folder {parent}", RESOLVE_ERROR)
        into[path] = {"type": kind, **attributes}
        return {"node_id": "1-2-3-4"}

    def start_transaction(self, **_: Any) -> Node:
        self._started += 1
        self.transactions[transaction_id := f"1-2-3-{self._started:x}"] = {}
        return {"transaction_id": transaction_id}

    def ping_transaction(self, **_: Any) -> Node:
        return {}

    def commit_transaction(self, transaction_id: str, **_: Any) -> Node:
        self.nodes.update(self._transaction(transaction_id))
        return self.abort_transaction(transaction_id)

    def abort_transaction(self, transaction_id: str, **_: Any) -> Node:
        self.transactions.pop(transaction_id, None)
        return {}

    def mount_table(self, path: str, **_: Any) -> Node:
        node = self._node(path)
        require(node.get("dynamic"), "Cannot mount a static table")
        if node["tablet_state"] == "unmounted":
            node["tablet_state"] = "transient"
        return {}

    def list_queue_consumer_registrations(self, queue_path: str, consumer_path: str, **_: Any) -> list[Node]:
        pair = str(queue_path), str(consumer_path)
        return [entry for entry in self.registrations if (entry["queue_path"], entry["consumer_path"]) == pair]

    def register_queue_consumer(self, queue_path: str, consumer_path: str, vital: bool, **_: Any) -> Node:
        queue, consumer = str(queue_path), str(consumer_path)
        require(self._node(queue)["tablet_state"] == "mounted", "The queue is not mounted")
        if not consumer.startswith("<"):
            node = self._node(consumer)
            require(node.get("treat_as_queue_consumer") and node["tablet_state"] == "mounted", "It is no mounted consumer")
        entry = {"queue_path": queue, "consumer_path": consumer, "vital": bool(vital)}
        self.registrations = [*(other for other in self.registrations if other != entry), entry]
        return {}
