"""A pipeline runs half its input here, is handed over, and a stand-in worker runs the rest."""

import random
from datetime import UTC, datetime

import pytest
from deployment import CONFIG, PIPELINE, Deployment
from http_proxy import Proxy
from pipeline import DURABLE
from programs import TWIN
from queues import HOME, TEXT, Queues
from servers import Topic
from test_kafka import group_offsets
from worker import Companion
from yt import yson

START = 1_714_557_600


def at(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat(timespec="milliseconds")


def decimal(unscaled):
    """One of up to 18 digits, as a cluster holds it."""
    return (unscaled + (1 << 63)).to_bytes(8)


def spread(rows, by=None):
    """Over two partitions."""
    return [row | {"$tablet_index": (row[by] if by else number) % 2} for number, row in enumerate(rows)]


def words(chance):
    return {"words": spread({"word": chance.choice(["привет", "x" * 200, *"abcdefgh"])} for _ in range(400))}


def views(chance):
    """Two and a half hours, out of order, and with repeats that may be an hour apart."""
    rows = []
    for number in range(1500):
        event = chance.randrange(max(0, number - 500), number + 1) if number % 5 == 0 else number
        row = {"event_id": f"e{event}", "user": f"u{event % 17}", "page": f"/{event % 5}"}
        rows.append(row | {"time": at(number * 6 + chance.uniform(0, 20)), "$tablet_index": event % 2})
    return {"views": rows}


def payments(chance):
    orders = [{"order_id": n, "currency": chance.choice("AB"), "amount": decimal(n), "time": at(n * 10)} for n in range(600)]
    rates = [{"currency": "AB"[n // 2 % 2], "rate": decimal(n), "time": at(n * 100 + 0.5)} for n in range(60)]
    paid = sorted((n * 10 + chance.uniform(0, 1200), n) for n in range(600) if n % 4)
    return {
        "orders": spread(orders),
        "rates": spread(rates),
        "payments": spread({"order_id": n, "time": at(time)} for time, n in paid),
    }


def changes(chance):
    def edit(row):
        return {"id": row["id"], "flow_op": "delete"} if chance.random() < 0.15 else row

    customers = [edit({"id": chance.randrange(12), "country": chance.choice(["de", "fr", "it"])}) for _ in range(60)]
    # One customer has enough orders to fill pages.
    orders = [
        edit(
            {
                "id": chance.randrange(900),
                "customer_id": max(0, chance.randrange(-12, 12)),
                "amount": decimal(n),
                "status": status,
            }
        )
        for n, status in enumerate(chance.choices(["paid", "paid", "open"], k=2000))
    ]
    return {"customers": spread(customers, by="id"), "orders": spread(orders, by="id")}


def shelved(chance):
    """A key's collections outgrow their first pages. 0 asks for a report."""
    numbers = [0 if n % 500 == 499 else chance.randrange(-300, 1000) for n in range(6000)]
    return {"items": [{"key": "one", "n": n, "$tablet_index": 0} for n in numbers]}


def outcome(deployment):
    """A table's changes may be merged in other ways, so of those only the last row of each key counts."""
    results = {}
    for stream, rows in deployment.results().items():
        if rows and b"flow_op" in rows[0]:
            last = {row[b"country"]: row for row in rows}
            kept = (row for row in last.values() if row[b"flow_op"] != b"delete")
            rows = [{name: value for name, value in row.items() if not name.startswith(b"flow_")} for row in kept]
        results[stream] = sorted(yson.dumps(row, sort_keys=True, encoding=None) for row in rows)
    return results


def counts_on(deployment):
    values = (yson.loads(row["state"][b"payload"]) for row in deployment.stored("states"))
    return {value["word"]: value["count"] for value in values}


def halves(inputs):
    first = {name: rows[: len(rows) // 2] for name, rows in inputs.items()}
    return first, {name: rows[len(rows) // 2 :] for name, rows in inputs.items()}


def hand_over_halfway(deployment, inputs):
    """Returns the rest of the input."""
    first, rest = halves(inputs)
    deployment.provision()
    deployment.catch_up(first)
    deployment.copy_watermarks()
    deployment.hand_over().ended(0, "rows read back")
    return rest


@pytest.mark.parametrize(
    ("program", "name", "make"),
    [("page_stats", "", views), ("payments", "", payments), ("revenue", "", changes), ("fixture", "shelf", shelved)],
)
def test_the_result_is_that_of_an_unbroken_run(queues, tmp_path, program, name, make):
    inputs = make(random.Random(7))
    with Proxy() as other, Deployment(tmp_path / "unbroken", Queues(other), program, name) as unbroken:
        unbroken.provision()
        unbroken.catch_up(inputs, "--finish")
        expected = outcome(unbroken)

    with Deployment(tmp_path / "moved", queues, program, name) as moved:
        rest = hand_over_halfway(moved, inputs)
        assert moved.stored("states") and outcome(moved) != expected
        moved.finish_on_the_cluster(rest)
        assert outcome(moved) == expected

        # Nothing that was handed over is kept for ever.
        assert program != "page_stats" or not any(row["state"] for row in moved.stored("states"))


@pytest.mark.parametrize("official", [False, True])
def test_words_are_counted_on_by_our_companion_and_by_the_official_one(queues, tmp_path, official):
    inputs = words(random.Random(7))
    with Deployment(tmp_path, queues, "word_count") as moved:
        moved.finish_on_the_cluster(hand_over_halfway(moved, inputs), Companion(TWIN) if official else None)
        all_words = [row["word"] for row in inputs["words"]]
        assert counts_on(moved) == {word: all_words.count(word) for word in all_words}


@pytest.mark.parametrize(("has_watermarks", "results", "late"), [(True, 1, 1), (False, 2, 0)])
def test_a_window_that_has_closed_here_stays_closed_by_the_configs_watermarks(queues, tmp_path, has_watermarks, results, late):
    def view(event, page, seconds):
        return {"event_id": event, "user": "ada", "page": page, "time": at(seconds)}

    with Deployment(tmp_path, queues, "page_stats") as moved:
        rows = [view("a", "/old", 0), view("b", "/new", 600), view("c", "/new", 601)]
        hand_over_halfway(moved, {"views": spread(rows) * 2})
        if not has_watermarks:
            del moved.config["handed_over_watermarks"]
            moved.save()
        moved.finish_on_the_cluster({"views": spread([view("d", "/old", 1)])})
        assert [row["page"] for row in queues.rows("per_minute")].count("/old") == results
        assert len(queues.rows("late_views")) == late


def test_external_state_goes_to_its_table(queues, tmp_path):
    with Deployment(tmp_path, queues, "static_table_join") as moved:
        moved.provision()
        moved.catch_up({"reference": [{"key": 1, "name": " Kettle"}, {"key": 2**64 - 1, "name": "Mug"}], "event": [{"key": 1}]})
        moved.hand_over().ended(0)
    rows = queues.client.select_rows(f"* from [{HOME}/reference_state]", format=TEXT)
    assert {row["key"]: row["normalized_name"] for row in rows} == {1: "kettle", 2**64 - 1: "mug"}


def test_a_kafka_group_gets_the_folders_offsets(queues, tmp_path, kafka):
    topic = Topic(2)
    topic.send([{"word": "a"}] * 3, partition=1)
    with Deployment(tmp_path, queues, "word_count") as moved:
        source = {"source_class_name": "NYT::NFlow::TKafkaSource", "parameters": {"topic": topic.name, "group_id": topic.name}}
        client = {"resource_class_name": "NYT::NFlow::TKafkaClient", "parameters": {"bootstrap_servers": topic.url.split("/")[2]}}
        moved.run("--input", f"words={topic.url}", *DURABLE)
        moved.config["spec"]["computations"]["reader"]["source_streams"] = {"kafka": source}
        moved.save(spec=moved.config["spec"] | {"resources": {"KafkaClient": client}})
        moved.provision()
        assert f"2 partitions to the group `{topic.name}`" in moved.hand_over().ended(0).output()
        assert counts_on(moved) == {"a": 3}
    assert group_offsets(topic.name, topic) == [0, 3]
    assert queues.cluster.nodes[PIPELINE]["pipeline_format_version"] == 1


def test_a_check_says_what_runs_on_a_cluster(queues, tmp_path):
    with Deployment(tmp_path, queues, "revenue") as revenue:
        database = "postgres://app:hunter3@localhost/shop?table=orders"
        said = revenue.run("check", *CONFIG, "--input", f"orders={database}", "--output", "revenue=out.jsonl").said()
    assert "tables run on a cluster" in said and "hunter3" not in said
    assert "the input `orders`, from PostgreSQL, does not run on a cluster" in said
    assert "the output `revenue`, to files, does not run on a cluster" in said
    assert not queues.proxy.commands
