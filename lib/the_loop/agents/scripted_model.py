"""A model on loopback that asks for one shell command and then ends the turn, at no cost."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from the_loop.base.structs import Json

CALL_ID = "toolu_scripted"


def _messages_api(command: str | None) -> Iterator[Json]:
    """Claude Code's."""
    usage = {"input_tokens": 0, "output_tokens": 0}
    message = {"id": f"msg_{bool(command)}", "role": "assistant", "model": "scripted", "usage": usage}
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "Done."}
    if command:
        block = {"type": "tool_use", "id": CALL_ID, "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    yield {"type": "message_start", "message": {**message, "content": []}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    reason = "tool_use" if command else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def _responses_api(command: str | None) -> Iterator[Json]:
    """Codex's."""
    item: Json = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Done."}],
    }
    if command:
        arguments = json.dumps({"cmd": command, "yield_time_ms": 30000})
        item = {"type": "function_call", "call_id": CALL_ID, "name": "exec_command", "arguments": arguments}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": "resp_scripted"}}


@contextmanager
def scripted_model(command: str) -> Iterator[str]:
    """Yields its address."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            has_run = CALL_ID.encode() in self.rfile.read(int(self.headers.get("Content-Length", 0)))
            api = _responses_api if self.path.endswith("/responses") else _messages_api
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in api(None if has_run else command):
                self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
