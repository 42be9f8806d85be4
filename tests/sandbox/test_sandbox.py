"""What a confined program can and cannot reach. Every target is a file or a server that the test sets up."""

import http.server
import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import msgspec
import pytest
from the_loop.base.errors import LoopError
from the_loop.config.settings import CommitSettings
from the_loop.model.ending import Ending
from the_loop.sandbox.egress_proxy import allows
from the_loop.sandbox.policy.build import build_policy
from the_loop.sandbox.policy.known_paths import SYSTEM_FILES, TOOL_SETTINGS, expand
from the_loop.sandbox.policy.sandbox_policy import within
from the_loop.sandbox.run import run_confined, sandbox_problem

from tests.support import canaries
from tests.support.workspaces import TOKEN, agent, new_home, put, shell, transcript, until, workspace

linux = pytest.mark.skipif(sys.platform != "linux", reason="about bubblewrap")
every_network = pytest.mark.parametrize("network", ["none", "allowed", "open"])
READABLE = 'for path; do if grep -qs secret "$path"; then echo "$path"; fi; done'
FETCH = """
import sys, urllib.request as web
try:
    print(web.urlopen(sys.argv[1], sys.stdin.buffer.read() or None, timeout=20).read().decode())
except OSError as error:
    print(error)
"""
TUNNEL = """
import http.client, os, sys
web = http.client.HTTPConnection(os.environ["https_proxy"].removeprefix("http://"), timeout=20)
web.set_tunnel(sys.argv[1])
try:
    web.request("GET", "/inside")
    print(web.getresponse().read().decode())
except OSError as error:
    print(error)
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    return new_home(tmp_path, monkeypatch)


@pytest.fixture
def server():
    """Answers with what it was asked, and serves as an upstream proxy too."""

    class Echo(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            web.asked.append((self.command, self.path, self.headers.get("Proxy-Authorization")))
            self.send_response(200)
            self.end_headers()
            if self.command == "CONNECT":
                self.close_connection = False
            else:
                self.wfile.write(f"{self.path} {len(body)}".encode())

        do_POST = do_CONNECT = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Echo) as web:
        web.asked, web.address = [], f"127.0.0.1:{web.server_port}"
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        yield web
        web.shutdown()


def readable(space, *paths, **options):
    return [Path(line) for line in shell(space, READABLE, *paths, **options).stdout.splitlines()]


def python(space, code, *words, **options):
    done = run_confined(space, [sys.executable, "-c", code, *map(str, words)], **options)
    assert done.exit_code == 0, done.stderr
    return done.stdout.strip()


def test_a_program_can_commit_and_use_its_temp_and_cache_folders(home):
    put(home / ".gitconfig", "[user]\nname = secret\n")
    space = workspace()
    script = """git init -q . && touch a "$TMPDIR/b" "$XDG_CACHE_HOME/c" && git add a &&
        git -c user.name=n -c user.email=n@example.com commit -qm work && git log --format=%s"""
    assert agent(space, script).text == "work"
    assert (space.scratch / "cache/c").exists()


@every_network
def test_nothing_else_is_writable(home, network):
    space = workspace()
    kept = put(home / "project/file", "as it was")
    targets = home / "new", kept, space.config.root / "new", space.scratch / "new", space.config.file
    script = 'for path; do (echo changed > "$path") 2>/dev/null; done; echo tried'
    assert shell(space, script, *targets, network=network).stdout == "tried\n"
    assert [path for path in targets if path.exists() and "changed" in path.read_text()] == []


def test_a_read_only_run_cannot_change_the_checkout():
    space = workspace()
    put(space.checkout / "a", "seen")
    done = shell(space, 'cat a; touch "$TMPDIR/b" && touch b', read_only=True)
    assert (done.stdout, done.exit_code) == ("seen", 1)
    assert os.listdir(space.checkout) == ["a"] and (space.scratch / "tmp/b").exists()


@every_network
def test_credentials_and_state_are_unreadable_even_in_a_home_that_is_opened(home, monkeypatch, network):
    monkeypatch.setenv("GH_CONFIG_DIR", str(home / "my-gh"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "xdg"))
    names = """my-gh/hosts.yml xdg/gh/hosts.yml .config/gh/hosts.yml xdg/git/credentials .git-credentials
        .gitconfig .gitconfig.local .netrc .ssh/id_ed25519 .gnupg/key .aws/credentials .docker/config.json
        .npmrc .pypirc .cargo/credentials.toml .claude/.credentials.json .claude.json .codex/auth.json .bashrc
        .zshenv .profile .zsh_history .python_history keys/token .the-loop/portable/a.json
        .the-loop/local/checkouts/2/file .the-loop/notes"""
    secrets = [put(home / name) for name in names.split()]
    for link, target in ((".zshrc", "dotfiles/zshrc"), (".ssh/id_rsa", "dotfiles/key")):
        (home / link).symlink_to(put(home / target))
        secrets += [home / link, home / target]
    ordinary = [put(home / name) for name in ("notes", "dotfiles/vimrc", ".cargo/bin/tool")]
    cache = put(home / ".the-loop/local/cache/objects")
    space = workspace(token_file=home / "keys/token", readable=[home, home / ".ssh", home / ".the-loop"])
    space = msgspec.structs.replace(space, readable=(cache.parent,))
    assert readable(space, *secrets, space.config.file, *ordinary, cache, network=network) == [
        *ordinary,
        cache,
    ]


@every_network
def test_of_a_home_only_the_tools_are_readable(home, monkeypatch, network):
    policy = build_policy(workspace(), (), "none")
    assert str(home) in policy["hidden"]  # of itself, and not only for lying under /tmp
    private = """notes work/app/.env work/app/src/main.py .config/app/settings .local/share/app/data
        share/photo lib/book work/tool/sub/file .pulumi/credentials.json go/src/app/main.go
        Documents/key .ssh/runnable work/tool/.git/config work/app/bin/run work/tool/run"""
    tools = """.pyenv/versions/3/lib/os.py .local/lib/python3/site.py node/lib/node_modules/npm/index.js
        node/share/data conda/ssl/cert.pem .local/share/pipx/venvs/tool/pyvenv.cfg
        .local/share/pipx/venvs/tool/bin/tool .local/share/pipx/venvs/tool/lib/tool.py jdk/conf/security
        maven/bin/m2.conf maven/boot/classes.jar"""
    put(home / "conda/conda-meta/history")
    private, tools = ([put(home / name, mode=0o755) for name in each.split()] for each in (private, tools))
    folders = [home / f"{name}/bin" for name in (".", ".local", ".pulumi", "work/app", "go", "node", "conda")]
    folders += [home / "maven/bin", home / "work/tool"]
    for folder in folders:
        folder.mkdir(exist_ok=True)
    private += [put(home / "conda/.condarc", "channels: [https://me:secret@example.com]")]
    (home / "Documents/key").chmod(0o644)
    for target in (".local/share/pipx/venvs/tool/bin/tool", "Documents/key", ".ssh/runnable", "work"):
        (home / ".local/bin" / Path(target).name).symlink_to(home / target)
    monkeypatch.setenv("PATH", ":".join(map(str, (os.environ["PATH"], *folders, home, home.parent))))
    monkeypatch.setenv("JAVA_HOME", str(home / "jdk"))
    assert readable(workspace(), *private, *tools, network=network) == tools


@every_network
def test_no_secret_among_the_tools_is_readable_and_the_tools_run(home, monkeypatch, network):
    for name, value in canaries.plant(home).items():
        monkeypatch.setenv(name, value)
    space = workspace()
    commits = CommitSettings(signing_key=str(home / "conda/lib/signing-key"))
    space = msgspec.structs.replace(space, config=msgspec.structs.replace(space.config, commits=commits))
    assert shell(space, canaries.PROBE.format(home), network=network).stdout.split() == canaries.TOOLS_SAY
    unconfined = shell(workspace(sandbox=False), canaries.PROBE.format(home)).stdout.split()
    assert len(unconfined) == len(canaries.TOOLS_SAY + canaries.FILES.split() + canaries.NPMRCS.split())


def test_a_script_of_ones_own_runs_once_it_is_named(home, monkeypatch):
    put(home / "bin/mine", "#!/bin/sh\necho ran", 0o755)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    assert shell(workspace(), "mine").exit_code == 127
    assert shell(workspace(readable=[home / "bin"]), "mine").stdout == "ran\n"


@linux
def test_of_etc_and_var_only_what_programs_need_is_there(monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    there = shell(workspace(), "find /etc /var -type f").stdout.splitlines()
    assert "/etc/passwd" in there
    assert [path for path in there if not within(path, expand(f"{SYSTEM_FILES} {TOOL_SETTINGS}"))] == []


def test_outside_the_home_only_the_system_is_readable(monkeypatch):
    listdir, exists = os.listdir, os.path.exists
    monkeypatch.setattr(os, "listdir", lambda path: ["usr", "etc", "data"] if path == "/" else listdir(path))
    monkeypatch.setattr(os.path, "exists", lambda path: path == "/data" or exists(path))
    hidden = set(build_policy(workspace(), (), "none")["hidden"])
    assert hidden & {"/usr", "/data"} == {"/data"}


def test_a_virtual_environment_in_the_home_runs_through_a_link_on_the_path(home, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "envs/tool"], check=True)
    put(next(home.glob("envs/tool/lib/*/site-packages")) / "greeting.py", "print('ran')")
    script = put(home / "envs/tool/bin/tool", f"#!{home}/envs/tool/bin/python\nimport greeting", 0o755)
    (home / "disk/bin").mkdir(parents=True)
    (home / "disk/bin/tool").symlink_to(script)
    (home / "bin").symlink_to("disk/bin")
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    assert shell(workspace(), "tool").stdout == "ran\n"


def test_an_agent_that_is_a_link_to_a_managed_program_still_has_its_own_installation(home):
    python = put(home / ".pyenv/versions/3/bin/python", '#!/bin/sh\ncat "${0%/*}/../lib/agent.py"', 0o755)
    put(home / "venv/lib/agent.py", "ran")
    put(home / "venv/pyvenv.cfg")
    (home / "venv/bin").mkdir()
    (home / "venv/bin/python").symlink_to(python)
    assert agent(workspace(), [home / "venv/bin/python"]).text == "ran"


def test_registry_settings_are_readable_without_a_login_or_if_they_are_named(home):
    put(home / ".npmrc", "registry=https://mirror.example.com/\ninit-author-name=Me\n")
    put(home / ".config/pip/pip.conf", "[global]\nindex-url = https://me:hunter2@mirror.example.com/\n")
    assert shell(workspace(), "cat ~/.npmrc ~/.config/pip/pip.conf").stdout.startswith("registry=")
    assert "hunter2" not in shell(workspace(), "cat ~/.config/pip/pip.conf").stdout
    named = workspace(readable=[home / ".config/pip/pip.conf"])
    assert "hunter2" in shell(named, "cat ~/.config/pip/pip.conf").stdout


def test_a_credentials_file_that_is_replaced_during_a_turn_stays_unreadable(home):
    space = workspace(readable=[home])
    put(home / ".git-credentials")

    def replace_it():
        if (space.checkout / "ready").exists():
            put(home / "new").replace(home / ".git-credentials")
            put(space.checkout / "go")

    script = "touch ready; until [ -e go ]; do sleep 0.02; done; cat ~/.git-credentials; echo tried"
    assert agent(space, script, should_stop=replace_it).text == "tried"


@pytest.mark.parametrize("root", ["home", "home/repo", "home/.the-loop", "elsewhere", "home/link"])
def test_wherever_the_state_root_is_it_is_hidden_and_the_script_beside_the_config_runs(tmp_path, home, root):
    (home / "real").mkdir()
    (home / "link").symlink_to("real")
    space = workspace(tmp_path / root)
    record, tool = put(tmp_path / root / "portable/a.json"), put(home / ".nvm/bin/tool")
    script = put(tmp_path / root / "agent.sh", f'#!/bin/sh\ntouch "{space.checkout}/made"\n{READABLE}', 0o755)
    for command in ([script], ["sh", script]):
        assert agent(space, [*command, tool, record, record.resolve(), space.config.file]).text == str(tool)
    assert (space.checkout / "made").exists()


def test_a_linked_program_on_the_path_under_tmp_runs(tmp_path, monkeypatch):
    put(tmp_path / "tools/real/agent", "#!/bin/sh\necho ran", 0o755)
    (tmp_path / "tools/bin").mkdir()
    (tmp_path / "tools/bin/my-agent").symlink_to("../real/agent")
    monkeypatch.setenv("PATH", f"{tmp_path}/tools/bin:{os.environ['PATH']}")
    assert agent(workspace(), ["my-agent"]).text == "ran"


def test_our_own_python_and_package_work_inside():
    assert python(workspace(), "import the_loop.agents.protocol; print('ok')", network="allowed") == "ok"


def test_links_that_an_agent_plants_do_not_steer_the_next_run(home, monkeypatch):
    space = workspace()
    key = put(home / ".ssh/keys/key")
    space.scratch.mkdir(parents=True)
    for link in (space.scratch / "tmp", space.scratch / "cache", space.checkout / "bin"):
        link.symlink_to(key.parent)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{space.checkout}/bin")
    done = shell(space, f'touch "$TMPDIR/a" "$XDG_CACHE_HOME/b" && cat {key} bin/key "$TMPDIR/key"')
    assert done.stdout == "" and (space.scratch / "tmp/a").exists()
    assert os.listdir(key.parent) == ["key"]


def test_a_link_that_an_agent_plants_on_the_path_opens_no_installation(home, monkeypatch):
    space = workspace()
    module = put(home / "other/lib/node_modules/private/index.js")
    (home / "other/bin").mkdir()
    (space.checkout / "bin").symlink_to(home / "other/bin")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{space.checkout}/bin")
    assert readable(space, module) == []


def test_the_policy_opens_nothing_that_holds_a_secret(home, monkeypatch):
    root = home / ".the-loop"
    space = workspace(token_file=put(root / "bin/token"))
    script = put(root / "agent.sh")
    monkeypatch.setenv("PATH", f"{root}/bin:{os.environ['PATH']}")
    policy = build_policy(space, ["sh", str(script)], "none")
    assert [path for path in policy["readable"] if within(path, [str(root)])] == [str(script)]
    assert str(home) in policy["hidden"] and not within(str(root), policy["readable"])
    assert policy["writable"] == [str(space.checkout), f"{space.scratch}/tmp", f"{space.scratch}/cache"]


@pytest.mark.parametrize("sandbox", [True, False])
def test_the_environment_is_an_allow_list_and_never_holds_the_token(monkeypatch, sandbox):
    for name, value in {"OTHER": "x", "WANTED": "y", "COPY": f"Bearer {TOKEN}", "GITHUB_TOKEN": "z"}.items():
        monkeypatch.setenv(name, value)
    text = agent(workspace(sandbox=sandbox), ["env"], env=("WANTED", "COPY", "GH_TOKEN", "GITHUB_TOKEN")).text
    names = {line.partition("=")[0] for line in text.splitlines()}
    assert {"PATH", "HOME", "TMPDIR", "THE_LOOP_REF", "WANTED"} <= names
    assert not names & {"OTHER", "COPY", "GH_TOKEN", "GITHUB_TOKEN"}


@pytest.mark.parametrize("source", ["variable", "file", "gh"])
def test_the_token_reaches_neither_transcript_nor_reply(home, monkeypatch, source):
    token = "gho_" + "a" * 36 if source == "gh" else TOKEN
    if source != "variable":
        monkeypatch.delenv("GH_TOKEN")
        put(home / "bin/gh", f"#!/bin/sh\necho {token}", 0o755)
        monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    space = workspace(token_file=put(home / "token", f"{token}\r\n") if source == "file" else None)
    assert agent(space, "tee /dev/stderr", f"it is {token}.").text == "it is [redacted]."
    assert transcript(space).read_text() == "it is [redacted].\n" * 2


@linux
def test_a_program_sees_no_other_process_and_has_no_capabilities():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"A": "secret"}) as other:
        environ = Path(f"/proc/{other.pid}/environ")
        until(lambda: b"secret" in environ.read_bytes())
        assert readable(workspace(), environ) == []
    assert shell(workspace(), "grep CapEff /proc/self/status").stdout.split() == ["CapEff:", "0" * 16]


@linux
@every_network
@pytest.mark.parametrize("place", ["{tmp}/s", "{tmp}/home/app/s", "@{tmp}"])
def test_the_machines_unix_sockets_are_out_of_reach(tmp_path, home, network, place):
    if (
        place.startswith("@")
        and network == "open"
        and [*map(int, os.uname().release.split(".")[:2])] < [6, 12]
    ):
        pytest.skip("older kernels cannot shut abstract sockets")
    (home / "app").mkdir()
    name = place.format(tmp=tmp_path)
    code = "import socket, sys; print(socket.socket(1).connect_ex(sys.argv[1].replace('@', '\\0')))"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(name.replace("@", "\0"))
        listener.listen()
        assert python(workspace(sandbox=False), code, name) == "0"
        assert python(workspace(readable=[home / "app"]), code, name, network=network) != "0"


def test_no_network_is_none_and_an_open_one_is_the_machines(server):
    space, url = workspace(domains=[server.address]), f"http://{server.address}/a"
    assert "error" in python(space, FETCH, url, network="none")
    assert python(space, FETCH, url, network="open") == "/a 0"


def test_an_allowed_host_is_reached_by_plain_request_and_by_tunnel(server):
    space = workspace(domains=[server.address])
    url = f"http://{server.address}/a?b"
    assert python(space, FETCH, url, network="allowed", stdin="x" * 300_000) == "/a?b 300000"
    assert python(space, TUNNEL, server.address, network="allowed") == "/inside 0"


def test_any_other_host_is_refused_with_the_name_of_the_key(server):
    space, url = workspace(domains=["127.0.0.1"]), f"http://{server.address}/"
    assert "sandbox.allowedDomains" in python(space, FETCH, url, network="allowed")
    assert "sandbox.allowedDomains" in python(space, TUNNEL, server.address, network="allowed")
    assert "error" in python(space, f"import os; os.environ.clear(){FETCH}", url, network="allowed")
    assert server.asked == []


def test_an_upstream_proxy_is_used_and_its_login_stays_outside(server, monkeypatch):
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://me:hunter2@{server.address}")
    space = workspace(domains=["*.example.invalid"])
    assert (
        python(space, FETCH, "http://a.example.invalid/x", network="allowed")
        == "http://a.example.invalid/x 0"
    )
    assert python(space, TUNNEL, "a.example.invalid:443", network="allowed") == "/inside 0"
    assert server.asked[1] == ("CONNECT", "a.example.invalid:443", "Basic bWU6aHVudGVyMg==")
    assert "hunter2" not in agent(space, ["env"]).text


@linux
def test_a_program_reaches_its_own_servers_on_loopback():
    serve = """
import http.server as http, sys, threading
own = http.HTTPServer(("127.0.0.1", 0), http.BaseHTTPRequestHandler)
threading.Thread(target=own.handle_request).start()
sys.argv.append(f"http://localhost:{own.server_port}")"""
    assert "501" in python(workspace(), serve + FETCH, network="allowed")


@pytest.mark.parametrize(
    ("entry", "host", "port", "allowed"),
    [
        ("Example.com", "EXAMPLE.com.", 443, True),
        ("example.com", "example.com", 22, False),
        ("example.com", "a.example.com", 443, False),
        ("*.example.com", "a.b.example.com", 80, True),
        ("*.example.com", "example.com", 443, False),
        ("*.example.com", "badexample.com", 443, False),
        ("*.example.com:8443", "a.example.com", 8443, True),
        ("example.com:8443", "example.com", 443, False),
    ],
)
def test_an_entry_allows_its_own_host_and_port_alone(entry, host, port, allowed):
    assert allows([entry], host, port) is allowed


def test_a_working_sandbox_has_no_problem():
    assert sandbox_problem(workspace()) is None


@linux
@pytest.mark.parametrize("bwrap", [None, "echo 'bwrap: no user namespaces' >&2; exit 1"])
def test_without_a_sandbox_nothing_runs_and_the_error_says_how_to_get_one(tmp_path, monkeypatch, bwrap):
    space, touch = workspace(), shutil.which("touch")
    put(tmp_path / "bin" / ("bwrap" if bwrap else "other"), f"#!/bin/sh\n{bwrap}", 0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert "apt install bubblewrap" in sandbox_problem(space)
    with pytest.raises(LoopError, match="apt install bubblewrap"):
        run_confined(space, [touch, "ran"])
    answer = agent(space, [touch, "ran"])
    assert answer.ending is Ending.UNAVAILABLE and "apt install bubblewrap" in answer.text
    assert os.listdir(space.checkout) == []


@linux
def test_a_sandbox_that_confines_nothing_is_found_out(tmp_path, monkeypatch):
    put(tmp_path / "bin/bwrap", '#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done; shift; exec "$@"', 0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    assert "write outside" in sandbox_problem(workspace())
    confines_writes = (
        f"{shutil.which('bwrap', path=os.defpath)} --ro-bind / / --dev /dev --proc /proc --unshare-all"
    )
    put(
        tmp_path / "bin/bwrap",
        f'#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done; exec {confines_writes} "$@"',
        0o755,
    )
    assert "read local/" in sandbox_problem(workspace())


def test_a_programs_own_failure_is_not_taken_for_the_sandboxes():
    done = shell(workspace(), "echo 'bwrap: no' >&2; exit 1")
    assert (done.exit_code, done.stderr) == (1, "bwrap: no\n")


def test_a_secret_that_appears_between_two_of_our_own_scripts_is_hidden(home):
    space, key = workspace(readable=[home]), home / ".ssh/key"
    assert readable(space, put(home / "notes"), is_own_script=True) == [home / "notes"]
    assert readable(space, put(key), is_own_script=True) == []
