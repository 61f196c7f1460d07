"""A fake provider on loopback that speaks three protocols and refuses what the real ones refuse.

    with StrictServer("Hi!", Reply(calls=[call("lookup", order=7)]), "It has shipped.") as server:
        ...  # with server.env set, talk to openai:, openai-chat:, anthropic:, gemini: or ollama:
        assert server.refusals == []
        assert len(server.requests) == 3

A scripted answer is a string, a `Reply` or a `Raw`. When the script runs out, `otherwise(request)`
gives the answer. A refused request uses up none.
"""

import json
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.models import strict_answers, strict_rules
from tests.models.strict_answers import Call, Reply, call
from tests.models.strict_rules import Refusal

__all__ = ["KEY", "Call", "Raw", "Received", "Reply", "StrictServer", "call", "events"]

KEY = "sk-strict-0123456789"
_PROTOCOLS = {
    "/v1/chat/completions": "chat",
    "/v1/responses": "responses",
    "/v1/messages": "messages",
}


@dataclass
class Raw:
    """An answer exactly as given: bytes, a JSON value, or an iterator of chunks to send in turn."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


def events(chunks):
    """A `Raw` event stream."""
    return Raw(iter(chunks), headers={"content-type": "text/event-stream"})


@dataclass
class Received:
    protocol: str
    body: dict
    headers: dict
    port: int

    @property
    def tools(self):
        """The names of the tools that the model may call."""
        if self.body.get("tool_choice") == {"type": "none"}:
            return []
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]


class StrictServer:
    def __init__(self, *answers, otherwise=lambda request: "OK."):
        self.otherwise = otherwise
        self.requests = []
        self.refusals = []
        self.issued = {}  # Signatures and ciphertexts, with what each was made for.
        self.rewrite = lambda chunks: chunks  # Changes how a streamed Reply's bytes are sent.
        self.closing = threading.Event()  # An answer that is to hang waits for this.
        self._script = deque(answers)
        self._lock = threading.Lock()

    def script(self, *answers):
        self._script.extend(answers)

    @property
    def env(self):
        """The variables that point every provider at this server."""
        return {
            **dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"], KEY),
            **dict.fromkeys(["OPENAI_BASE_URL", "GEMINI_BASE_URL"], f"{self.url}/v1"),
            **dict.fromkeys(["ANTHROPIC_BASE_URL", "OLLAMA_HOST"], self.url),
            "OLLAMA_API_KEY": KEY,
        }

    def __enter__(self):
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.strict = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def answer(self, path, headers, body, port):
        if path not in _PROTOCOLS:
            self.refusals.append(f"no such path: {path}")
            return Raw({"error": {"message": "Not found"}}, 404)
        request = Received(_PROTOCOLS[path], json.loads(body), headers, port)
        with self._lock:
            self.requests.append(request)
            try:
                strict_rules.check(request, KEY, self.issued)
            except Refusal as refusal:
                self.refusals.append(f"{request.protocol}: {refusal}")
                return Raw(refusal.body(request.protocol), refusal.status)
            answer = self._script.popleft() if self._script else None
        if answer is None:
            answer = self.otherwise(request)
        if isinstance(answer, Raw):
            return answer
        with self._lock:
            reply = Reply(answer) if isinstance(answer, str) else answer
            whole, stream = strict_answers.render(request, reply, self.issued)
        return events(self.rewrite(stream)) if request.body.get("stream") else Raw(whole)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # Clients hang up on purpose.
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        raw = self.server.strict.answer(self.path, headers, body, self.client_address[1])
        self.send_response(raw.status)
        for name, value in {"content-type": "application/json", **raw.headers}.items():
            self.send_header(name, value)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for chunk in _chunks(raw.body):
            if self.server.strict.closing.is_set():
                raise ConnectionError
            if chunk:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


def _chunks(body) -> Iterable[bytes]:
    if isinstance(body, dict | list):
        return [json.dumps(body, ensure_ascii=False).encode()]
    return [body] if isinstance(body, bytes) else body
