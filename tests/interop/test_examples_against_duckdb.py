"""`page_stats` and `payments` give what SQL does: unbroken, through kills, and in a companion.

`FLOW_TEST_ROWS` sets the size.
"""

import os
import subprocess
import time
from dataclasses import dataclass

import duckdb
import pytest
from against_sql import PROGRAMS, assert_same_rows, run_through_kills

ROWS = int(os.environ.get("FLOW_TEST_ROWS", 6000))

# Times are milliseconds. The rows span four hours, half of them are up to 29 s out of order, and a few
# views are two hours.
COMMON = f"""
create macro pick(i, salt, choices) as (hash(i || salt) % choices)::bigint;
create macro due(i) as 1714557600000 + i * 14400000 // {ROWS};
create macro delay(i, salt) as pick(i, salt || 'is late', 2) * pick(i, salt, 29000);
create macro iso(ms) as strftime(epoch_ms(ms), '%Y-%m-%dT%H:%M:%S.%gZ');
"""


@dataclass
class Example:
    setup: str
    inputs: dict[str, str]
    # By stream: its columns as they are compared, and the query that must give the same.
    outputs: dict[str, tuple[str, str]]
    states: list[tuple[str, str]]


TRAFFIC = "page, epoch_ms(start::timestamp), views::bigint, users::bigint"
PAGE_STATS = Example(
    setup=f"""
    create table views as select
        i,
        i > 2000 and pick(i, 'stale', 500) = 0 as is_stale,
        case when is_stale then 's' || i
            when pick(i, 'repeat', 20) = 0 then 'e' || i - pick(i, 'lag', {ROWS // 2})
            when pick(i, 'repeat', 20) = 1 then 'e' || i - {ROWS // 4}
            when pick(i, 'repeat', 20) = 2 then 'e' || i - 1
            else 'e' || i end as event_id,
        'u' || pick(i, 'user', 2000) as "user",
        '/' || least(pick(i, 'a', 300), pick(i, 'b', 300)) as page,
        due(i) - if(is_stale, 7200000, delay(i, 'view')) as ms
    from range({ROWS}) rows(i);

    create table sightings as
        select *, row_number() over (partition by event_id order by ms, i) as n from views;
    create table counted as with recursive walk as (
        select event_id, n, i, true as is_kept, [ms] as kept from sightings where n = 1
        union all
        select s.event_id, s.n, s.i, list_min([abs(t - s.ms) for t in w.kept]) > 3600000 as is_new,
            if(is_new, w.kept || [s.ms], w.kept)
        from walk w join sightings s on s.event_id = w.event_id and s.n = w.n + 1
    ) select views.* from views join walk using (i) where is_kept;
    """,
    inputs={"views": 'select event_id, "user", page, iso(ms) as time from views order by i'},
    outputs={
        "per_minute": (TRAFFIC, 'select page, ms // 60000 * 60000, count(*), count(distinct "user") from counted group by all'),
        "per_five_minutes": (
            TRAFFIC,
            """select page, (ms // 60000 - back) * 60000, count(*), count(distinct "user")
            from counted, range(5) minutes(back) group by all""",
        ),
        "top_pages": (
            "epoch_ms(start::timestamp), rank::bigint, page, views::bigint",
            """select start, row_number() over (partition by start order by views desc, page) as rank, page, views
            from (select ms // 3600000 * 3600000 as start, page, count(*) as views from counted group by all)
            qualify rank <= 3""",
        ),
    },
    states=[
        ("dedupe", "flow-dedupe"),
        ("five_minutes", "flow-window-sealed"),
        *((window, "flow-window") for window in ("minutes", "five_minutes", "hours", "ranking")),
    ],
)

PAYMENTS = Example(
    setup=f"""
    create table orders as select
        i as order_id,
        'C' || pick(i, 'currency', 6) as currency,
        pick(i, 'amount', 10000000)::decimal(16, 0) * 0.01 as amount,
        if(pick(i, 'round', 2) = 0, due(i) // 1000 * 1000, due(i)) as ms
    from range({ROWS}) rows(i);

    create table rates as select
        'C' || pick(i, 'rated', 5) as currency,
        pick(i, 'rate', 9000000)::decimal(12, 0) * 0.000001 as rate,
        1714557660000 + i * 1000 as ms
    from range(14400) seconds(i) where pick(i, 'changes', 4) = 0;

    create table payments as select
        order_id,
        ms + coalesce(
            [0, -1, 900000, 900001][1 + pick(order_id, 'edge' || try, 12)], pick(order_id, 'wait' || try, 1200000)
        ) as ms
    from orders, range(2) tries(try) where pick(order_id, 'pays' || try, 2) = 0;

    create table settled as select o.order_id, o.amount, r.rate, p.ms as paid_at
    from orders o
    asof left join rates r on r.currency = o.currency and r.ms <= o.ms
    left join payments p on p.order_id = o.order_id and p.ms between o.ms and o.ms + 900000;
    """,
    inputs={
        name: f"select * exclude (ms), iso(ms) as time from {name} order by ms + delay(ms, '{name}')"
        for name in ("orders", "rates", "payments")
    },
    outputs={
        "paid": (
            "order_id::bigint, amount::decimal(18, 2), rate::decimal(18, 6), epoch_ms(paid_at::timestamp)",
            "select * from settled where paid_at is not null",
        ),
        "unpaid": ("order_id::bigint, amount::decimal(18, 2)", "select order_id, amount from settled where paid_at is null"),
    },
    states=[(join, "flow-join") for join in ("pricing", "settling")],
)


@pytest.mark.parametrize(
    ("name", "example"), [("page_stats", PAGE_STATS), ("payments", PAYMENTS)], ids=["page_stats", "payments"]
)
def test_it_agrees_with_sql_and_leaves_no_state(name, example, tmp_path):
    sql = duckdb.connect()
    sql.execute(COMMON + example.setup)
    program = str(PROGRAMS / name)
    command = [program, "--data-dir", "data"]
    for stream, query in example.inputs.items():
        sql.execute(f"copy ({query}) to '{tmp_path}/{stream}.csv'")
        command += ["--input", f"{stream}={tmp_path}/{stream}.csv"]
    for stream in example.outputs:
        command += ["--output", f"{stream}={stream}.csv"]

    whole_run = 0.0
    for way, flags in [("unbroken", []), ("killed", None), ("companion", ["--companion", program])]:
        folder = tmp_path / way
        folder.mkdir()
        started = time.monotonic()
        if flags is None:
            print(f"{name}: {run_through_kills(command, folder, whole_run)} kills")
        else:
            subprocess.run(command + flags, cwd=folder, check=True)
        whole_run = time.monotonic() - started

        for stream, (columns, expected) in example.outputs.items():
            rows = assert_same_rows(sql, folder / f"{stream}.csv", columns, expected)
            print(f"{name}, {way}, {whole_run:.1f} s: {rows} rows of {stream}")
        for state in example.states:
            assert subprocess.check_output([program, "state", *state, "--data-dir", "data"], cwd=folder) == b""
