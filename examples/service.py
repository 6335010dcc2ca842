"""A policy behind HTTP, on loopback. POST /rerank takes {user, items, scores}; GET /status says how it is doing.

python examples/service.py policy.json labels.csv 8000
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fairloop


def server(policy, port=0):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(*((200, policy.status()) if self.path == "/status" else (404, {"error": "Try /status."})))

        def do_POST(self):
            try:
                asked = json.loads(self.rfile.read(min(max(int(self.headers["Content-Length"]), 0), 10**6)))
                self.answer(200, {"items": policy.rerank(asked["user"], asked["items"], asked.get("scores"))})
            except (ValueError, KeyError, TypeError) as error:  # a FairloopError is a ValueError
                self.answer(400, {"error": str(error)})

        def answer(self, status, content):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    server(fairloop.Policy(sys.argv[1], labels=sys.argv[2]), int(sys.argv[3])).serve_forever()
