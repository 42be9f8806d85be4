"""The provider must not fetch from the web for a sandbox that may not."""

import json

import pytest
from the_loop.agents.gateway.request_guard import refusal

URL = "https://example.invalid/a"


def message(*content):
    return {"messages": [{"role": "user", "content": list(content)}]}


@pytest.mark.parametrize(
    ("body", "is_passed_on"),
    [
        ({"tools": [{"name": "Bash", "input_schema": {"properties": {"file_url": {"type": "url"}}}}]}, True),
        ({"tools": [{"type": "namespace", "tools": [{"type": "function", "name": "a"}]}]}, True),
        (message({"type": "tool_use", "input": {"type": "url", "image_url": URL}}), True),
        (message({"type": "input_image", "image_url": "data:image/png;base64,AA"}), True),
        (message({"type": "text", "text": URL}), True),
        ({"tools": [{"type": "web_fetch_20250910"}]}, False),
        ({"input": [{"type": "additional_tools", "tools": [{"type": "mcp", "server_url": URL}]}]}, False),
        ({"background": True}, False),
        ({"mcp_servers": [{"url": URL}]}, False),
        (message({"type": "image", "source": {"type": "url", "url": URL}}), False),
        (message({"type": "input_file", "file_url": URL}), False),
        ({"type": "tool_use", "input": [{"type": "input_image", "image_url": URL}]}, False),
        ('{"tools": [{"type": "web_search"}], "tools": []}', False),
        ("[" * 100_000, False),
        ("[]", False),
    ],
    ids=lambda value: str(value)[:60],
)
def test_only_a_request_that_reaches_no_other_host_is_passed_on(body, is_passed_on):
    assert (refusal((body if isinstance(body, str) else json.dumps(body)).encode()) is None) is is_passed_on
