"""Starting at a time, rewinding to one, and history from an archive before a topic."""

import datetime
import json
import random
import time

import pyarrow
import pyarrow.parquet
import pytest
from confluent_kafka.admin import NewPartitions
from pipeline import DURABLE, Pipeline, eventually, items
from servers import Topic

pytestmark = pytest.mark.usefixtures("kafka")

HOUR = 3_600_000
DAWN = int(time.time()) // 3600 * HOUR - 200 * HOUR
OUTPUTS = ["per_minute", "per_five_minutes", "top_pages"]


def at(hours):
    return datetime.datetime.fromtimestamp((DAWN + hours * HOUR) / 1000, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def keys(process):
    return "".join(sorted(row["key"] for row in process.printed()))


def test_a_topic_starts_at_a_time_and_is_rewound_to_one(sums):
    topic = Topic(2, retention_ms="-1")

    def send(partition, letters):
        for hour, key in enumerate(letters):
            topic.send(items(key), partition=partition, timestamp=DAWN + hour * HOUR)

    def add_partition(letters):
        topic.partitions += 1
        topic.admin.create_partitions([NewPartitions(topic.name, topic.partitions)])[topic.name].result()
        eventually(lambda: len(topic.admin.list_topics(topic.name).topics[topic.name].partitions) == topic.partitions)
        send(topic.partitions - 1, letters)

    send(0, "abcd")
    send(1, "e")
    flags = ["--input", f"items={topic.url}?start={at(2)}", *DURABLE]
    assert keys(sums.run(*flags)) == "cd"
    add_partition("fgh")
    sums.run("rewind", "items", "--to", at(1), *DURABLE)
    assert keys(sums.run(*flags)) == "bcdgh"
    add_partition("ijk")
    sums.run("rewind", "items", "--to", "3=2", "--to", f"1={at(0)}", *DURABLE)
    assert keys(sums.run(*flags)) == "ek"
    sums.start("--input", f"items={topic.url}?start={at(300)}").ended(2, "has not come yet")


def test_an_archive_and_then_a_topic_equal_one_run_over_all_rows(tmp_path):
    dice = random.Random(1)
    rows = []
    for number in range(12_000):
        millis = DAWN + number * 72 * HOUR // 12_000 - dice.randrange(20_000)
        text = datetime.datetime.fromtimestamp(millis / 1000, datetime.UTC).isoformat()
        row = {"event_id": str(number), "user": str(dice.randrange(50)), "page": str(dice.randrange(4)), "time": text}
        rows.append(rows[-1] if rows and dice.random() < 0.05 else row)
    (tmp_path / "archive").mkdir()
    for part in range(2):
        archived = rows[part:8000:2]
        dice.shuffle(archived)
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(archived), tmp_path / f"archive/{part}.parquet")
    topic = Topic(2)

    def results(folder):
        return [sorted(map(json.dumps, stats.read(f"{folder}/{name}.jsonl"))) for name in OUTPUTS]

    def writing(folder):
        (tmp_path / folder).mkdir(exist_ok=True)
        return [f"--output={name}={folder}/{name}.jsonl" for name in OUTPUTS]

    def send(own):
        for partition in range(2):
            topic.send(own[partition::2], partition=partition)

    def kill_once_past(hours, *flags):
        process = stats.start(*flags, *writing("cut"), *DURABLE, "--follow")
        process.until(lambda: any(row["start"] >= at(hours) for row in stats.read("cut/per_minute.jsonl")[-3:]))
        process.kill()

    with Pipeline(tmp_path, "", "page_stats") as stats:
        stats.write("all.jsonl", rows)
        stats.run("--input", "views=all.jsonl", *writing("whole"))
        live = ["--input", f"views={topic.url}"]
        both = ["--input", "views=archive", *live, "--cut-over"]
        send(rows[4000:5000])
        for hours in (0, 35):
            kill_once_past(hours, *both, f"views={at(36)}")
        stats.start(*both, f"views={at(37)}", *writing("cut"), *DURABLE, "--follow").ended(1, at(36))
        send(rows[5000:9000])
        kill_once_past(40, *both, f"views={at(36)}")
        send(rows[9000:])
        kill_once_past(60, *live)
        stats.run(*live, *writing("cut"), *DURABLE, "--finish")
        assert results("cut") == results("whole")
