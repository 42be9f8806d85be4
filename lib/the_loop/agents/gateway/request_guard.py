"""Which requests go to the model. Its provider can fetch from the web, past sandbox.allowedDomains."""

import json

from the_loop.base.structs import Json

# Tools that the agent's program runs itself.
_OWN_TOOLS = ("custom", "function", "namespace", "local_shell", "tool_search")
# Free-form parts, which the provider does not act on.
_DATA = ("input_schema", "parameters", "schema")


def refusal(body: bytes) -> str | None:
    try:
        request = json.loads(body, object_pairs_hook=_without_repeats)
        if not isinstance(request, dict):
            return "it is not a JSON object"
        # Its answer would not tell its cost.
        return "it asks to outlast the turn" if request.get("background") else _reaches_out(request)
    except (ValueError, RecursionError):
        return "it is not plain JSON"


def _without_repeats(pairs: list[tuple[str, object]]) -> Json:
    """The provider might read the one that we did not."""
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError
    return found


def _reaches_out(value: object) -> str | None:
    if isinstance(value, list):
        return next(filter(None, map(_reaches_out, value)), None)
    if not isinstance(value, dict):
        return None
    if value.get("mcp_servers") or value.get("web_search_options"):
        return "it asks the provider to call another server"
    for tool in tools if isinstance(tools := value.get("tools"), list) else ():
        kind = str(tool.get("type") or "custom") if isinstance(tool, dict) else "custom"
        if not kind.startswith(_OWN_TOOLS):
            return f"it asks for the provider's tool {kind[:50]}"
    addresses = [value.get("image_url"), value.get("file_url"), value.get("type") == "url" and "url"]
    if any(address and not str(address).startswith("data:") for address in addresses):
        return "it asks the provider to fetch a file"
    is_call = value.get("type") == "tool_use" and isinstance(value.get("input"), dict)
    skipped = (*_DATA, "input") if is_call else _DATA
    return _reaches_out([each for key, each in value.items() if key not in skipped])
