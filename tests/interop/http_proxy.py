"""A cluster's HTTP proxy on loopback, which records what it is asked and can answer awkwardly."""

import json
import ssl
import sys
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from cypress import Refused, require
from dynamic_tables import Cluster, named
from yt import wrapper, yson

TOKEN = "hunter2"
READS = ["exists", "get", "list_queue_consumer_registrations", "get_tablet_infos", "pull_queue", "select_rows"]
WRITES = ["create", "mount_table", "register_queue_consumer", "remove", "trim_rows"]
WRITES += ["advance_queue_consumer", "create_queue_producer_session"]
WRITES += [f"{verb}_transaction" for verb in ["start", "ping", "commit", "abort"]]
UPLOADS = ["set", "insert_rows", "lookup_rows", "push_queue_producer"]
GIVE_ROWS = ["pull_queue", "select_rows", "lookup_rows"]
# A control proxy leaves these to the proxies that it lists.
HEAVY = [*GIVE_ROWS, "insert_rows", "push_queue_producer"]
# Given a command and its parameters: a status, an error to put in a trailer, "drop" to lose the reply, or None.
Fault = Callable[[str, dict[str, Any]], int | Refused | str | None]


class Proxy(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, name: str = "main", fault: Fault = lambda *_: None, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.address = f"127.0.0.1:{self.server_port}"
        self.cypress, self.fault, self.lock = Cluster(name), fault, threading.Lock()
        self.commands: list[str] = []
        self.replies: dict[str, Any] = {}
        self.heavy: Proxy | None = None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that is killed leaves its connection broken."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)

    def client(self) -> Any:
        """The official one."""
        proxy = {"header_format": "yson", "content_encoding": "identity", "accept_encoding": "identity"}
        once = {"enable": False}
        settings: dict[str, Any] = {
            "proxy": proxy | {"retries": once},
            "dynamic_table_retries": once,
            "api_version": "v4",
            "backend": "http",
        }
        settings["apply_remote_patch_at_start"] = None
        return wrapper.YtClient(self.address, token=TOKEN, config=settings)

    def execute(self, command: str, parameters: dict[str, Any]) -> Any:
        """A mutation is applied once, by its id."""
        self.commands.append(command)
        mutation = parameters.get("mutation_id")
        if mutation in self.replies:
            require(parameters.get("retry"), "Duplicate request is not marked as a retry")
            return self.replies[mutation]
        reply = getattr(self.cypress, command)(**parameters)
        if mutation:
            self.replies[mutation] = reply
        return reply


def describe(command: str) -> dict[str, Any]:
    takes = "structured" if command == "set" else "tabular" if command in UPLOADS else "null"
    gives = "tabular" if command in GIVE_ROWS else "structured"
    is_volatile = command not in READS + GIVE_ROWS
    return {"name": command, "is_volatile": is_volatile, "is_heavy": command in HEAVY, "input_type": takes, "output_type": gives}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def do_GET(self) -> None:
        if self.path == "/api":
            self.reply(200, b'["v3", "v4"]')
        elif self.path == "/api/v4":
            self.reply(200, json.dumps([describe(name) for name in READS + WRITES + UPLOADS]).encode())
        elif self.path.startswith("/hosts"):
            self.reply(
                200, json.dumps([(self.server.heavy or self.server).address]).encode(), {"Content-Type": "application/json"}
            )
        else:
            self.answer(READS, self.headers["X-YT-Parameters"].encode("latin-1"))

    def do_POST(self) -> None:
        self.answer(WRITES, self.body())

    def do_PUT(self) -> None:
        self.answer(UPLOADS, self.headers["X-YT-Parameters"].encode("latin-1"), self.body())

    def body(self) -> bytes:
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        return body

    def answer(self, allowed: list[str], parameters_text: bytes, given: bytes = b"") -> None:
        command = self.path.rsplit("/", 1)[1]
        if self.headers["Authorization"] != f"OAuth {TOKEN}":
            return self.refuse(401, Refused("Authentication failed", 900))
        if command not in allowed or self.headers["X-YT-Header-Format"] != "<format=text>yson":
            return self.refuse(405, Refused(f"Command {command} has another method"))

        if (heavy := self.server.heavy) and command in HEAVY:
            if command in UPLOADS:
                return self.refuse(503, Refused("Control proxy may not serve heavy requests with input data"))
            return self.reply(307, b"", {"Location": f"http://{heavy.address}{self.path}"})

        parameters = yson.loads(parameters_text)
        if command == "set":
            parameters["value"] = yson.loads(given)
        elif command in UPLOADS:
            parameters["rows"] = [named(row) for row in yson.loads(given, yson_type="list_fragment", encoding=None)]
        with self.server.lock:
            fault = None if self.path.startswith("/moved") else self.server.fault(command, parameters)
            if fault == 307:
                return self.reply(307, b"", {"Location": f"http://{self.server.address}/moved{self.path}"})
            if isinstance(fault, int):
                return self.reply(fault, b"", {"Retry-After": "0"})
            if isinstance(fault, Refused):
                return self.refuse_in_trailer(fault)
            try:
                result = self.server.execute(command, parameters)
            except Refused as refused:
                return self.refuse(400, refused)
        if fault == "drop":
            self.close_connection = True
        elif command in GIVE_ROWS:
            self.reply(200, yson.dumps(result, yson_type="list_fragment", yson_format="binary"))
        else:
            self.reply(200, json.dumps(result).encode() if parameters.get("output_format") == "json" else yson.dumps(result))

    def reply(self, status: int, body: bytes, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def refuse(self, status: int, refused: Refused) -> None:
        error = json.dumps(refused.error)
        self.reply(status, error.encode(), {"X-YT-Error": error, "X-YT-Response-Code": "1", "Content-Type": "application/json"})

    def refuse_in_trailer(self, refused: Refused) -> None:
        self.send_response(202)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Trailer", "X-YT-Error, X-YT-Response-Code")
        self.end_headers()
        self.wfile.write(f"2\r\n{{}}\r\n0\r\nX-YT-Error: {json.dumps(refused.error)}\r\nX-YT-Response-Code: 1\r\n\r\n".encode())

    def log_message(self, *_: Any) -> None:
        pass
