"""An HTTP input over TLS."""

import json
import ssl
import subprocess
import urllib.request

import pytest


def test_rows_come_over_tls_only(sums):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout a.key -out a.crt"
    subprocess.run(make.split(), cwd=sums.folder, check=True, capture_output=True)
    sums.start("--input", "items=https://:0/items?cert=a.crt&key=a.crt").ended(2, "a.crt is not the certificate's PEM key")

    process = sums.start("--input", "items=https://:0/items?cert=a.crt&key=a.key")
    url, body = process.logged("takes rows at "), b'{"key": "a", "n": 2}'
    with pytest.raises(OSError):
        urllib.request.urlopen(url.replace("https", "http"), body)
    with urllib.request.urlopen(url, body, context=ssl.create_default_context(cafile=sums.folder / "a.crt")) as reply:
        assert json.load(reply) == {"rows": 1}
    assert process.stop().printed() == [{"key": "a", "total": 2}]
