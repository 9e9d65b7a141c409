"""The real Kafka and PostgreSQL of `tests/servers`, through their own Python clients."""

import json
import os
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import psycopg
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

CONTROL = Path(__file__).resolve().parents[1] / "servers/control"
DATA = Path(os.environ.get("FLOW_SERVERS", Path(tempfile.gettempdir()) / f"flow-servers-{os.getuid()}"))
CERTIFICATE = DATA / "localhost.crt"
PASSWORD = "flow-secret"

BROKER = "127.0.0.1:19092"
SECURE_BROKER = "localhost:19094"
# The broker's port, and the one that it sends clients to.
PROXIED_BROKER = (19095, 19096)
POSTGRES_PORT = 15432
DATABASE = f"postgres://flow@127.0.0.1:{POSTGRES_PORT}/flow"

REGISTRY_PORT = 18081
REGISTRY_PATH = "/apis/ccompat/v6"
REGISTRY = f"http://127.0.0.1:{REGISTRY_PORT}{REGISTRY_PATH}"
CLIENT: dict[str, Any] = {"bootstrap.servers": BROKER, "log_level": 0}


def control(*arguments: str) -> None:
    subprocess.run([CONTROL, *arguments], check=True)


def unique(name: str) -> str:
    return f"{name}_{uuid.uuid4().hex[:8]}"


def sql(statement: str, *values: object) -> list[tuple[Any, ...]]:
    with psycopg.connect(DATABASE, autocommit=True) as connection:
        cursor = connection.execute(statement.encode(), values or None)
        return cursor.fetchall() if cursor.description else []


class Topic:
    def __init__(self, partitions: int = 1, **settings: str) -> None:
        self.name = unique("topic")
        self.url = f"kafka://{BROKER}/{self.name}"
        self.admin = AdminClient(CLIENT)
        self.create(partitions, **settings)

    def create(self, partitions: int, **settings: str) -> None:
        self.partitions = partitions
        config = {key.replace("_", "."): value for key, value in settings.items()}
        self.admin.create_topics([NewTopic(self.name, partitions, 1, config=config)])[self.name].result()
        while len(self.admin.list_topics(self.name).topics[self.name].partitions) < partitions:
            time.sleep(0.02)

    def delete(self) -> None:
        self.admin.delete_topics([self.name])[self.name].result()
        while self.name in self.admin.list_topics().topics:
            time.sleep(0.02)

    def send(self, values: Iterable[object], **record: Any) -> None:
        """Bytes and `None` go as they are, and anything else as JSON."""
        producer = Producer(CLIENT | {"enable.idempotence": True})
        for value in values:
            producer.produce(self.name, value if isinstance(value, bytes | None) else json.dumps(value), **record)
        if producer.flush(60):
            raise TimeoutError("the broker did not take the records")

    def records(self) -> list[Message]:
        """All that is committed, in the order of each partition."""
        reading = {"group.id": "tests", "isolation.level": "read_committed", "enable.partition.eof": True}
        consumer = Consumer(CLIENT | reading | {"enable.auto.commit": False, "fetch.wait.max.ms": 5})
        consumer.assign([TopicPartition(self.name, index, OFFSET_BEGINNING) for index in range(self.partitions)])
        found: list[Message] = []
        unfinished = set(range(self.partitions))
        while unfinished:
            message = consumer.poll(60)
            if message is None:
                raise TimeoutError("the broker did not give the records")
            if (error := message.error()) is None:
                found.append(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                unfinished.discard(message.partition())
        consumer.close()
        return found

    def rows(self) -> list[Any]:
        return [json.loads(record.value() or "null") for record in self.records()]
