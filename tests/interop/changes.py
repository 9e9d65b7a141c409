"""What the tests of change capture share."""

import psycopg
from servers import DATABASE, sql, unique


class Schema:
    """A schema of its own. Leaving it drops the slots, of which the server has only a few."""

    def __enter__(self):
        self.name = unique("schema")
        sql(f"CREATE SCHEMA {self.name}")
        return self

    def __exit__(self, *_):
        sql("SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots")
        sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
        for (name,) in sql("SELECT pubname FROM pg_publication"):
            sql(f"DROP PUBLICATION {name}")
        sql(f"DROP SCHEMA {self.name} CASCADE")

    def connect(self):
        return psycopg.connect(DATABASE, autocommit=True, options=f"-c search_path={self.name}")

    def sql(self, statement):
        with self.connect() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def rows(self, table):
        """None while there is no such table."""
        try:
            return self.sql(f"SELECT * FROM {table} ORDER BY 1")
        except psycopg.errors.UndefinedTable:
            return None

    def flags(self, inputs, outputs, database=DATABASE, options=""):
        """Each stream has the table of its name."""
        flags = [("--input", name, options) for name in inputs] + [("--output", name, "") for name in outputs]
        return [word for flag, name, own in flags for word in (flag, f"{name}={database}?table={self.name}.{name}{own}")]


def slot(column):
    [(value,)] = sql(f"SELECT {column} FROM pg_replication_slots")
    return value
