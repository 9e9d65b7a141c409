"""Seeded inputs, each with the lines that a correct run gives."""

import itertools
import random
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

ZIPF = list(itertools.accumulate(rank**-1.1 for rank in range(1, 100_001)))


def write(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        file.writelines(lines)


def zipf_words(rng: random.Random, count: int) -> list[int]:
    return rng.choices(range(len(ZIPF)), cum_weights=ZIPF, k=count)


def _words(folder: Path, numbers: list[int]) -> list[str]:
    """In two files, so that a peer can read in parallel."""
    for part in range(2):
        write(folder / f"{part}.jsonl", (f'{{"word":"w{number}"}}\n' for number in numbers[part::2]))
    return [f"w{number},{count}" for number, count in Counter(numbers).items()]


def words(folder: Path, rows: int) -> list[str]:
    return _words(folder, zipf_words(random.Random(1), rows))


def keys(folder: Path, rows: int) -> list[str]:
    return _words(folder, random.Random(1).sample(range(rows), rows))


def join(folder: Path, rows: int) -> list[str]:
    """About half the rows are hits, 100 to a second of event time, and the rest are shows and clicks."""
    rng, hits, actions, joined = random.Random(1), [], [], []
    for number in range(rows // 2):
        name, time = f"hit_{rng.getrandbits(64):x}", 1_714_215_000 + number // 100
        is_shown, click = rng.random() < 0.75, time + rng.randrange(10) if rng.random() < 0.25 else 0
        start = f'{{"hit_id":"{name}","hit_time":{time},'
        hits.append(f'{start}"hit_payload":"banner_{number % 97}"}}\n')
        if is_shown:
            actions.append(f'{start}"is_click":false,"action_time":{time}}}\n')
            joined.append(f"{name},{time},{str(click > 0).lower()},{time},{click},banner_{number % 97}")
        if click:
            actions.append(f'{start}"is_click":true,"action_time":{click}}}\n')
    write(folder / "hit/0.jsonl", hits)
    write(folder / "action/0.jsonl", actions)
    return joined


def retries(folder: Path, rows: int) -> list[str]:
    """Two thirds of the rows wait on a timer, all at once."""
    write(folder / "0.jsonl", (f'{{"key":{number % 1000},"data":"request"}}\n' for number in range(rows)))
    return [f"{key},{7 * count}" for key, count in Counter(number % 1000 for number in range(rows)).items()]
