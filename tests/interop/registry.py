"""The real schema registry of `tests/servers`, and a front that adds what that version lacks."""

import http.client
import ssl
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf import descriptor_pb2, descriptor_pool, duration_pb2, message_factory, timestamp_pb2
from google.type import date_pb2
from grpc_tools import protoc
from servers import CERTIFICATE, REGISTRY, REGISTRY_PATH, REGISTRY_PORT, unique


def client():
    return SchemaRegistryClient({"url": REGISTRY})


def framed(number, body):
    return b"\0" + number.to_bytes(4, "big") + body


def compiled(folder, text, **imports):
    """The classes of a file's messages, by their full names. `imports` are other files, by their names."""
    known = descriptor_pb2.FileDescriptorSet()
    for module in (decimal_pb2, duration_pb2, timestamp_pb2, date_pb2):
        module.DESCRIPTOR.CopyToProto(known.file.add())
    name = unique("schema")
    (folder / "known").write_bytes(known.SerializeToString())
    for file, own in (imports | {name: text}).items():
        (folder / f"{file}.proto").write_text(own)
    files = [f"{file}.proto" for file in [*imports, name]]
    assert (
        protoc.main(["", f"-I{folder}", f"--descriptor_set_in={folder}/known", f"--descriptor_set_out={folder}/made", *files])
        == 0
    )
    return _messages(known, descriptor_pb2.FileDescriptorSet.FromString((folder / "made").read_bytes()))


def _messages(*sets):
    pool = descriptor_pool.DescriptorPool()
    return message_factory.GetMessages([file for own in sets for file in own.file], pool)


class Front(ThreadingHTTPServer):
    """It wants credentials, may speak TLS or be down, and knows the schema N by the GUID N."""

    def __init__(self, authorization=None, has_tls=False):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.authorization = authorization
        self.is_down = False
        if has_tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(CERTIFICATE, CERTIFICATE.with_suffix(".key"))
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if has_tls else 'http'}://localhost:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Forwarder(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.is_down:
            return self.send_error(503)
        if self.headers.get("Authorization") != self.server.authorization:
            return self.send_error(401)
        _, is_guid, guid = self.path.partition("/schemas/guids/")
        path = f"/schemas/ids/{uuid.UUID(guid).int}" if is_guid else self.path
        registry = http.client.HTTPConnection("127.0.0.1", REGISTRY_PORT)
        registry.request(self.command, REGISTRY_PATH + path, body, {"Content-Type": "application/json"})
        reply = registry.getresponse()
        self.send_response(reply.status)
        self.end_headers()
        self.wfile.write(reply.read())
        registry.close()

    do_POST = do_GET
