"""A policy behind HTTP on loopback, in several processes: python examples/service.py policy.json labels.csv 8000

POST /rerank takes {user, items, scores, context, n}. GET /metrics is the status, in Prometheus's text format.
"""

import json
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fairloop

in_this_process = {}


def start(policy):
    in_this_process["policy"] = policy


def call(method, **arguments):
    return getattr(in_this_process["policy"], method)(**arguments)


def quoted(text):
    return '"' + str(text or "").replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def metrics(statuses):
    """From each process's status. An alert goes on fairloop_missed, whose labels say where and why."""
    rows = [row | {"process": str(number)} for number, status in enumerate(statuses) for row in status["goals"]]
    for field in "missed", "wanted", "value", "listeners":
        yield f"# TYPE fairloop_{field} gauge\n"
        names = ["process", "goal", "surface", "segment", *(["cause"] if field == "missed" else [])]
        for row in (row for row in rows if row[field] is not None):
            labels = ",".join(f"{name}={quoted(row[name])}" for name in names)
            yield f"fairloop_{field}{{{labels}}} {float(row[field])}\n"
    for field, kind in ("served", "counter"), ("refits", "counter"), ("known", "gauge"):
        name = f"fairloop_{field}_total" if kind == "counter" else f"fairloop_{field}"
        yield f"# TYPE {name} {kind}\n"
        for number, status in enumerate(statuses):
            yield f'{name}{{process="{number}"}} {"NaN" if status[field] is None else status[field]}\n'


def server(policy, port=0, processes=2):
    """Each process gets a copy of the policy, and a listener always goes to the same one."""
    workers = [ProcessPoolExecutor(1, initializer=start, initargs=(policy,)) for _ in range(processes)]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path != "/metrics":
                return self.answer(404, json.dumps({"error": "Try /metrics."}))
            statuses = [worker.submit(call, "status").result() for worker in workers]
            self.answer(200, "".join(metrics(statuses)), "text/plain; version=0.0.4; charset=utf-8")

        def do_POST(self):
            try:
                asked = json.loads(self.rfile.read(min(max(int(self.headers["Content-Length"]), 0), 10**6)))
                worker = workers[zlib.crc32(ascii(asked["user"]).encode()) % processes]
                self.answer(200, json.dumps({"items": worker.submit(call, "rerank", **asked).result()}))
            except (ValueError, KeyError, TypeError) as error:  # a FairloopError is a ValueError
                self.answer(400, json.dumps({"error": str(error)}))

        def answer(self, status, text, kind="application/json"):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(text.encode(errors="replace"))

    running = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    running.workers = workers
    return running


if __name__ == "__main__":
    server(fairloop.Policy(sys.argv[1], labels=sys.argv[2]), int(sys.argv[3])).serve_forever()
