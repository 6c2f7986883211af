"""A small OpenAI-compatible server on loopback, whose replies a test chooses."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content):
    return 200, {}, json.dumps({"choices": [{"message": {"content": content}}]})


def answer(name, description="What it is about."):
    return completion(json.dumps({"name": name, "description": description}))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers, body))
        data = json.loads(body["messages"][-1]["content"])
        reply = self.server.replies.pop(0) if self.server.replies else self.server.respond(data)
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
def serve(respond=lambda data: answer(f"On {data['words'][0]}")):
    """Gives its `replies` first, and then by default names each topic after its top word."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.replies, server.respond = [], [], respond
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
