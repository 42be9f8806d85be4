"""What is read from a default branch, by real git."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from the_loop.agents import claude_setup
from the_loop.agents.known_secrets import redactor
from the_loop.agents.protocol import Place
from the_loop.agents.repo_setup import files as limits
from the_loop.agents.repo_setup.files import File, to_copy
from the_loop.agents.repo_setup.instructions import Instruction, as_one_text, imports
from the_loop.agents.repo_setup.setup import read_setup
from the_loop.config.settings import AgentSettings, Config, McpServer, Routing, StateSettings
from the_loop.git.file_tree import FileTree
from the_loop.git.mirror import RepoMirror
from the_loop.model.refs import Ref


@pytest.fixture
def mirror(tmp_path):
    config = Config(
        repositories=("o/r",), routing=Routing(()), state=StateSettings(str(tmp_path)), file=tmp_path
    )
    return RepoMirror(config, Ref("github:o/r#1"))


@pytest.fixture
def read(mirror):
    """A `Path` in place of a file's text makes a symbolic link, and None a submodule."""

    def read(files):
        mirror.create()
        script = f"commit {mirror.git('symbolic-ref', 'HEAD')}\ncommitter a <a@b> 0 +0000\ndata 0\n"
        for name, text in files.items():
            mode = "120000" if isinstance(text, Path) else "100755" if name.endswith(".sh") else "100644"
            data = f"{mode} inline {name}\ndata {len(os.fsencode(text))}\n{text}" if text else ""
            script += f"M {data or f'160000 {40 * str(1)} {name}'}\n"
        mirror.git("fast-import", "--quiet", stdin=script)
        return read_setup(FileTree(mirror))

    return read


def rule(paths):
    return f"---\npaths: {paths}\n---\nx"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"CLAUDE.md": "a", ".claude/CLAUDE.md": "b"}, [".claude/CLAUDE.md", "CLAUDE.md"]),
        ({"AGENTS.md": "a", "CLAUDE.md": Path("AGENTS.md")}, ["AGENTS.md"]),
        ({"AGENTS.md": "a", "CLAUDE.md": "@AGENTS.md"}, ["AGENTS.md", "CLAUDE.md"]),
        ({"AGENTS.md": "a", "AGENTS.override.md": "b", "MY-AGENTS.md": "c"}, ["AGENTS.override.md"]),
        ({"CLAUDE.md": Path("d/n.md"), "d/n.md": "See @é.md.", "d/é.md": "@n.md"}, ["d/n.md", "d/é.md"]),
        ({"CLAUDE.md": "@/a @~/a @../a @logo", "a": "a", "logo": "\0"}, ["CLAUDE.md"]),
        ({"CLAUDE.md": "@1"} | {f"{n}": f"@{n + 1}" for n in range(1, 9)}, ["CLAUDE.md", *"12345"]),
        ({"a/.claude/CLAUDE.md": "@../b", "a/b": "b"}, ["a/.claude/CLAUDE.md a/**", "a/b a/**"]),
        ({".claude": Path("ai"), "ai/rules/x/r.md": "r"}, ["ai/rules/x/r.md"]),
        ({".claude/rules/r.md": rule("**/*.{c,h}, b/*")}, [".claude/rules/r.md **/*.{c,h} b/*"]),
        ({"a/.claude/rules/r.md": rule("['*.c', b/*]")}, ["a/.claude/rules/r.md a/**/*.c a/b/*"]),
    ],
)
def test_instructions_are_found_once_each_with_the_files_that_they_are_for(read, files, expected):
    setup = read(files)
    assert [" ".join((each.source, *each.patterns)) for each in setup.instructions] == expected
    assert setup.problems == ()


def test_an_import_is_not_code_a_comment_or_an_address():
    text = "@a `@b` c@d (@e\\ f#part <!-- @g -->\n\n```\n@h\n```\n- @i"
    assert imports(text) == ["a", "e f", "i"]


@pytest.mark.parametrize("name", ["CLAUDE.md", ".claude/skills"])
@pytest.mark.parametrize("target", ["/etc/passwd", "../../config", "missing", "loop"])
def test_a_link_that_leads_to_no_file_of_the_repository_is_named_and_not_read(read, name, target):
    setup = read({name: Path(target), "loop": Path("loop"), "config": "x"})
    assert (setup.instructions, setup.files) == ((), {})
    assert [problem.partition(":")[0] for problem in setup.problems] == [name]


def test_linked_skills_are_whole_and_their_scripts_can_run(read, tmp_path):
    skill = {"s/a/SKILL.md": "a", "s/a/run.sh": "#!/bin/sh\necho ran", "s/a/again": Path(".")}
    setup = read(skill | {".claude/skills": Path("../s"), "x/.agents/skills/a/SKILL.md": "b"})
    assert setup.skills(".agents")["a"] == ".claude/skills/a"
    setup.installed(tmp_path / "copy")
    assert subprocess.check_output(tmp_path / "copy/.claude/skills/a/run.sh") == b"ran\n"


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"CLAUDE.md": "x" * 100_001}, "CLAUDE.md: the end of it"),
        ({f".claude/{name}": "x" for name in "abc"}, ".claude/c and the files after it"),
        ({".claude/a": "x" * 1001}, ".claude/a: the files would take more"),
        ({".claude/skills": None}, ".claude/skills: it is a submodule"),
        ({".codex/config.toml": "[oops"}, ".codex/config.toml: Expected ']'"),
        ({".codex/config.toml": "mcp_servers.a = 1"}, ".codex/config.toml: the server a: Expected `object`"),
        ({".codex/config.toml": "[mcp_servers.a]"}, ".codex/config.toml: the server a: an MCP server needs"),
        ({"CLAUDE.md": "a\0b\0"}, "CLAUDE.md: it is not UTF-8"),
        ({".mcp.json": "[]"}, ".mcp.json: Expected `object`"),
        (
            {".mcp.json": json.dumps({"mcpServers": {"a": {}}})},
            ".mcp.json: the server a: an MCP server needs",
        ),
    ],
)
def test_what_is_left_out_is_named(read, monkeypatch, files, problem):
    monkeypatch.setattr(limits, "MOST_FILES", 2)
    monkeypatch.setattr(limits, "MOST_BYTES", 1000)
    assert [each[: len(problem)] for each in read(files).problems] == [problem]


def test_a_server_that_the_repository_has_switched_off_stays_off(read):
    servers = {"mcpServers": {name: {"command": "x", "timeout": 5} for name in "ab"}}
    setup = read(
        {".mcp.json": json.dumps(servers), ".claude/settings.json": '{"disabledMcpjsonServers": ["a"]}'}
    )
    assert [*setup.servers([])] == ["b"]


@pytest.mark.parametrize("is_off", [True, False])
def test_hooks_that_the_repository_has_switched_off_stay_off(read, tmp_path, is_off):
    setup = read({".claude/settings.json": json.dumps({"hooks": {"Stop": []}, "disableAllHooks": is_off})})
    claude_setup.install(Place(tmp_path, tmp_path, True, setup))
    assert ("Stop" in (tmp_path / "settings.json").read_text()) is not is_off


@pytest.mark.parametrize(
    ("server", "is_secret"),
    [
        (McpServer("x", env={"DOCS_TOKEN": "Value-123"}), True),
        (McpServer("x", env={"DATABASE_URL": "postgresql://me:Value%2D123@db/a"}), True),
        (McpServer("x", ("--api-key", "Value-123")), True),
        (McpServer("x", ("--token=Value-123",)), True),
        (McpServer("x", ("--header", "Authorization: Bearer Value-123")), True),
        (McpServer(url="https://docs.example/?a=b&apiKey=Value-123&c=d"), True),
        (McpServer(url="https://docs.example/", headers={"Authorization": "Bearer Value-123"}), True),
        (McpServer("x", ("--project", "Value-123"), {"LEVEL": "Value-123"}), False),
        (McpServer("x", ("postgresql://postgres:postgres@db/a",), {"KEY": "${DOCS_KEY}"}), False),
    ],
)
def test_a_secret_that_is_written_into_the_operator_s_server_is_known(tmp_path, server, is_secret):
    agent = AgentSettings(mcp_servers={"a": server})
    config = Config(repositories=("o/r",), routing=Routing(()), agent=agent, file=tmp_path)
    shown = "[redacted]" if is_secret else "Value-123"
    assert redactor(config).redact("Value-123 postgres ${DOCS_KEY}") == f"{shown} postgres ${{DOCS_KEY}}"


def test_nothing_is_read_before_the_first_fetch(mirror):
    assert read_setup(FileTree(mirror)).instructions == ()
    mirror.create()
    assert read_setup(FileTree(mirror)).instructions == ()


def test_instructions_that_a_prompt_has_no_room_for_are_named():
    text = as_one_text(Instruction(name, (), name * 90_000) for name in "abc")
    assert "ccc" not in text
    assert "no room for `c`" in text


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("echo .claude/x ./.claude/x", "/the copy/.claude/x /the copy/.claude/x"),
        ('echo "$CLAUDE_PROJECT_DIR"/.claude/x', "/the copy/.claude/x"),
        ('echo "${CLAUDE_PROJECT_DIR}/.claude/x"', "/the copy/.claude/x"),
        ("printf %s $CLAUDE_PROJECT_DIR/.claude/x", "/the copy/.claude/x"),
        ("echo '.claude/x'", "/the copy/.claude/x"),
        ("echo .claude/log /home/.claude/x", ".claude/log /home/.claude/x"),
    ],
)
def test_a_hook_runs_the_default_branch_s_script(command, printed):
    moved = to_copy(command, {".claude/x": File(b"")}, Path("/the copy"))
    assert subprocess.check_output(["sh", "-c", moved], text=True).strip() == printed
