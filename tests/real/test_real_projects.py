"""Ordinary projects, whose tests need servers, worked on by the real agents in the default sandbox."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.real.model import Model, Run, Say
from tests.real.podman import IMAGE
from tests.support.loop import ROOT, replies

TSX = (ROOT / ".tools/tsx/node_modules").resolve()
SERVER = """import { createServer } from "node:http";
const greeting: string = "helo";
const page = `<h1>${greeting}</h1><script>document.title = 6 * 7</script>`;
createServer((_, response) => response.end(page)).listen(3000);
"""
SERVER_TEST = """fetch("http://localhost:3000").then((response) => response.text()).then((page: string) => {
  console.log(page.includes("hello") ? "the test passed" : "the test failed");
});
"""
WAIT = "curl -s --retry 60 --retry-all-errors --retry-delay 1 localhost:3000 >/dev/null"
# PostgreSQL refuses to run as root, which the operator of a rootful Podman is.
POSTGRES = """PATH=$PATH:$(echo /usr/lib/postgresql/*/bin)
[ "$(id -u)" != 0 ] || as_user='unshare --user'
$as_user initdb --auth=trust --username=app --no-sync "$TMPDIR/db"
$as_user postgres -D "$TMPDIR/db" -k "$TMPDIR" -p 5432"""
DATABASE_TEST = """import os, psycopg2
cursor = psycopg2.connect(os.environ["DATABASE_URL"]).cursor()
cursor.execute(open("query.sql").read())
assert cursor.fetchone() == (42,)
print("the test passed", os.environ.get("FROM_IMAGE", ""))
"""


def work(loop, issue, kind, *steps):
    """One cycle, as a user who is not root; but a Podman that is root's needs root."""
    is_root = os.getuid() == 0 and "runtime" not in loop.settings["sandbox"]
    as_user = ["unshare", "--map-user=1000", "--map-group=1000"] * is_root
    with Model([*steps, Say("Fixed.")]) as model:
        loop.configure(agent=model.agent(kind), sandbox={"enabled": True})
        loop.env |= model.login(kind, loop.home)
        issue.comment("the-loop do")
        subprocess.run([*as_user, ROOT / "bin/poll-once", "--wait"], env=loop.env, cwd=loop.home, check=True)
    assert replies(issue) == ["Fixed."]
    return model.results


def test_a_node_project_with_tsx_a_dev_server_and_a_browser(loop, repo, issue, kind):
    repo.commit("main", {"server.ts": SERVER, "server.test.ts": SERVER_TEST})
    loop.env["PATH"] = f"{TSX}/.bin:{Path(shutil.which('node')).parent}:{loop.env['PATH']}"
    results = work(
        loop,
        issue,
        kind,
        Run("sed -i s/helo/hello/ server.ts; tsx server.ts > $TMPDIR/server.log 2>&1 &"),
        Run(f"{WAIT}; tsx server.test.ts; id -u"),
        Run("chromium --headless --no-sandbox --dump-dom http://localhost:3000 2>/dev/null"),
        Run("git commit -qam 'Spell hello'"),
    )
    assert "the test passed" in results[1]
    assert results[1].split()[-1] != "0"
    assert "<title>42</title>" in results[2]
    assert "hello" in repo.git("show", f"{repo.pulls[0].branch}:server.ts")
    assert not loop.processes()


@pytest.mark.parametrize("runtime", ["bubblewrap", "podman"])
def test_a_python_project_with_postgresql_as_a_service(request, loop, repo, issue, kind, runtime):
    service = {"run": POSTGRES, "port": 5432, "env": {"DATABASE_URL": "postgresql://app@localhost/postgres"}}
    service["ready"] = "pg_isready -h localhost"
    check = "/usr/bin/python3 test_query.py"
    config = {"image": IMAGE, "setup": "echo $FROM_IMAGE > $XDG_CACHE_HOME/set-up", "checks": [check]}
    files = {".the-loop/harness-config.yaml": json.dumps(config | {"services": {"db": service}})}
    repo.commit("main", files | {"test_query.py": DATABASE_TEST, "query.sql": "select 6 * 6"})
    if runtime == "podman":
        loop.env |= request.getfixturevalue("podman")
        loop.env["PATH"] += ":/usr/sbin"
        loop.configure(sandbox={"runtime": "podman"})
    fix = f"echo 'select 6 * 7' > query.sql; {check}; cat $XDG_CACHE_HOME/set-up; git commit -qam Fix"
    before, after = work(loop, issue, kind, Run(check), Run(fix))
    assert "AssertionError" in before
    assert "the test passed" in after
    assert after.count("yes") == (2 if runtime == "podman" else 0)
    assert loop.record(issue)["verification"]["passed"]


def test_maven_reaches_an_allowed_index_with_no_settings_for_a_proxy(loop, repo, issue, kind):
    mirror = "<mirror><id>m</id><mirrorOf>*</mirrorOf><url>http://mirror.example.invalid</url></mirror>"
    repo.commit("main", {"settings.xml": f"<settings><mirrors>{mirror}</mirrors></settings>"})
    loop.configure(sandbox={"allowedDomains": ["mirror.example.invalid"]})
    with Model([]) as network:  # it answers a GET with 501
        loop.env |= {"http_proxy": network.url, "no_proxy": "127.0.0.1,localhost"}
        (said,) = work(loop, issue, kind, Run("mvn -B -s settings.xml org.example:tool:1:run"))
    assert "501 Unsupported method" in said
