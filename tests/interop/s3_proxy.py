"""A front for the S3 server that counts requests, and fails as S3 does."""

import http.client
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bucket import S3_PORT

REFUSALS = {"SlowDown": 503, "ExpiredToken": 400}
# The server does what is asked, and the client never learns of it.
LOST_ANSWER = "lost answer"
NO_CONDITIONS = "no conditions"


class S3Proxy(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # From a request's method to what becomes of it, if anything.
        self.fault: Callable[[str], str | None] = lambda _: None
        self.requests: Counter[str] = Counter()
        self.uploaded_bytes = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    server: S3Proxy

    def log_message(self, *_: object) -> None:
        pass

    def forward(self) -> None:
        with suppress(OSError, http.client.HTTPException):
            size = int(self.headers.get("Content-Length", 0))
            body = self.rfile.read(size)
            if len(body) == size:
                self.server.requests["LIST" if "list-type" in self.path else self.command] += 1
                self.server.uploaded_bytes += size
                self.serve(body, self.server.fault(self.command))

    def serve(self, body: bytes, fault: str | None) -> None:
        if fault in REFUSALS:
            self.answer(REFUSALS[fault], {}, f"<Error><Code>{fault}</Code></Error>".encode())
            return
        headers = dict(self.headers.items())
        if fault == NO_CONDITIONS and "if-none-match" in headers:
            self.answer(200, {"ETag": '"any"'}, b"")
            return
        with closing(http.client.HTTPConnection("127.0.0.1", S3_PORT)) as server:
            server.request(self.command, self.path, body, headers)
            reply = server.getresponse()
            content = reply.read()
        if fault != LOST_ANSWER:
            self.answer(reply.status, {name: value for name, value in reply.getheaders() if name != "Transfer-Encoding"}, content)

    def answer(self, status: int, headers: dict[str, str], content: bytes) -> None:
        self.send_response_only(status)
        for name, value in ({"Content-Length": str(len(content))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward
