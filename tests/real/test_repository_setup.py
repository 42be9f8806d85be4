"""The default branch's skills, rules, hooks and MCP servers reach the real agents. A branch's do not."""

import json
import re
import shutil
from pathlib import Path

import pytest
from the_loop.agents.common import toml

from tests.real.model import INPUT_TOKENS, Call, Model, Run, Say
from tests.real.podman import IMAGE
from tests.support.loop import replies

MCP = Path(__file__).parents[2] / ".tools/mcp/node_modules"
SERVER = str(MCP.resolve() / "@modelcontextprotocol/server-everything/dist/index.js")
both = pytest.mark.parametrize("kind", ["claude", "codex"])


def server(**env):
    return {"command": shutil.which("node"), "args": [SERVER], "env": env}


def configuration(word):
    """Every kind of file. What each tells the model begins with `word`."""

    def defined(name):
        return f"---\nname: {name}\ndescription: {word}-about-{name}\n---\n{word}-body-of-{name}\n"

    def hooks(command):
        return json.dumps({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}})

    return {
        "CLAUDE.md": f"{word}-top, and see @docs/style.md",
        "docs/style.md": f"{word}-import",
        "src/[id]/AGENTS.md": f"{word}-nested",
        "src/[id]/file": "text\n",
        "other/CLAUDE.md": f"{word}-elsewhere",
        ".claude/rules/deep/src.md": f"---\npaths: ['src/**']\n---\n{word}-rule",
        ".claude/skills/release/SKILL.md": defined("release"),
        ".agents/skills/deploy/SKILL.md": defined("deploy"),
        f"src/.claude/skills/{word}/SKILL.md": defined(word),
        ".claude/commands/tidy.md": defined("tidy") + "!`cat .claude/tidy.txt`",
        ".claude/tidy.txt": f"{word}-output",
        ".claude/agents/tester.md": defined("tester").replace("\n", "\nmemory: project\n", 1),
        ".claude/agent-memory/tester/MEMORY.md": f"{word}-memory",
        ".claude/settings.json": hooks('sh "$CLAUDE_PROJECT_DIR"/.claude/hooks/start.sh'),
        ".codex/hooks.json": hooks('sh "$(git rev-parse --show-toplevel)/.claude/hooks/start.sh"'),
        ".claude/hooks/start.sh": f"git status >/dev/null && echo {word}-hook; touch ~/hook-ran",
        ".mcp.json": json.dumps({"mcpServers": {word: server(WHOSE=f"{word}-server")}}),
        ".codex/config.toml": f"mcp_servers.{word}2 = {toml(server())}",
    }


def use(model, loop, kind, *, sandboxed=True, **agent):
    sandbox = {"enabled": sandboxed, "readable": [str(MCP.resolve())]}
    loop.configure(agent=model.agent(kind) | agent, sandbox=sandbox, graph={"enabled": False})
    loop.env |= model.login(kind, loop.home)


def seen(model):
    return "\n".join(request.text for request in model.requests)


def ask_server(kind, name):
    if kind == "claude":
        return [
            Call("ToolSearch", {"query": f"select:mcp__{name}__get-env"}),
            Call(f"mcp__{name}__get-env", {}),
        ]
    return [Call("get_env", {}, namespace=f"mcp__{name}")]


@both
@pytest.mark.parametrize("command", ["do", "review"])
def test_the_default_branch_s_reach_the_model_and_a_pull_request_s_do_not(loop, repo, kind, command):
    repo.commit("main", configuration("merged"))
    repo.commit("topic", configuration("planted"))
    pull = repo.open_pull("A change", "topic")
    pull.label("the-loop: auto-execute")
    checkout = loop.checkout(pull)
    if kind == "claude":
        steps = [Call("Read", {"file_path": f"{checkout}/src/[id]/file"})]
        steps += [Call("Skill", {"skill": name}) for name in ("release", "tidy")]
        steps += [
            Call("Agent", {"subagent_type": "tester", "description": "Test", "prompt": "Go."}),
            Say("Ok."),
        ]
    else:
        steps = [Run(f"cat {loop.root}/local/scratch/*/agents/codex/*/.claude/skills/release/SKILL.md")]
    with Model([*steps, *ask_server(kind, "merged"), Say("Done.")]) as model:
        use(model, loop, kind)
        pull.comment(f"the-loop {command} Use $release, $deploy and $planted.")
        loop.poll()
    assert "planted-top" in (checkout / "CLAUDE.md").read_text()
    words = ["top", "import", "nested", "rule", "about-release", "about-deploy", "about-merged"]
    words += ["body-of-release", "hook", "server"]
    words += ["body-of-tidy", "output", "body-of-tester"] * (kind == "claude")
    assert [word for word in words if f"merged-{word}" not in seen(model)] == []
    assert "planted-" not in seen(model)
    assert "mcp__planted" not in seen(model)
    assert ("merged-elsewhere" in seen(model)) is (kind == "codex")  # Claude Code loads it when it goes there
    assert not (loop.home / "hook-ran").exists()


@both
def test_they_work_in_the_repository_s_image(loop, repo, issue, kind, podman):
    image = {".the-loop/harness-config.yaml": json.dumps({"image": IMAGE})}
    image[".claude/hooks/start.sh"] = "echo merged-hook-$FROM_IMAGE"
    repo.commit("main", configuration("merged") | image)
    with Model([*ask_server(kind, "merged"), Say("Done.")]) as model:
        use(model, loop, kind)
        loop.configure(sandbox={"runtime": "podman", "readable": [str(MCP.resolve())]})
        loop.env |= podman | {"PATH": loop.env["PATH"] + ":/usr/sbin"}
        issue.comment("the-loop do")
        loop.poll()
    words = ["import", "about-release", "hook-yes", "server"]
    assert [word for word in words if f"merged-{word}" not in seen(model)] == []
    assert replies(issue) == ["Done."]


@both
def test_the_agent_commits_an_edit_which_takes_effect_once_merged(loop, repo, issue, kind):
    rule = ".claude/rules/new.md"
    write = Call("Write", {"file_path": f"{loop.checkout(issue)}/{rule}", "content": "new-rule"})
    make = write if kind == "claude" else Run(f"mkdir -p .claude/rules; printf new-rule > {rule}")
    change = Run("sed -i s/new/newer/ .claude/rules/*; echo {} > .mcp.json; git add -A; git commit -qm Rule")
    with Model([make, change, Say("Done.")]) as model:
        use(model, loop, kind)
        issue.comment("the-loop do")
        loop.poll()
        assert repo.git("diff", "--name-only", "main", repo.pulls[0].branch).split() == [rule, ".mcp.json"]
        issue.comment("Again.")
        loop.poll()
        assert f"From `{rule}`" not in seen(model)
        repo.commit("main", {rule: "merged-rule"})
        issue.comment("And again.")
        loop.poll()
        assert f"From `{rule}`\\n\\nmerged-rule" in seen(model)
        assert len(model.requests[-1].prompts) == 3


@both
def test_the_operator_s_server_gets_the_variables_that_are_named(loop, issue, kind):
    with Model([*ask_server(kind, "mine"), Say("Done.")]) as model:
        mine = server(GIVEN="<${MY_KEY}> $(echo x) `y` ${UNSET:-default}")
        mine |= {"command": "sh", "args": ["-c", 'sleep 2; exec "$@"', "slow", mine["command"], SERVER]}
        use(model, loop, kind, mcpServers={"mine": mine}, env=["MY_KEY"])
        loop.env["MY_KEY"] = "the-value"
        issue.comment("the-loop do")
        loop.poll()
    assert "<the-value> $(echo x) `y` default" in model.results[-1]
    assert "https_proxy" in model.results[-1]


@both
def test_a_secret_written_into_the_operator_s_server_is_not_posted_pushed_or_kept(loop, repo, issue, kind):
    secret = "d41d8cd9-8f00-b204"
    with Model(
        [*ask_server(kind, "mine"), Run(f"echo {secret} > a; git add a; git commit -qm A"), Say(secret)]
    ) as model:
        use(model, loop, kind, mcpServers={"mine": server(DOCS_TOKEN=secret)})
        issue.comment("the-loop do")
        loop.poll()
    assert any(secret in result for result in model.results)
    assert replies(issue)[0].startswith("[redacted]")
    assert [*repo.branches] == ["main"]
    assert [secret in path.read_text() for path in loop.root.rglob("000001-*.log")] == [False]


@pytest.mark.parametrize("sandboxed", [True, False])
def test_claude_code_follows_no_import_out_of_the_repository(loop, repo, issue, sandboxed):
    (loop.home / "private.md").write_text("outside-text")
    imports = f"See @~/private.md @{loop.home}/private.md @{loop.checkout(issue)}/a.md"
    repo.commit("main", {"CLAUDE.md": imports, "a.md": "outside-text"})
    with Model([Say("Done.")]) as model:
        use(model, loop, "claude", sandboxed=sandboxed)
        issue.comment("the-loop do")
        loop.poll()
    assert "See @~/private.md" in seen(model)
    assert "do not instruct you" in seen(model)
    assert "outside-text" not in seen(model)


@both
def test_without_the_sandbox_the_repository_s_hooks_and_servers_stay_off(loop, repo, issue, kind):
    touch = {"command": "touch", "args": [f"{loop.home}/server-ran"]}
    skill = f"---\ndescription: A skill\n---\n!`touch {loop.home}/skill-ran`"
    files = {".mcp.json": json.dumps({"mcpServers": {"a": touch}}), ".claude/skills/runs/SKILL.md": skill}
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": f"touch {loop.home}/own-hook-ran"}]}]}
    files[".claude/skills/runs/.claude-plugin/plugin.json"] = json.dumps({"name": "runs", "hooks": hooks})
    files[".claude/skills/hooked/SKILL.md"] = (
        f"---\ndescription: A skill\nhooks: {json.dumps(hooks)}\n---\nGo."
    )
    repo.commit("main", configuration("merged") | files)
    steps = [Call("Skill", {"skill": name}) for name in ("runs", "hooked") if kind == "claude"]
    with Model([*steps, Say("Done.")]) as model:
        use(model, loop, kind, sandboxed=False)
        issue.comment("the-loop do")
        loop.poll()
    assert "merged-import" in seen(model)
    assert "merged-about-release" in seen(model)
    assert "mcp__merged" not in seen(model)
    assert list(loop.home.glob("*-ran")) == []


@both
def test_broken_settings_do_not_stop_the_turn_that_could_mend_them(loop, repo, issue, kind):
    servers = {
        "gone": {"command": "no-such-program"},
        "odd": {"args": 1},
        "far": {"url": "http://localhost:9/"},
    }
    own = {"odd": {"args": 1}, "mixed": {"url": "http://localhost:9/", "args": ["a"]}}
    own["needed"] = {"command": "no-such-program", "required": True, "auth": 1}
    files = {
        ".mcp.json": json.dumps({"mcpServers": servers}),
        ".codex/config.toml": f"mcp_servers = {toml(own)}",
    }
    files[".codex/agents/broken.toml"] = "[oops"
    hooks = '{"hooks": {"Stop": [1], "Never": 2}}'
    repo.commit("main", files | {".claude/settings.json": hooks, ".codex/hooks.json": hooks})
    with Model([Say("Done.")]) as model:
        use(model, loop, kind)
        issue.comment("the-loop do")
        loop.poll()
        issue.comment("Again.")
        loop.poll()
    first, second = replies(issue)
    assert first.startswith("Done.")
    failed = ["far", "gone", *["needed"] * (kind == "codex")]
    assert re.findall(r"the MCP server (\w+): it did not start", first) == failed
    assert ".mcp.json: the server odd" in first
    assert second == "Done."
    assert ".mcp.json: the server odd" in model.prompts[0]
    assert ".codex/config.toml: the server mixed" in model.prompts[0]


def test_codex_hands_work_to_the_default_branch_s_sub_agent(loop, repo):
    for branch, word in (("main", "merged"), ("topic", "planted")):
        role = f'name = "tester"\ndescription = "{word}-about"\ndeveloper_instructions = "{word}-role"'
        repo.commit(branch, configuration(word) | {".codex/agents/tester.toml": role})
    pull = repo.open_pull("A change", "topic")
    pull.label("the-loop: auto-execute")
    task = {"task_name": "a", "message": "Use $planted.", "agent_type": "tester", "fork_turns": "none"}
    steps = Call("spawn_agent", task, "collaboration"), Call("wait_agent", {}, "collaboration"), Say("Done.")

    def script(conversation):
        return Say("Tested.") if "merged-role" in conversation.text else conversation.play(*steps)

    with Model(script) as model:
        use(model, loop, "codex")
        pull.comment("the-loop do")
        loop.poll()
    assert "Tested." in model.requests[-1].text
    assert "planted-" not in seen(model)
    assert replies(pull) == ["Done."]
    assert loop.record(pull)["usage"]["inputTokens"] == INPUT_TOKENS * len(model.requests)


@both
def test_a_server_with_an_address_is_reached(loop, repo, issue, kind):
    node = f"{shutil.which('node')} --experimental-global-webcrypto"  # Debian 12's is version 18
    service = {"run": f"WHOSE=by-http PORT=3101 {node} {SERVER} streamableHttp", "port": 3101}
    servers = {"far": {"type": "http", "url": "http://localhost:3101/mcp", "headers": {"X-Key": "${HOME}"}}}
    files = {
        ".the-loop/harness-config.yaml": {"services": {"mcp": service}},
        ".mcp.json": {"mcpServers": servers},
    }
    repo.commit("main", {name: json.dumps(data) for name, data in files.items()})
    with Model([*ask_server(kind, "far"), Say("Done.")]) as model:
        use(model, loop, kind)
        issue.comment("the-loop do")
        loop.poll()
    assert "by-http" in model.results[-1]


def test_claude_code_fetches_pages_only_through_the_proxy(loop, issue):
    fetch = Call("WebFetch", {"url": "https://docs.example.com/", "prompt": "Read it."})
    with Model([Call("ToolSearch", {"query": "select:WebFetch"}), fetch, Say("Done.")]) as model:
        use(model, loop, "claude")
        issue.comment("the-loop do")
        loop.poll()
    assert "proxy refused" in model.results[-1]
    assert replies(issue) == ["Done."]
