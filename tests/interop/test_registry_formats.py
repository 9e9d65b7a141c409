"""Avro, Protobuf and JSON Schema, with Confluent's serializers on the other side."""

import datetime
import json
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.json_format import MessageToDict, ParseDict
from pipeline import DURABLE, Pipeline
from registry import client, compiled, framed
from servers import REGISTRY, Topic, unique

pytestmark = pytest.mark.usefixtures("registry")

SENT = datetime.datetime(2024, 5, 1, 10, 0, 0, 123456, datetime.UTC)
FIRST = {"id": 1, "customer": "ada", "weight": 0.5, "parcels": 1, "stage": "PACKED", "tags": []}
FIRST |= {"address": None, "price": None, "sent": None, "fees": None}
SECOND = FIRST | {"id": 2, "parcels": 3, "stage": "SENT", "address": {"city": "Köln", "floor": None}}
THIRD = SECOND | {"id": -(2**40), "weight": 0.1, "price": -19.9, "sent": "2024-05-01T10:00:00.123456Z"}
THIRD |= {"tags": ["a", ""], "fees": {"toll": 7}, "address": {"city": "Oslo", "floor": -1}}


@pytest.fixture
def shipments(tmp_path):
    with Pipeline(tmp_path, "shipments") as pipeline:
        yield pipeline


def url(topic, options=""):
    return f"{topic.url}?registry={REGISTRY}{options}"


def of_value(topic):
    return SerializationContext(topic.name, MessageField.VALUE)


def record(name, /, **fields):
    """A field is its type, or a tuple of that and its other keys."""
    fields = {name: own if isinstance(own, tuple) else (own, {}) for name, own in fields.items()}
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": name, "type": own, **keys} for name, (own, keys) in fields.items()],
    }


def optional(of):
    return (["null", of], {"default": None})


def referred(name, text, kind):
    subject = unique("shared")
    client().register_schema(subject, Schema(text, kind))
    return SchemaReference(name, subject, 1)


def test_three_versions_of_avro(shipments):
    topic = Topic()
    stage = {"type": "enum", "name": "Stage", "symbols": ["PACKED", "SENT"]}
    address = referred("shop.Address", json.dumps(record("shop.Address", city="string", floor=optional("int"))), "AVRO")
    first = {"id": "int", "name": "string", "weight": "float", "stage": stage, "gone": {"type": "array", "items": "long"}}
    second = {"stage": stage, "id": "int", "name": "string", "weight": "float", "parcels": ("int", {"default": 1})}
    second |= {"address": optional("shop.Address")}
    third = {key: own for key, own in second.items() if key != "name"} | {
        "id": "long",
        "customer": ("string", {"aliases": ["name"]}),
        "weight": "double",
        "price": optional({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 1}),
        "sent": optional({"type": "long", "logicalType": "timestamp-micros"}),
        "tags": ({"type": "array", "items": "string"}, {"default": []}),
        "fees": optional({"type": "map", "values": ["int", "long"]}),
    }
    rows = [FIRST | {"gone": [1, 2]}, SECOND, THIRD | {"price": Decimal("-19.9"), "sent": SENT}]
    for fields, row in zip([first, second, third], rows, strict=True):
        schema = Schema(json.dumps(record("shop.Shipment", **fields)), "AVRO", [address] * ("address" in fields))
        topic.send([AvroSerializer(client(), schema)(row | {"name": "ada"}, of_value(topic))])
    assert shipments.run("--input", f"shipments={url(topic)}").printed() == [FIRST, SECOND, THIRD]


def test_three_versions_of_protobuf(shipments, tmp_path):
    topic = Topic()
    address = unique("address")
    imports = {address: 'syntax = "proto3"; package shop; message Address { string city = 1; optional sint32 floor = 2; }'}
    top = f'syntax = "proto3"; package shop; import "{address}.proto"; enum Stage {{ PACKED = 0; SENT = 1; }}'
    top += 'import "google/protobuf/timestamp.proto"; import "confluent/type/decimal.proto"; message Other {}'
    first = "int32 id = 1; string name = 2; double weight = 3; Stage stage = 4; int32 parcels = 5; repeated fixed32 gone = 6;"
    second = "int32 id = 1; string name = 2; double weight = 3; Stage stage = 4; int32 parcels = 5; Address address = 7;"
    third = second.replace("int32", "int64").replace("name", "customer")
    third += "confluent.type.Decimal price = 8; google.protobuf.Timestamp sent = 9; repeated string tags = 10;"
    third += "map<string, sfixed64> fees = 11;"
    rows = [FIRST | {"gone": [1, 2]}, SECOND, THIRD | {"price": {"value": "/zk=", "scale": 1}}]
    for fields, row in zip([first, second, third], rows, strict=True):
        kind = compiled(tmp_path, f"{top} message Depot {{ message Shipment {{ {fields} }} }}", **imports)["shop.Depot"]
        kind = type(kind()).Shipment
        message = ParseDict(row | {"name": "ada"}, kind(), ignore_unknown_fields=True)
        topic.send([ProtobufSerializer(kind, client())(message, of_value(topic))])
    expected = [FIRST | {"fees": {}}, SECOND | {"fees": {}}, THIRD]
    assert shipments.run("--input", f"shipments={url(topic)}").printed() == expected


def test_protobuf_as_text_with_defaults_and_messages_in_parts(shipments, tmp_path):
    topic = Topic()
    text = """syntax = "proto2"; message Shipment {
        required sint64 id = 1; optional string customer = 2 [default = "ada"]; optional float weight = 3 [default = 0.5];
        optional uint64 parcels = 4 [default = 3]; enum Stage { PACKED = 1; SENT = 2; } optional Stage stage = 5 [default = SENT];
        message Address { optional string city = 1; optional int32 floor = 2; }
        oneof place { Address address = 6; string depot = 7; } repeated string tags = 8; }"""
    number = client().register_schema(f"{topic.name}-value", Schema(text, "PROTOBUF"))
    kind = compiled(tmp_path, text)["Shipment"]
    parts = [{"address": {"city": "Köln"}}, {"address": {"floor": -1}}, {"depot": "north"}]
    parts = [kind(id=2, **part).SerializeToString() for part in parts]
    topic.send(framed(number, b"".join([b"\0", *parts[:count]])) for count in (2, 3))
    expected = [SECOND | {"address": {"city": "Köln", "floor": -1}}, SECOND | {"address": None}]
    assert shipments.run("--input", f"shipments={url(topic)}").printed() == expected


def test_three_versions_of_json_schema(shipments):
    topic = Topic()
    address = referred("address.json", json.dumps({"type": "object", "properties": {"city": {"type": "string"}}}), "JSON")
    first = {"id": {"type": "integer"}, "gone": {"type": "array"}}
    second = {"id": {"type": "integer"}, "parcels": {"type": "integer", "default": 1}, "address": {"$ref": "address.json"}}
    third = second | {"tags": {"type": "array", "default": []}}
    rows = [FIRST | {"gone": [1], "parcels": None, "tags": None}, SECOND | {"tags": None}, THIRD]
    for properties, row in zip([first, second, third], rows, strict=True):
        text = json.dumps({"title": "Shipment", "type": "object", "properties": properties})
        serializer = JSONSerializer(Schema(text, "JSON", [address] * ("address" in properties)), client())
        topic.send([serializer({key: value for key, value in row.items() if value is not None}, of_value(topic))])
    assert shipments.run("--input", f"shipments={url(topic)}").printed() == [FIRST, SECOND, THIRD]


@pytest.mark.parametrize("kind", ["avro", "protobuf", "json"])
def test_their_deserializers_read_ours_and_so_do_we(shipments, tmp_path, kind):
    topic = Topic()
    rows = [row | {"fees": row["fees"] or {}} for row in (FIRST, SECOND, THIRD)]
    shipments.write("in.jsonl", rows)
    shipments.run("--input", "shipments=in.jsonl", "--output", f"relayed={url(topic, f'&format={kind}')}")
    assert shipments.run("--input", f"shipments={url(topic)}").printed() == rows

    text = client().get_latest_version(f"{topic.name}-value").schema.schema_str
    values = [record.value() for record in topic.records()]
    if kind == "avro":
        read = [AvroDeserializer(client())(value, of_value(topic)) for value in values]
        assert read == [*rows[:2], THIRD | {"price": Decimal("-19.90"), "sent": SENT}]
    elif kind == "json":
        assert [JSONDeserializer(text)(value, of_value(topic)) for value in values] == rows
    else:
        deserializer = ProtobufDeserializer(compiled(tmp_path, text)["Value"])
        price = {"value": "+Do=", "precision": 12, "scale": 2}
        expected = THIRD | {"id": str(THIRD["id"]), "parcels": "3", "fees": {"toll": "7"}, "price": price}
        assert MessageToDict(deserializer(values[2], of_value(topic))) == expected


def test_a_protobuf_field_keeps_its_number(shipments):
    topic = Topic()
    earlier = 'syntax = "proto3"; package shop; message Parcel { string customer = 1; int64 id = 7; string gone = 20; }'
    client().register_schema(f"{topic.name}-value", Schema(earlier, "PROTOBUF"))
    shipments.write("in.jsonl", [FIRST])
    for _ in range(2):
        shipments.run("--input", "shipments=in.jsonl", "--output", f"relayed={url(topic, '&format=protobuf')}")
    latest = client().get_latest_version(f"{topic.name}-value")
    assert latest.version == 2
    for part in ("package shop;", "message Parcel", "customer = 1;", "id = 7;", "weight = 21;"):
        assert part in latest.schema.schema_str


def test_revenue_runs_from_debeziums_envelopes_in_avro(tmp_path):
    amount = {"type": "bytes", "scale": 2, "precision": 18, "logicalType": "decimal"}
    amount |= {"connect.name": "org.apache.kafka.connect.data.Decimal"}
    tables = {"customers": {"country": "string"}, "orders": {"customer_id": "long", "amount": amount, "status": "string"}}
    topics = {name: Topic(2) for name in tables}

    def change(table, op, number, *values):
        topic = topics[table]
        row = record("Value", id="long", **tables[table])
        envelope = record(f"shop.public.{table}.Envelope", before=optional(row), after=optional("Value"), op="string")
        key = AvroSerializer(client(), json.dumps(record(f"shop.public.{table}.Key", id="long")))
        key = key({"id": number}, SerializationContext(topic.name, MessageField.KEY))
        half = {"before" if op == "d" else "after": dict(zip(["id", *tables[table]], [number, *values], strict=True))}
        value = AvroSerializer(client(), json.dumps(envelope))({"op": op} | half, of_value(topic))
        topic.send([None] if op == "tombstone" else [value, None][: 1 + (op == "d")], key=key)

    for number, country in [(1, "DE"), (2, "FR"), (3, "ES")]:
        change("customers", "r", number, country)
        for order in (10 * number, 10 * number + 1):
            change("orders", "c", order, number, Decimal(order) / 4, "paid")
    result = Topic(2)
    flags = [f"--input={name}={url(topic)}" for name, topic in topics.items()] + [f"--output=revenue={url(result)}", *DURABLE]
    with Pipeline(tmp_path, "", "revenue") as revenue:
        revenue.run(*flags)
        change("customers", "u", 2, "DE")
        change("customers", "u", 1, "__debezium_unavailable_value")
        change("orders", "d", 21, 0, Decimal(0), "")
        change("orders", "tombstone", 30, 0, Decimal(0), "")
        revenue.run(*flags)
        printed = revenue.run("schema", url(topics["orders"])).log.with_suffix(".out").read_text()
    assert 'primary_key = ["id"]' in printed and "#[column(decimal(18, 2))]\n    amount: Decimal," in printed

    read = AvroDeserializer(client())
    latest = {read(own.key(), None)["country"]: read(own.value(), None) for own in result.records()}
    assert latest == {
        "DE": {"country": "DE", "orders": 3, "total": Decimal("10.25"), "largest": Decimal(5)},
        "ES": {"country": "ES", "orders": 1, "total": Decimal("7.75"), "largest": Decimal("7.75")},
        "FR": None,
    }
