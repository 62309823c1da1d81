"""A scripted loopback server that stands in for a paid model and keeps what it received.

Set `server.script` to a function of the `Request`. It returns the assistant's text, an assistant
message as a dict (for tool calls), or a `Response` for anything else. It may sleep.
"""

import contextlib
import json
import socket
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: dict  # names in lower case
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def prompt(self):
        """The text of every chat message."""
        parts = []
        for message in self.json["messages"]:
            content = message.get("content") or ""
            blocks = [{"text": content}] if isinstance(content, str) else content
            parts += [block.get("text", "") for block in blocks]
        return "\n".join(parts)


@dataclass
class Response:
    """A dict or list is sent as JSON; an iterator of bytes is sent piece by piece."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


DROP = Response(status=0)  # close the connection without a reply


def chat_reply(request, message):
    """An OpenAI chat completion that counts one token per word."""
    if isinstance(message, str):
        message = {"content": message}
    message = {"role": "assistant", "content": None, **message}
    tokens = len(request.prompt.split()), len((message["content"] or "").split())
    usage = dict(prompt_tokens=tokens[0], completion_tokens=tokens[1], total_tokens=sum(tokens))  # noqa: C408
    finish = "tool_calls" if message.get("tool_calls") else "stop"
    reply = {"id": "c", "created": 0, "model": request.json.get("model"), "usage": usage}
    if not request.json.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return Response({**reply, "object": "chat.completion", "choices": [choice]})
    choice = {"index": 0, "delta": message, "finish_reason": finish}
    chunk = json.dumps({**reply, "object": "chat.completion.chunk", "choices": [choice]})
    return Response(
        f"data: {chunk}\n\ndata: [DONE]\n\n", headers={"Content-Type": "text/event-stream"}
    )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, body)
        with self.server.counting(request):
            response = self.server.script(request)
        if not isinstance(response, Response):
            response = chat_reply(request, response)
        if response is DROP:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
        else:
            self.send(response)

    do_GET = do_POST = do_PUT = serve

    def send(self, response):
        body, headers = response.body, dict(response.headers)
        if isinstance(body, dict | list):
            body = json.dumps(body)
            headers.setdefault("Content-Type", "application/json")
        if isinstance(body, str):
            body = body.encode()
        pieces: Iterable[bytes] = body
        if isinstance(body, bytes):
            headers.setdefault("Content-Length", str(len(body)))
            pieces = [body]
        else:
            headers["Connection"] = "close"
        self.send_response(response.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in pieces:
            self.wfile.write(piece)

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 2048
    block_on_close = False

    def __init__(self, script=lambda request: "ok"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests = []
        self.peak = 0  # the most requests in progress at once
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.base_url = f"{self.url}/v1"
        self._active = 0
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def counting(self, request):
        with self._lock:
            self.requests.append(request)
            self._active += 1
            self.peak = max(self.peak, self._active)
        try:
            yield
        finally:
            with self._lock:
                self._active -= 1

    def handle_error(self, request, client_address):
        # Clients that time out hang up; any other error is a fault in the script.
        with contextlib.suppress(ConnectionError):
            raise

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc):
        self.shutdown()
        self.server_close()
