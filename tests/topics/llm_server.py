"""A small OpenAI-compatible server on loopback, whose replies a test chooses."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


def completion(content):
    return 200, {}, json.dumps({"choices": [{"message": {"content": content}}]})


def answer(name, description="What it is about."):
    return completion(json.dumps({"name": name, "description": description}))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers, body))
        word = json.loads(body["messages"][-1]["content"])["words"][0]
        reply = self.server.replies.pop(0) if self.server.replies else answer(f"On {word}")
        if reply is None:  # hang up
            return
        status, headers, text = reply
        self.send_response(status)
        for name, value in ({"Content-Length": len(text.encode())} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def serve():
    """Gives its `replies` first, and then names each topic after its top word."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.replies = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
