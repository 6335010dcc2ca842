import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from fairloop.sources import http


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.requests.append(
            {
                "path": url.path,
                "time": time.monotonic(),
                "agent": self.headers["User-Agent"],
                **dict(parse_qsl(url.query)),
            }
        )
        trouble = server.troubles.pop(0) if server.troubles else None
        answer = trouble if isinstance(trouble, int) else server.answer(server.requests[-1])
        status = answer if isinstance(answer, int) else 301 if isinstance(answer, str) else 200
        body = (
            json.dumps(answer).encode() if isinstance(answer, dict) else answer if status == 200 else b'{"error": "No"}'
        )
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if status == 503:
            self.send_header("Retry-After", server.retry_after)
        if status == 301:
            self.send_header("Location", answer)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if trouble == "cut" else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch, here):
    """`answer(request)` gives JSON, bytes, a status or a place to redirect to. `troubles` come first."""
    monkeypatch.setattr(http, "FIRST_PAUSE", 0.001)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.troubles, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        server.retry_after = "0"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
