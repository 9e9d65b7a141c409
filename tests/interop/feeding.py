"""Input that keeps coming while a test kills its pipeline."""

import json
import threading
from collections import Counter
from contextlib import contextmanager

from confluent_kafka import Producer
from servers import CLIENT, Topic

KEYS = 20


@contextmanager
def in_background(*workers):
    """Each worker is given an event that says when to end."""
    is_done = threading.Event()
    threads = [threading.Thread(target=worker, args=[is_done], daemon=True) for worker in workers]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        is_done.set()
    for thread in threads:
        thread.join()


@contextmanager
def fed_topic():
    """A topic that gets rows throughout the block, and their count by key."""
    topic, sent = Topic(3), Counter()

    def feed(is_done):
        producer = Producer(CLIENT | {"enable.idempotence": True})
        while not is_done.wait(0.02):
            for key in map(str, range(KEYS)):
                producer.produce(topic.name, json.dumps({"key": key, "n": 1}), key)
                sent[key] += 1
            producer.poll(0)
        producer.flush()

    with in_background(feed):
        yield topic, sent
