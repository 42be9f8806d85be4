"""`init` and `completion`, in a clean home folder."""

import json
import plistlib
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import yaml

from tests.support.loop import LABEL, validator
from tests.support.standin import GitHub


@pytest.fixture
def newcomer(loop):
    """No config yet, and a home folder whose name needs quoting for the shell and for cron."""
    loop.home = loop.folder / "Zoë's 100% home"
    (loop.home / "bin").mkdir(parents=True)
    loop.config, loop.root = loop.home / ".the-loop/cli-config.yaml", loop.home / ".the-loop"
    loop.env = {
        "HOME": str(loop.home),
        "PATH": f"{loop.home}/bin:/usr/bin:/bin",
        "GH_TOKEN": loop.env["GH_TOKEN"],
    }
    return loop


def clone_of(loop, url):
    subprocess.run(["sh", "-c", 'git init -q && git remote add origin "$0"', url], cwd=loop.home, check=True)


def init(loop, *args):
    (report,) = loop.json("init", *args, schema="initialised")
    return report


def run_as_cron(line):
    """Cron ends the command at a bare %."""
    command = re.split(r"(?<!\\)%", line.removeprefix("* * * * * "))[0].replace("\\%", "%")
    assert len(command.encode()) < 1000
    return subprocess.run(
        ["sh", "-c", command], env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True
    )


def test_init_works_out_the_config_and_a_second_run_changes_nothing(newcomer, tmp_path):
    loop = newcomer
    (loop.home / "bin/codex").touch(0o755)
    clone_of(loop, "git@ghe.example.com:Octo/Repo.git")
    with GitHub(tmp_path / "enterprise", prefix="/api/v3", login="123") as hub:
        hub.add_repo("octo/repo")
        first = init(loop, "--api-url", hub.url)
        text = loop.config.read_text()
        settings = yaml.safe_load(text)
        validator("cli-config").validate(settings)
        assert (settings["repositories"], settings["agent"]) == (["octo/repo"], {"kind": "codex"})
        assert settings["routing"] == {"authorizedUsers": ["123"], "label": LABEL}
        hint = Path(unquote(urlsplit(re.search(r"\$schema=(\S+)", text)[1]).path))
        assert json.loads(hint.read_text()) == validator("cli-config").schema
        assert first["ignoreBlock"].strip() == loop.run("check-ignore", "--print").stdout.strip()

        loop.config.write_text(text := text + "# mine\n")
        again = init(loop, "octo/repo", "--api-url", hub.url + "/")
        assert first["configCreated"] and first["labelCreated"]
        assert again == first | {"configCreated": False, "labelCreated": False}
        words = loop.run("init", "--plain").stdout
        assert {first["schedule"]["cron"], first["schedule"]["saveVariables"], "the-loop start"} <= {
            *words.split("\n")
        }
        assert "lacks octo/other" in loop.run("init", "octo/other", code=2).stderr
        assert "other `forge`" in loop.run("init", "--api-url", hub.url + "/x", code=2).stderr
        assert loop.config.read_text() == text


def test_the_printed_job_polls_with_no_environment_and_init_stores_no_secret(newcomer, hub):
    loop = newcomer
    many = [loop.home / f"tool-{number}" for number in range(20)]
    loop.env["ANTHROPIC_API_KEY"] = key = "sk-it's $ecret"
    loop.env["UNRELATED"] = "x"
    plan = init(loop, "octo/repo", "--api-url", hub.url)["schedule"]
    assert plan["variables"] == ["ANTHROPIC_API_KEY", "GH_TOKEN"]
    stored = "".join(path.read_text() for path in loop.home.rglob("*") if path.is_file()) + json.dumps(plan)
    assert hub.token not in stored and "$ecret" not in stored
    job = plistlib.loads(re.search(r"(?s)<\?xml.*</plist>", plan["launchd"])[0].encode())

    for _ in ("a short PATH", "one that no crontab has room for"):
        subprocess.run(plan["saveVariables"], shell=True, env=loop.env, check=True)
        done = run_as_cron(plan["cron"])
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        (loop.root / "local/poll-status.json").unlink()
        for folder in many:
            folder.mkdir(exist_ok=True)
        loop.env["PATH"] += "".join(f":{folder}" for folder in many)
        plan = init(loop)["schedule"]

    saved = loop.root / "local/cron.env"
    echo = ["sh", "-c", '. "$0"; printf %s "$ANTHROPIC_API_KEY$UNRELATED:$PATH"', saved]
    assert subprocess.check_output(echo, env={}, text=True).startswith(f"{key}:{loop.home}/bin:")
    assert saved.stat().st_mode & 0o777 == 0o600
    subprocess.run(job["ProgramArguments"], env={}, check=True)
    assert job["AbandonProcessGroup"] and (loop.root / "local/poll-status.json").exists()


def test_with_a_token_file_the_line_alone_is_enough(newcomer, hub):
    (newcomer.home / "token").write_text(newcomer.env.pop("GH_TOKEN") + "\n")
    plan = init(newcomer, "octo/repo", "--api-url", hub.url, "--token-file", "token")["schedule"]
    assert plan["saveVariables"] is None and run_as_cron(plan["cron"]).returncode == 0


def test_nothing_is_written_or_sent_on_a_guess(newcomer, hub):
    loop = newcomer
    # Should a guard fail, the request ends at the stand-in, as a proxy.
    loop.env["https_proxy"] = hub.origin
    assert "init OWNER/NAME" in loop.run("init", code=2).stderr
    clone_of(loop, "https://bob:hunter2@git.example.com/octo/repo.git")
    complaint = loop.run("init", code=2).stderr
    assert "--api-url https://git.example.com/api/v3" in complaint and "hunter2" not in complaint
    assert "--api-url" in loop.run("init", "octo/repo", "--forge", "gitea", code=2).stderr
    assert "owner/name" in loop.run("init", "repo", "--api-url", hub.url, code=2).stderr
    assert not hub.requests
    assert "octo/typo" in loop.run("init", "octo/typo", "--api-url", hub.url, code=1).stderr
    assert not loop.config.exists()


def test_bash_completes_commands_options_and_their_values(loop):
    script = loop.run("completion", "bash").stdout
    script += """
    function=$(complete -p the-loop | sed 's/.*-F \\([^ ]*\\).*/\\1/')
    try() { COMP_WORDS=(the-loop "$@"); COMP_CWORD=$#; $function; echo "${COMPREPLY[@]}"; }
    try doc; try events --fo; try events --level wa; try status --config cli-
    """
    done = subprocess.run(["bash"], input=script, cwd=loop.folder, capture_output=True, text=True)
    assert done.stdout.split() == ["doctor", "--follow", "warning", "cli-config.yaml"]
