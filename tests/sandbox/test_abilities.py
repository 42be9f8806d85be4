"""What a program can do in the sandbox, and the limits on it. Every server is one that the test sets up."""

import socket
import sys

import psutil
import pytest
from msgspec.structs import replace
from the_loop.base.errors import InputError
from the_loop.config.repo_config import RepoConfig, Service, parse_repo_config
from the_loop.model.ending import Ending
from the_loop.sandbox.policy.limits import MOST_PROCESSES, Limits

from tests.support.workspaces import agent, new_home, put, running_in, shell, with_sandbox, workspace

linux = pytest.mark.skipif(sys.platform != "linux", reason="macOS has one loopback, and temp files on disk")
either_way = pytest.mark.parametrize("sandbox", [True, False], ids=["sandboxed", "bare"])
CONNECT = 'import socket, sys; print(socket.socket().connect_ex(("127.0.0.1", int(sys.argv[1]))))'
CONNECTS = f"{sys.executable} -c '{CONNECT}'"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    return new_home(tmp_path, monkeypatch)


@pytest.fixture
def port():
    """A free one, low enough for a service."""
    for port in range(20000 + psutil.Process().pid % 10000, 32000):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)):
                return port
    raise AssertionError


def with_service(space, run, port, ready=""):
    return replace(
        space, repo=RepoConfig(services={"web": Service(run, port, {"WEB_PORT": str(port)}, ready)})
    )


@either_way
def test_a_service_is_up_before_a_turn_or_a_check_and_ends_with_it(sandbox, port):
    run = f"sleep 0.3; {sys.executable} -m http.server --bind 127.0.0.1 $WEB_PORT"
    space = with_service(workspace(sandbox=sandbox), run, port)
    assert shell(space, f"{CONNECTS} $WEB_PORT", network="allowed", with_services=True).stdout == "0\n"
    connected, told = agent(space, f"{CONNECTS} $WEB_PORT; tail -n 1").text.splitlines()
    assert connected == "0"
    assert f"web on port {port}" in told
    assert running_in(space) == []


def test_a_service_that_fails_fails_a_check_and_the_agent_can_read_why(port):
    space = with_service(workspace(), "echo no such database; exit 3", port)
    done = shell(space, "touch ran", network="allowed", with_services=True)
    assert done.exit_code == 1 and not (space.checkout / "ran").exists()
    assert "web" in done.stderr and "status 3" in done.stderr and "no such database" in done.stderr
    logged = agent(space, "cat $TMPDIR/services/web.log").text
    assert logged == f"no such database\nThe service web did not open port {port}: it exited with status 3."


@either_way
def test_a_service_begins_with_no_files_each_time_and_is_waited_for_until_it_is_ready(sandbox, port):
    serve = f"{sys.executable} -m http.server --bind 127.0.0.1 $WEB_PORT"
    run = (
        f"mkdir $TMPDIR/db; {serve} & until test -e $TMPDIR/db/asked; do sleep 0.1; done; touch $TMPDIR/db/up"
    )
    ready = "test -e $TMPDIR/db/up || { touch $TMPDIR/db/asked; false; }"
    space = with_service(workspace(sandbox=sandbox), run, port, ready)
    for _ in range(2):
        assert shell(space, "ls $TMPDIR/db", network="allowed", with_services=True).stdout == "asked\nup\n"


def test_a_dev_server_is_reached_by_the_address_that_it_prints(port):
    space = with_service(workspace(), f"{sys.executable} -m http.server $WEB_PORT", port)
    get = f"from urllib.request import urlopen; print(urlopen('http://0.0.0.0:{port}').status)"
    assert agent(space, [sys.executable, "-c", get]).text == "200"


def test_another_server_on_a_services_port_is_not_taken_for_it(port):
    space = with_service(workspace(sandbox=False), "sleep 600", port)
    with socket.create_server(("127.0.0.1", port)):
        assert "is in use" in shell(space, "true", with_services=True).stderr


@pytest.mark.parametrize(
    "service",
    [
        "../up: {run: a, port: 5432}",
        "db: {run: a, port: 80}",
        "db: {run: a}",
        "db: {run: a, port: 5432, env: {A=B: c}}",
    ],
)
def test_a_service_that_could_not_run_is_refused_by_name(service):
    with pytest.raises(InputError, match="`services"):
        parse_repo_config(f"services: {{{service}}}".encode())


@linux
def test_only_the_named_ports_of_the_machine_are_open():
    with socket.create_server(("127.0.0.1", 0)) as named, socket.create_server(("127.0.0.1", 0)) as other:
        ports = [server.getsockname()[1] for server in (named, other)]
        space = with_sandbox(workspace(), local_ports=(ports[0],))
        script = f"{CONNECTS} {ports[0]}; {CONNECTS} {ports[1]}; sleep 0.2"
        assert agent(space, script).text.split() == ["0", "111"]
        named.settimeout(30)
        named.accept()[0].close()


def test_the_operators_package_index_is_named_inside_unless_that_gives_a_login_away(monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://mirror.example.com/simple")
    monkeypatch.setenv("GOPROXY", "https://me:hunter2@mirror.example.com")
    assert agent(workspace(), "echo $PIP_INDEX_URL $GOPROXY").text == "https://mirror.example.com/simple"


@linux
def test_a_tool_can_write_in_its_home_and_that_is_thrown_away(home):
    put(home / ".m2/settings.xml", "<settings/>")
    assert agent(workspace(), "mkdir ~/.m2/repository ~/.tool && echo made").text == "made"
    assert not (home / ".tool").exists()


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (
            f"{sys.executable} -c 'import time; kept = b\"x\" * 150_000_000; time.sleep(600)'",
            "100 MB of memory",
        ),
        pytest.param("head -c 60000000 /dev/zero > $TMPDIR/big; sleep 600", "temp files", marks=linux),
        pytest.param("head -c 60000000 /dev/zero > ~/big; sleep 600", "temp files", marks=linux),
    ],
    ids=["memory", "temp", "home"],
)
def test_a_run_that_passes_a_limit_is_ended_and_says_which(script, said):
    space = with_sandbox(workspace(), memory="100M")
    answer = agent(space, script)
    assert answer.ending is Ending.FAILED and said in answer.text and "sandbox.memory" in answer.text
    done = shell(space, f"trap 'exit 0' TERM; {script} & wait", network="allowed")
    assert done.exit_code and said in done.stderr
    assert running_in(space) == []


@linux
@pytest.mark.parametrize(
    ("file", "size", "is_ended"),
    [("/dev/shm/a", 95, False), ("a", 150, False), ("", 150, True)],
    ids=["temp", "on-disk", "no-file"],
)
def test_memory_that_processes_share_counts_once_and_a_mapped_file_is_not_added(file, size, is_ended):
    code = f"""import mmap, os, time
descriptor = os.open({file!r}, os.O_RDWR | os.O_CREAT) if {file!r} else os.memfd_create("a")
os.ftruncate(descriptor, {size} << 20)
shared, own = mmap.mmap(descriptor, 0), b"x" * (60 << 20)
os.fork(), os.fork()
shared[::4096] = b"x" * ({size} << 8)
time.sleep({600 if is_ended else 1.5})"""
    answer = agent(with_sandbox(workspace(), memory="200M"), [sys.executable, "-c", code + "\nprint('done')"])
    assert ("200 MB of memory" if is_ended else "done") in answer.text


def test_a_limit_is_also_reported_from_a_launchers_node():
    space = with_sandbox(workspace(launcher=("env",)), memory="1M")
    assert "1 MB of memory" in agent(space, f"{sys.executable} -c 'import time; time.sleep(600)'").text


def test_too_many_processes_are_a_limit():
    assert "processes" in Limits(None, []).exceeded([psutil.Process()] * (MOST_PROCESSES + 1))
    assert Limits(None, []).exceeded([psutil.Process()]) is None


@pytest.mark.parametrize("image", ["--privileged", "oci-archive:/home/me/a.tar", "dir:/etc", "a b"])
def test_an_image_that_is_no_name_in_a_registry_is_refused(image):
    with pytest.raises(InputError, match="image"):
        parse_repo_config(f"image: '{image}'".encode())
