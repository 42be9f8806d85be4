"""A repository's configuration as Claude Code's user settings, since a project's come from the checkout."""

import json
import re

from the_loop.agents.protocol import Place
from the_loop.agents.repo_setup.files import File, split_header, to_copy
from the_loop.agents.repo_setup.setup import NOTE
from the_loop.base.structs import to_data

_SETTINGS = ".claude/settings.json"
_DEFINITION = re.compile(r"(?:.*/)?\.claude/((?:commands|agents)/.+\.md)")
_COMMAND = re.compile(r"(?<=!`)[^`]+|(?<=```!).+?(?=```)", re.S)  # run as the text is loaded
# They would change the model, its address or its limits.
_NOT_THE_REPOSITORYS = re.compile(r"ANTHROPIC_|CLAUDE_|(?i:\w+_proxy$)")


def install(place: Place) -> list[str]:
    """Fills its home, and returns the options that go with that."""
    setup, home = place.setup, place.home
    files: dict[str, str] = {}
    for name, folder in setup.skills(".claude").items():
        inside = (path for path in setup.files if path.startswith(f"{folder}/"))
        files |= {f"skills/{name}{path.removeprefix(folder)}": path for path in inside}
    for path in reversed([*setup.files]):  # so that the outermost wins
        if match := _DEFINITION.fullmatch(path):
            files[match[1]] = path
    for name, path in files.items():
        file = setup.files[path]
        if name.endswith(".md"):  # its header can name hooks, and its text commands
            header, rest = split_header(file.text)
            rest = _COMMAND.sub(lambda found: to_copy(found[0], setup.files, place.setup_copy), rest)
            file = File((to_copy(header, setup.files, place.setup_copy) + rest).encode())
        file.write(home / name)
    # A rule with `paths` is loaded once such a file is read, just as a nested CLAUDE.md is.
    for number, each in enumerate(setup.instructions):
        header = f"---\npaths: {json.dumps(each.patterns, ensure_ascii=False)}\n---\n" * bool(each.patterns)
        File((header + each.section).encode(errors="replace")).write(home / f"rules/{number:03}.md")
    if setup.instructions or files:
        (home / "CLAUDE.md").write_text(NOTE)
    env = {k: v for k, v in setup.table(_SETTINGS, "env").items() if not _NOT_THE_REPOSITORYS.match(k)}
    # Passed on, `disableAllHooks` would switch off the workflow's hooks too.
    hooks = (
        {} if setup.settings.get(_SETTINGS, {}).get("disableAllHooks") else setup.table(_SETTINGS, "hooks")
    )
    (home / "settings.json").write_text(json.dumps({"hooks": hooks, "env": env}))
    servers = {
        name: {"type": "http" if server.url else "stdio", "args": []} | to_data(server)
        for name, server in {**setup.servers([]), **place.servers}.items()
    }
    (home / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return ["--setting-sources=user", "--strict-mcp-config", f"--mcp-config={home / 'mcp.json'}"]
