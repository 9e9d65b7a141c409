"""Reaching PostgreSQL: standbys, certificates, poolers, and servers that go quiet."""

import contextlib
import shutil
import socket
import struct
import subprocess
import threading

import pytest
from pipeline import items
from servers import CERTIFICATE, POSTGRES_PORT, control, sql, unique

pytestmark = pytest.mark.usefixtures("postgres")

STANDBY_PORT = 15433


@pytest.fixture
def table(sums):
    sums.write("in.jsonl", items("a"))
    return unique("table")


def writing(table, hosts=f"localhost:{POSTGRES_PORT}", options=""):
    return ["--input", "items=in.jsonl", "--output", f"totals=postgres://flow@{hosts}/flow?table={table}{options}"]


@contextlib.contextmanager
def stand_in(serve):
    """Gives its address, and the list of its connections."""
    accepted = []

    def accept():
        with contextlib.suppress(OSError):
            while True:
                accepted.append(listener.accept()[0])
                serve(accepted[-1])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", accepted
        listener.shutdown(socket.SHUT_RDWR)
    for connection in accepted:
        connection.close()


def test_a_standby_is_passed_over_for_the_next_host(sums, table):
    control("start", "standby")
    try:
        sums.run(*writing(table, f"127.0.0.1:{STANDBY_PORT},127.0.0.1:{POSTGRES_PORT}"))
    finally:
        control("kill", "standby")
    assert sql(f"SELECT * FROM {table}") == [("a", 1)]


def test_certificates_are_checked_as_libpq_does(sums, table, tmp_path):
    home = {"HOME": str(tmp_path)}
    sums.start(*writing(table, options="&sslrootcert=system"), **home).ended(1, "certificate")
    sums.run(*writing(table, options="&sslrootcert=system"), **home, SSL_CERT_FILE=str(CERTIFICATE))
    sums.start(*writing(table, options="&sslrootcert=system&sslmode=require"), **home).ended(2, "verify-full")
    sums.start(*writing(table, options="&sslmode=verify-ca"), **home).ended(2, "sslrootcert=FILE")

    root = tmp_path / ".postgresql/root.crt"
    root.parent.mkdir()
    other = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=other", "-keyout", "/dev/null"]
    subprocess.run([*other, "-out", root], check=True, capture_output=True)
    sums.start(*writing(table, options="&sslmode=require"), **home).ended(1, "certificate")
    shutil.copy(CERTIFICATE, root)
    sums.run(*writing(table, options="&sslmode=verify-ca"), **home)


def close_in_the_handshake(connection):
    connection.recv(8)
    connection.sendall(b"S")
    connection.recv(1 << 16)
    connection.close()


def refuse_as_a_full_pooler(connection):
    connection.recv(8)
    connection.sendall(b"N")
    connection.recv(1 << 16)
    fields = b"SFATAL\0C08P01\0Mno more connections allowed (max_client_conn)\0\0"
    connection.sendall(b"E" + struct.pack(">i", len(fields) + 4) + fields)
    connection.close()


@pytest.mark.parametrize("serve", [close_in_the_handshake, refuse_as_a_full_pooler])
def test_a_connection_that_is_turned_away_is_an_outage(sums, table, serve):
    with stand_in(serve) as (address, accepted):
        process = sums.start(*writing(table, address), "--follow")
        process.until(lambda: len(accepted) > 2)
        assert "waits for its server" in process.stop().said()


def test_a_server_that_says_nothing_holds_up_neither_a_stop_nor_the_next_host(sums, table):
    with stand_in(lambda _: None) as (address, accepted):
        alone = sums.start(*writing(table, address), "--follow")
        alone.until(lambda: accepted)
        with_another = sums.start(*writing(table, f"{address},127.0.0.1:{POSTGRES_PORT}"))
        alone.stop()
        with_another.ended(0)
    assert sql(f"SELECT * FROM {table}") == [("a", 1)]
