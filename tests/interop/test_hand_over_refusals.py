"""What `hand-over` refuses, and what a kill or an undo leaves behind."""

import pytest
from deployment import CONFIG, PIPELINE, Deployment
from dynamic_tables import binary
from http_proxy import READS
from pipeline import DURABLE
from queues import HOME
from test_hand_over import at, counts_on, spread

WORDS = {"words": spread({"word": word} for word in "abca")}


@pytest.fixture
def counted(queues, tmp_path):
    """`word_count` has read its queue here."""
    with Deployment(tmp_path, queues, "word_count") as deployment:
        deployment.provision()
        deployment.catch_up(WORDS)
        yield deployment


def refused(deployment, *parts):
    """And nothing is written, there or here."""
    commands = deployment.queues.proxy.commands
    commands.clear()
    deployment.hand_over().ended(1, "nothing was written", *parts)
    assert set(commands) <= {*READS, "lookup_rows"}
    assert "has not been handed over" in deployment.hand_over("--undo").ended(0).output()


def test_a_dry_run_lists_what_would_move_and_needs_no_server(counted, queues):
    queues.proxy.commands.clear()
    assert counted.hand_over("--dry-run").ended(0).output().splitlines()[:2] == [
        f"would move the state `word-state` of `mapper`, 3 rows, to {PIPELINE}/states",
        f'would move the offsets of 2 partitions to the consumer <cluster="main">{HOME}/consumer of <cluster="main">{HOME}/words',
    ]
    assert not queues.proxy.commands


def test_a_folder_that_was_handed_over_runs_only_after_an_undo(counted):
    counted.hand_over().ended(0)
    for command in [[*CONFIG], ["drop-state", "mapper", "word-state"], ["check", *CONFIG]]:
        counted.start(*command, *DURABLE).ended(1, f"handed over to {PIPELINE}", "hand-over --undo")
    assert len(counted.run("state", "mapper", "word-state", *DURABLE).printed()) == 3

    counted.hand_over("--undo").ended(0)
    counted.catch_up(WORDS)
    refused(counted, "or this one before `--undo`")
    counted.queues.client.remove(PIPELINE, recursive=True)
    counted.provision()
    counted.hand_over().ended(0)
    assert counts_on(counted) == {"a": 4, "b": 2, "c": 2}


def test_it_can_be_killed_at_any_write_and_no_launch_is_possible_meanwhile(counted, queues):
    counted.catch_up({"words": [{"word": str(number)} for number in range(6000)]})
    node, kills, writes = queues.cluster.nodes[PIPELINE], 0, []

    def kill_at_one_write_more(command, _):
        if command in ["set", "insert_rows", "advance_queue_consumer"]:
            writes.append(command)
            if len(writes) > kills:
                counted.started[-1].child.kill()

    queues.proxy.fault = kill_at_one_write_more
    while counted.hand_over().child.wait() != 0:
        with queues.proxy.lock:
            assert node["pipeline_format_version"] == 0 or len(counted.stored("states")) in [0, 6003]
            writes.clear()
        kills += 1
    assert kills == 7 and node["pipeline_format_version"] == 1
    assert sum(counts_on(counted).values()) == sum(queues.consumed("words")) == 6004


def test_a_row_that_does_not_come_back_is_found(counted, queues):
    def lose_a_row(command, parameters):
        if command == "insert_rows":
            parameters["rows"][1]["state"] = {"payload": binary({})}

    queues.proxy.fault = lose_a_row
    counted.hand_over().ended(1, "the state `word-state` of `mapper`: the table does not give back", "do not launch")
    assert queues.cluster.nodes[PIPELINE]["pipeline_format_version"] == 0
    counted.start("provision", *CONFIG).ended(1, "`hand-over` that has to be run again")


def test_a_pipeline_that_has_run_is_refused(counted, queues):
    queues.cluster.insert_rows(f"{PIPELINE}/flow_state", [{"sequence_id": 1}])
    refused(counted, f"{PIPELINE} has run")


def test_tables_of_another_release_are_refused(counted, queues):
    queues.cluster.nodes[f"{PIPELINE}/states"]["schema"].append({"name": "generation", "type": "uint64"})
    queues.cluster.nodes[f"{PIPELINE}/timers"]["schema"].pop()
    refused(counted, "it has the column `generation`", "it lacks the column `trigger_timestamp`")


def test_foreign_rows_and_a_consumer_that_is_ahead_are_refused(counted, queues):
    queues.cluster.insert_rows(f"{PIPELINE}/states", [{"computation_id": "mapper", "key": [1], "name": "/x"}])
    queues.send("words", WORDS["words"])
    queues.client.advance_queue_consumer(f"{HOME}/consumer", f"{HOME}/words", 1, 2, 3)
    refused(counted, "2 reasons", f"{PIPELINE}/states has rows already", "at offset 3 of partition 1, and the data folder at 2")


def test_a_pipeline_that_was_not_provisioned_is_refused(counted, queues):
    queues.client.remove(PIPELINE, recursive=True)
    refused(counted, "run `provision` first")


def test_a_folder_goes_from_files_to_a_queue_and_then_to_the_cluster(queues, tmp_path):
    with Deployment(tmp_path, queues, "word_count") as moved:
        moved.provision()
        moved.write("words.jsonl", [{"word": "a"}])
        moved.run("--input", "words=words.jsonl", *DURABLE)
        refused(moved, "the input `words`", "has no counterpart on a cluster")
        moved.catch_up(WORDS)
        moved.hand_over().ended(0)
        assert counts_on(moved) == {"a": 3, "b": 1, "c": 1}


def test_all_that_cannot_move_is_reported_at_once(queues, tmp_path):
    rows = [{"event_id": str(number), "user": "ada", "page": "/", "time": at(number)} for number in range(100)]
    with Deployment(tmp_path, queues, "page_stats") as moved:
        moved.provision()
        queues.send("views", spread(rows))
        queues.proxy.fault = lambda command, _: 503 if command == "push_queue_producer" else None
        run = moved.start(*CONFIG, *DURABLE, "--follow")
        run.until(lambda: "attempt 1 failed" in run.said())
        run.kill()

        moved.save(dynamic_spec={"computations": {"dedupe": {"timer_store_count_limit": 99}}})
        reasons = ["`per_minute` has 1 row that may be unpublished", "`dedupe` has 100 timers", "handed_over_watermarks = {"]
        refused(moved, *reasons)
        moved.hand_over("--dry-run").ended(1, *reasons)


def test_a_folder_whose_event_time_has_ended_is_refused(queues, tmp_path):
    with Deployment(tmp_path, queues, "page_stats") as moved:
        moved.provision()
        moved.catch_up({"views": [{"event_id": "a", "user": "ada", "page": "/", "time": at(0)}]}, "--finish")
        refused(moved, "has ended for good")


def test_a_key_over_the_limit_is_named(queues, tmp_path):
    with Deployment(tmp_path, queues, "fixture", "hoard") as moved:
        moved.provision()
        moved.catch_up({"items": [{"key": "large", "n": 16 << 20}, {"key": "small", "n": 1}]})
        refused(moved, '1 key over a cluster\'s limit of 16 MiB, such as {"key":"large"}')


def test_a_folder_with_a_replica_stays_handed_over(queues, tmp_path):
    replicated = [*CONFIG, *DURABLE, "--replica", "replica"]
    with Deployment(tmp_path, queues, "word_count") as moved:
        moved.provision()
        queues.send("words", WORDS["words"])
        moved.run(*replicated)
        moved.hand_over().ended(0)
        for _ in range(2):
            moved.start(*replicated).ended(1, "has been handed over")
        moved.hand_over("--undo").ended(0)
        moved.run(*replicated)
