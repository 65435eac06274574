"""The store on S3, against a server on loopback that fails now and then."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dgbench.harness.results.store import Store


@pytest.fixture
def requests(monkeypatch):
    """The server answers the first request of each kind with 503."""
    seen = []

    class Flaky(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200 if self.command in seen else 503)
            seen.append(self.command)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else b"ok")

        do_GET = do_HEAD = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        for name in ("ENDPOINT_URL", "ENDPOINT_URL_S3"):
            monkeypatch.setenv(f"AWS_{name}", f"http://127.0.0.1:{server.server_port}")
        for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "EC2_METADATA_DISABLED"):
            monkeypatch.setenv(f"AWS_{name}", "true")
        yield seen
        server.shutdown()


def test_a_passing_error_is_retried(requests):
    assert Store("s3://lab/results?region=us-east-1").read("file") == b"ok"
    assert requests == ["HEAD", "HEAD", "GET", "GET"]
