"""A TCP proxy that strikes just before, or just after, the server commits a transaction. It may also be a bad link."""

import contextlib
import socket
import threading

END_TRANSACTION = 26


def kafka_commits():
    """Tells a request to commit: its length, its API key, and last a flag that is not for an abort."""
    return lambda data: (
        data[4:6] == END_TRANSACTION.to_bytes(2, "big") and int.from_bytes(data[:4], "big") == len(data) - 4 and data[-1] == 1
    )


def postgres_commits():
    """Tells the commit of a transaction that has moved the sink's mark."""
    has_rows = False

    def is_commit(data):
        nonlocal has_rows
        has_rows |= b"SET folder_id" in data
        return has_rows and data.endswith(b"COMMIT\0")

    return is_commit


class CommitProxy:
    def __init__(self, server_port, commits=lambda: lambda _: False, port=0):
        self.server_port = server_port
        self.commits = commits
        self.listener = socket.create_server(("127.0.0.1", port))
        self.port = self.listener.getsockname()[1]
        self.traps = []
        # Each takes the bytes that go one way, and gives those that arrive.
        self.requests = self.answers = bytes
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def strike(self, moment, action=lambda: None):
        """At the next commit, calls `action` and cuts the connection: `before` the server has the
        request, or `after` it has answered and before the client has that. Returns an event."""
        struck = threading.Event()
        self.traps.append((moment, action, struck))
        return struck

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(("127.0.0.1", self.server_port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            awaiting_answer = []
            is_commit = self.commits()

            def passes_request(data):
                if is_commit(data) and self.traps:
                    trap = self.traps.pop()
                    if trap[0] == "before":
                        return _spring(trap)
                    awaiting_answer.append(trap)
                return True

            def passes_answer(_):
                return _spring(awaiting_answer.pop()) if awaiting_answer else True

            answers = threading.Thread(
                target=_pump, args=[server, client, passes_answer, lambda data: self.answers(data)], daemon=True
            )
            answers.start()
            _pump(client, server, passes_request, lambda data: self.requests(data))
            answers.join()
            self.traps.extend(awaiting_answer)


def _spring(trap):
    _, action, struck = trap
    action()
    struck.set()
    return False


def _pump(source, target, passes, link):
    with contextlib.suppress(OSError):
        while (data := source.recv(1 << 20)) and passes(data):
            target.sendall(link(data))
    for end in (source, target):
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
