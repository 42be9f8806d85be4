"""A scripted model on loopback that the real Claude Code and Codex programs both talk to.

    with Model([Run("echo hi > a.txt && git add -A && git commit -m a"), Say("Done.")]) as model:
        config["agent"] = model.agent("claude")
        subprocess.run(["bin/poll-once"], env={"HOME": home, "PATH": ..., **model.login("claude", home)})
        assert "the issue's title" in model.prompts[0]

A script is a list, of which each request takes the next step and the last one repeats, or a function from the
`Conversation` so far to the next step.
"""

import base64
import json
import shutil
import threading
import uuid
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

KEY = "sk-scripted-model-key-0123456789"
INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100  # of every answer


@dataclass
class Say:
    """End the turn with this text, its words `pause` seconds apart."""

    text: str
    pause: float = 0


@dataclass
class Run:
    command: str


@dataclass
class Call:
    """Use one of the program's own tools."""

    tool: str
    arguments: dict | str
    namespace: str | None = None  # of an MCP server's tool, for Codex


@dataclass
class Fail:
    status: int
    error: dict = field(default_factory=lambda: {"type": "api_error", "message": "scripted failure"})
    headers: dict = field(default_factory=dict)


class Hang:
    """Send nothing until the model is closed."""


@dataclass
class Conversation:
    """What one request shows the model."""

    kind: str  # "claude" or "codex"
    body: dict
    headers: dict
    path: str
    data: bytes
    prompts: list[str] = field(default_factory=list)  # the user's texts, oldest first
    results: list[str] = field(default_factory=list)  # the tools' outputs since the last of those

    @property
    def prompt(self):
        return self.prompts[-1]

    @property
    def text(self):
        """Everything in the request, the system prompt included."""
        return json.dumps(self.body)

    def play(self, *steps):
        """The step that this turn has come to."""
        return steps[min(len(self.results), len(steps) - 1)]


class Model:
    def __init__(self, script, tls=None):
        self.script = script
        self.renewed_token = KEY  # what /token hands out
        self.requests: list[Conversation] = []
        self.prompts: list[str] = []  # one for each turn, in all conversations
        self.results: list[str] = []  # one for each tool call
        self.hanging = threading.Event()
        self.closed = threading.Event()
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()

    def agent(self, kind):
        """The config's `agent:` block. The program is named in full, since cron's PATH is short."""
        program = shutil.which(kind)
        assert program, f"{kind} is not on PATH: run this under tests/real/isolated"
        command = [shutil.which("node"), program] if kind == "codex" else [program]
        return {"kind": kind, "command": command}

    def login(self, kind, home):
        """Point the program here as an operator would. Returns the variables that the toolkit needs."""
        if kind == "claude":
            return {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": self.url}
        folder = Path(home) / ".codex"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "auth.json").write_text(json.dumps({"OPENAI_API_KEY": KEY}))
        (folder / "config.toml").write_text(
            'model_provider = "scripted"\n[model_providers.scripted]\nname = "scripted"\n'
            f'base_url = "{self.url}/v1"\nwire_api = "responses"\nrequires_openai_auth = true\n'
            "request_max_retries = 0\nstream_max_retries = 1\n"  # its defaults take 25 s
        )
        return {}

    def step(self, conversation):
        with self._lock:
            repeated = any(conversation.body == earlier.body for earlier in self.requests[-1:])
            self.requests.append(conversation)
            if not repeated:
                if conversation.results:
                    self.results.append(conversation.results[-1])
                elif conversation.prompts:  # a sub-agent of Codex has none
                    self.prompts.append(conversation.prompt)
            if not callable(self.script):
                if len(self.script) > 1:
                    step, *self.script = self.script
                    return step
                return self.script[0]
        return self.script(conversation)


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _hear(conversation, text):
    # Both programs put notes of their own among the user's messages.
    if not text.startswith(("<system-reminder>", "<environment_context>", "# AGENTS.md", "<turn_aborted>")):
        conversation.prompts.append(text)
        conversation.results.clear()


def _read_claude(conversation):
    for message in conversation.body["messages"]:
        if message["role"] != "user":
            continue
        content = message["content"]
        for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if part["type"] == "tool_result":
                conversation.results.append(_text(part.get("content", "")))
            elif part["type"] == "text":
                _hear(conversation, part["text"])


def _read_codex(conversation):
    for item in conversation.body["input"]:
        if item.get("role") == "user":
            _hear(conversation, _text(item["content"]))
        elif item.get("type", "").endswith("_call_output"):
            conversation.results.append(_text(item["output"]))


def _words(step, closed):
    first, *rest = step.text.split(" ") if step.pause else [step.text]
    yield first
    for word in rest:
        closed.wait(step.pause)
        yield " " + word


def _claude_events(step, body, closed):
    name = uuid.uuid4().hex
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    message = {
        "id": f"msg_{name}",
        "type": "message",
        "role": "assistant",
        "model": body.get("model", "cloud"),
    }
    yield "message_start", {"message": {**message, "content": [], "usage": usage}}
    if isinstance(step, Run):
        step = Call("Bash", {"command": step.command})
    if isinstance(step, Call):
        block = {"type": "tool_use", "id": f"toolu_{name}", "name": step.tool, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}]
    else:
        block = {"type": "text", "text": ""}
        deltas = ({"type": "text_delta", "text": word} for word in _words(step, closed))
    yield "content_block_start", {"index": 0, "content_block": block}
    for delta in deltas:
        yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    reason = "tool_use" if isinstance(step, Call) else "end_turn"
    yield "message_delta", {"delta": {"stop_reason": reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield "message_stop", {}


def _codex_events(step, body, closed):
    name = uuid.uuid4().hex
    yield "response.created", {"response": {"id": f"resp_{name}"}}
    if isinstance(step, Run):
        step = Call("exec_command", {"cmd": step.command, "yield_time_ms": 30000})
    if isinstance(step, Say):
        item = {"type": "message", "id": f"msg_{name}", "role": "assistant", "content": []}
        yield "response.output_item.added", {"item": item}
        for word in _words(step, closed):
            yield "response.output_text.delta", {"item_id": item["id"], "delta": word}
        item["content"] = [{"type": "output_text", "text": step.text}]
    elif isinstance(step.arguments, str):
        item = {"type": "custom_tool_call", "call_id": name, "name": step.tool, "input": step.arguments}
    else:
        arguments = json.dumps(step.arguments)
        item = {"type": "function_call", "call_id": name, "name": step.tool, "arguments": arguments}
        item |= {"namespace": step.namespace} if step.namespace else {}
    yield "response.output_item.done", {"item": item}
    total = INPUT_TOKENS + OUTPUT_TOKENS
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": total}
    yield "response.completed", {"response": {"id": f"resp_{name}", "usage": usage}}


def _aws_frame(event):
    named = {b":message-type": b"event", b":event-type": b"chunk", b":content-type": b"application/json"}
    head = b"".join(b"%c%b\x07%b%b" % (len(k), k, len(v).to_bytes(2), v) for k, v in named.items())
    body = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = (16 + len(head) + len(body)).to_bytes(4) + len(head).to_bytes(4)
    frame += zlib.crc32(frame).to_bytes(4) + head + body
    return frame + zlib.crc32(frame).to_bytes(4)


_APIS = {
    "/v1/messages": ("claude", _read_claude, _claude_events),
    "/v1/responses": ("codex", _read_codex, _codex_events),
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server.model
        data = self.rfile.read(int(self.headers["Content-Length"]))
        if (path := urlsplit(self.path).path) == "/token":  # as OAuth's token endpoint
            self._begin(200, {"Content-Type": "application/json"})
            self.wfile.write(json.dumps({"access_token": model.renewed_token, "expires_in": 3600}).encode())
            return
        is_bedrock = path.startswith("/model/")
        if not (api := _APIS.get("/v1/messages" if is_bedrock or path.endswith("awPredict") else path)):
            self.send_error(404)
            return
        kind, read, events = api
        conversation = Conversation(
            kind, json.loads(data), {k.lower(): v for k, v in self.headers.items()}, path, data
        )
        read(conversation)
        # A request that offers no tools is a side errand, such as naming the conversation.
        errand = kind == "claude" and not conversation.body.get("tools")
        step = Say("A title") if errand else model.step(conversation)
        if isinstance(step, Hang):
            model.hanging.set()
            model.closed.wait()
        elif isinstance(step, Fail):
            self._begin(step.status, {"Content-Type": "application/json", **step.headers})
            self.wfile.write(json.dumps({"type": "error", "error": step.error}).encode())
        elif is_bedrock:
            self._begin(200, {"Content-Type": "application/vnd.amazon.eventstream"})
            for name, event in events(step, conversation.body, model.closed):
                self.wfile.write(_aws_frame({"type": name, **event}))
        else:
            self._begin(200, {"Content-Type": "text/event-stream"})
            for name, event in events(step, conversation.body, model.closed):
                self.wfile.write(f"event: {name}\ndata: {json.dumps({'type': name, **event})}\n\n".encode())

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
