"""Random transactions, while the pipeline and the server are killed. `FLOW_TEST_KILLS` sets how often."""

import os
import random
import threading
import time
from contextlib import contextmanager, suppress

import psycopg
from pipeline import DURABLE, Pipeline
from servers import control

KILLS = int(os.environ.get("FLOW_TEST_KILLS", "15"))
SEED = int(os.environ.get("FLOW_TEST_SEED", "0"))
QUERY = """SELECT country, count(*), sum(amount), max(amount)
FROM orders o JOIN customers c ON c.id = o.customer_id WHERE status = 'paid' GROUP BY 1 ORDER BY 1"""


@contextmanager
def meanwhile(schema, *jobs):
    """Each job is called over and over with a connection, on a thread of its own."""
    is_over = threading.Event()
    failures = []

    def repeat(job):
        while not is_over.is_set():
            try:
                with suppress(psycopg.OperationalError), schema.connect() as connection:
                    while not is_over.wait(0.005):
                        job(connection)
            except BaseException as failure:
                failures.append(failure)
                return
            time.sleep(0.05)

    threads = [threading.Thread(target=repeat, args=[job]) for job in jobs]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        is_over.set()
        for thread in threads:
            thread.join()
    assert not failures


def kill_often(pipeline, flags, dice, kills):
    for number in range(kills):
        process = pipeline.start(*flags, "--follow", "--threads", str(dice.randint(1, 4)))
        time.sleep(dice.uniform(0, 0.9))
        if number % 14 == 3:
            control("kill", "postgres")
            control("start", "postgres")
            time.sleep(dice.uniform(0, 2))
        process.kill()


def order_statement(dice):
    order = dice.randrange(400)
    customer = dice.randrange(30)
    country = f"repeat('{dice.choice('abcde')}', 200)"
    status = dice.choice(["paid", "paid", "new"])
    amount = dice.randrange(100_000) / 100
    free = "NOT EXISTS (SELECT FROM {} WHERE id = {})".format
    statements = {
        f"INSERT INTO orders VALUES ({order}, {customer}, {amount}, '{status}') ON CONFLICT DO NOTHING": 300,
        f"INSERT INTO customers VALUES ({customer}, {country}, repeat('x', 2500)) ON CONFLICT DO NOTHING": 60,
        f"UPDATE orders SET amount = {amount}, status = '{status}' WHERE id = {order}": 200,
        f"UPDATE orders SET customer_id = {customer} WHERE id % 50 = {order % 50}": 100,
        f"UPDATE orders SET id = {order} WHERE id = {dice.randrange(400)} AND {free('orders', order)}": 80,
        f"UPDATE customers SET country = {country} WHERE id = {customer}": 60,
        f"UPDATE customers SET filler = filler WHERE id = {customer}": 60,
        f"UPDATE customers SET id = {customer} WHERE id = {order % 30} AND {free('customers', customer)}": 40,
        f"DELETE FROM orders WHERE id = {order}": 80,
        f"DELETE FROM customers WHERE id = {customer}": 20,
        f"TRUNCATE {dice.choice(['orders', 'customers', 'orders, customers'])}": 0.5,
    }
    return dice.choices(list(statements), list(statements.values()))[0]


def test_revenue_ends_equal_to_its_query(schema, tmp_path):
    # The filler pushes each country out of its row, so that an update which leaves it alone does not send it.
    schema.sql("""CREATE TABLE customers (id bigint PRIMARY KEY, country text COLLATE "C", filler text);
        ALTER TABLE customers ALTER country SET STORAGE EXTERNAL, ALTER filler SET STORAGE PLAIN;
        CREATE TABLE orders (id bigint PRIMARY KEY, customer_id bigint, amount numeric(18, 2), status text)""")
    dice = random.Random(SEED)

    def transact(connection):
        with connection.transaction(force_rollback=dice.random() < 0.1):
            for _ in range(dice.randint(1, 8)):
                connection.execute(order_statement(dice))

    flags = [*schema.flags(["customers", "orders"], ["revenue"]), *DURABLE]
    with Pipeline(tmp_path, "", "revenue") as revenue:
        for part in range(3):
            with meanwhile(schema, transact):
                kill_often(revenue, flags, random.Random(SEED + part), KILLS // 3)
            revenue.run(*flags)
            assert schema.rows("revenue") == schema.sql(QUERY)


def test_no_reader_sees_a_part_of_a_transfer(schema, accounts):
    schema.sql("""CREATE TABLE accounts (id bigint PRIMARY KEY, balance bigint, note text);
        INSERT INTO accounts SELECT generate_series(1, 3000), 100""")
    dice = random.Random(SEED)
    seen = set()

    def transfer(connection):
        payers = dice.choice([1] * 30 + [2999])
        with connection.transaction():
            connection.execute(f"UPDATE accounts SET balance = balance - 1 WHERE id <= {payers}")
            connection.execute(f"UPDATE accounts SET balance = balance + {payers} WHERE id = {dice.randint(1, 3000)}")

    def read(connection):
        with suppress(psycopg.errors.UndefinedTable):
            totals = "SELECT (SELECT total FROM bank), sum(balance), min(balance) FROM copies"
            seen.add(connection.execute(totals).fetchone())

    flags = [*schema.flags(["accounts"], ["copies", "bank"]), *DURABLE]
    with meanwhile(schema, read):
        accounts.run(*flags)
        with meanwhile(schema, transfer):
            kill_often(accounts, flags, random.Random(SEED), KILLS)
        accounts.run(*flags)
    assert schema.rows("copies") == schema.rows("accounts")
    assert len(seen) > 2 and {row[:2] for row in seen} - {(None, None)} == {(300_000, 300_000)}
