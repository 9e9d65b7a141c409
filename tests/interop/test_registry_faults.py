"""A registry that is guarded, down or strict, and records that are damaged."""

import base64
import json
import uuid

import pytest
from confluent_kafka.schema_registry import Schema
from pipeline import DURABLE, items
from registry import Front, client, framed
from servers import CERTIFICATE, PASSWORD, REGISTRY, Topic

pytestmark = pytest.mark.usefixtures("registry")

ITEM = [{"name": "key", "type": "string"}, {"name": "n", "type": "long"}]
# The key `a`, and 1.
BODY = b"\x02a\x02"


def register(topic, fields=ITEM, part="value"):
    schema = {"type": "record", "name": topic.name, "fields": fields} if isinstance(fields, list) else fields
    return client().register_schema(f"{topic.name}-{part}", Schema(json.dumps(schema), "AVRO"))


def reading(topic, registry=REGISTRY, options=""):
    return ["--input", f"items={topic.url}?registry={registry}{options}"]


def test_an_unknown_id_or_a_damaged_record_is_a_bad_row_with_its_offset(sums):
    topic = Topic()
    number = register(topic)
    listed = register(topic, [*ITEM, {"name": "rest", "type": {"type": "array", "items": "null"}}])
    textual = register(topic, [ITEM[0], {"name": "n", "type": "string"}])
    endless = b"\xfe" + b"\xff" * 7 + b"\x7f"
    bad = [framed(2**30, BODY), framed(number, BODY[:2]), framed(number, BODY + b"\0"), framed(number, endless)]
    bad += [framed(listed, BODY + endless), b'{"key": "a"}', framed(textual, b"\x02a\x02x")]
    topic.send([framed(number, BODY), *bad, framed(number, BODY)])
    sums.start(*reading(topic)).ended(1, "partition 0, offset 1", f"no schema {2**30}")
    assert [row["total"] for row in sums.run(*reading(topic), "--dead-letter", "dead.jsonl").printed()] == [1, 2]
    letters = sums.read("dead.jsonl")
    assert [letter["line"] for letter in letters] == list(range(1, 8))
    assert json.loads(letters[-1]["row"]) == {"key": "a", "n": "x"}


def test_an_outage_is_waited_for_and_makes_no_dead_letter(sums):
    topic = Topic()
    topic.send([framed(register(topic), BODY)])
    with Front() as front:
        process = sums.start(*reading(topic, front.url), "--follow", "--dead-letter", "dead.jsonl", *DURABLE)
        process.until(process.printed)
        front.is_down = True
        topic.send([framed(register(topic, ITEM[::-1]), b"\x02\x02a")])
        process.until(lambda: "waits for its server" in process.said())
        process.stop()
        process = sums.start(*reading(topic, front.url), "--follow", "--dead-letter", "dead.jsonl", *DURABLE)
        process.until(lambda: "waits for its server" in process.said())
        front.is_down = False
        assert process.until(process.printed) == [{"key": "a", "total": 2}]
    assert sums.read("dead.jsonl") == []


@pytest.mark.parametrize(
    ("authorization", "settings"),
    [
        ("Basic " + base64.b64encode(f"app:{PASSWORD}".encode()).decode(), {"USER": "app", "PASSWORD": PASSWORD}),
        (f"Bearer {PASSWORD}", {"TOKEN": PASSWORD}),
    ],
)
def test_credentials_and_tls_come_from_the_settings(sums, authorization, settings):
    topic = Topic()
    topic.send([framed(register(topic), BODY)])
    settings = {f"FLOW_KAFKA__REGISTRY__{key}": value for key, value in settings.items()}
    trust = {"FLOW_KAFKA__REGISTRY__CA": str(CERTIFICATE)}
    with Front(authorization, has_tls=True) as front:
        flags = [*reading(topic, front.url), *DURABLE]
        sums.start(*flags, **settings).ended(1, "registry.ca")
        sums.start(*flags, **trust).ended(1, "refuses the credentials")
        assert sums.run(*flags, **settings, **trust).printed() == [{"key": "a", "total": 1}]
    assert sums.mentions(PASSWORD) == []
    sums.start(*reading(topic, REGISTRY + "/elsewhere")).ended(1, "check its URL")


def test_ids_may_be_in_headers_and_a_key_may_be_framed_or_text(sums):
    topic = Topic()
    value = register(topic, ITEM[1:])
    key = register(topic, "string", "key")
    topic.send([framed(value, b"\x02")], key=framed(key, b"\x02a"))
    topic.send([framed(value, b"\x02")], key="a")
    headers = {f"__{part}_schema_id": b"\1" + uuid.UUID(int=own).bytes for part, own in [("key", key), ("value", value)]}
    topic.send([b"\x02"], key=b"\x02a", headers=headers)
    with Front() as front:
        assert sums.run(*reading(topic, front.url, "&key=key")).printed()[-1] == {"key": "a", "total": 3}


def test_a_schema_that_is_incompatible_or_missing_is_refused_before_any_row_is_read(sums):
    topic = Topic()
    sums.write("in.jsonl", items("a"))
    flags = ["--input", "items=in.jsonl", *DURABLE, "--output"]
    output = f"totals={topic.url}?registry={REGISTRY}"
    sums.start(*flags, f"{output}&register=false").ended(1, "lacks this schema", '"name":"total"')
    register(topic)
    client().set_compatibility(f"{topic.name}-value", "BACKWARD")
    sums.start(*flags, output).ended(1, "incompatible", f"{topic.name}-value")
    assert topic.records() == [] and sums.run(*flags[:-1]).printed() == [{"key": "a", "total": 1}]
