"""Every path is declared, git agrees with the declaration, and damage is named."""

import json
import os
import shutil
import subprocess

import pytest

from tests.e2e.tracked import commit, git, track
from tests.support.loop import LABEL, ROOT


def classes(loop, *args, **options):
    lines = loop.json("classify-paths", *args, schema="classified", **options)
    return {line["path"]: line["class"] for line in lines}


def findings(loop, *args, code=1):
    return loop.json("check-ignore", *args, schema="ignore-finding", code=code)


@pytest.fixture
def offline(loop):
    """A repository, with no config and no token."""
    del loop.env["THE_LOOP_CONFIG"], loop.env["GH_TOKEN"]
    git(loop.home, "init")
    (loop.home / ".gitignore").write_text(loop.run("check-ignore", "--print").stdout.lstrip())
    return loop


def put(path, text="{}"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_all_that_the_product_writes_is_declared_and_valid_and_only_records_travel(loop, hub, repo, issue):
    track(loop)
    hub.fail("POST", "/reactions", status=422)
    issue.comment("the-loop do\n$ touch new; echo Added.")
    loop.poll(code=None)
    repo.pulls[0].comment("Waiting.")
    hub.fail("POST", "/reactions", times=None)
    loop.route()
    repo.open_issue("Other", labels=[LABEL])
    loop.route()

    files = [str(path) for path in loop.root.rglob("*") if not path.is_dir()]
    lines = loop.json("classify-paths", "-z", schema="classified", stdin="\0".join(files))
    assert [line["path"] for line in lines] == files
    assert [line["path"] for line in lines if not line.get("pattern")] == []
    assert len({line["pattern"] for line in lines}) >= 17
    portable = [line["path"] for line in lines if line["class"] == "portable"]
    assert portable == [str(loop.record_path(issue))]
    assert (
        git(loop.folder, "status", "--porcelain", "-uall", "state")
        == "?? state/portable/github-octo-repo-1.json"
    )
    assert loop.run("validate-state").stdout == "" and findings(loop, code=0) == []
    record = loop.record_path(issue).read_text()
    assert not any(word in record for word in (str(loop.folder), "Waiting", "PolledAt", "CheckedAt"))


def test_fifty_quiet_cycles_leave_the_tree_clean_and_a_comment_is_a_short_diff(loop, hub, running):
    track(loop)
    commit(loop)
    for _ in range(5):
        hub.advance(4000)  # so that the sweep runs too
        loop.run("watch", "--cycles", 10, "--interval", 0.001)
    assert git(loop.folder, "status", "--porcelain", "state") == ""
    comment = running.comment("One more thing.")
    loop.poll()
    added, removed, name = git(loop.folder, "diff", "--numstat").split()
    assert int(added) + int(removed) <= 6 and name == "state/portable/github-octo-repo-1.json"
    assert f'+      "{comment.node_id}"' in git(loop.folder, "diff").split("\n")


def test_what_a_kill_left_half_written_is_local_and_is_removed_once_old(loop, running):
    names = [
        "portable/a.json.1.tmp",
        "local/a.json.1.tmp",
        "local/threads/a.json.1.tmp",
        "local/reread/a.flag.1.tmp",
    ]
    spared = [loop.root / "portable/young.json.1.tmp", loop.checkout(running) / "work.tmp"]
    for path in [*(loop.root / name for name in names), *spared]:
        put(path)
        if "young" not in path.name:
            os.utime(path, (0, 0))
    assert classes(loop, *names) == dict.fromkeys(names, "local")
    loop.poll()
    assert sorted(loop.root.rglob("*.tmp")) == sorted(spared)


def test_paths_are_classified_however_they_are_given(offline):
    home = offline.home
    put(home / "logs/events.jsonl")
    (home / ".the-loop").mkdir()
    (home / "link").symlink_to(".the-loop")
    expected = {
        ".the-loop/portable/github-octo-repo-1.json": "portable",
        "portable/github-octo-repo-1.json": "portable",
        f"{home}/link/local/poll-clocks.json": "local",
        "./.the-loop/portable/../local/checkouts/x/portable/a b.json": "local",
        ".the-loop/logs/events.1.jsonl": "local",
        "local/": "local",
        ".the-loop/local/notes.txt": "local",
        ".the-loop/portable/deeper/a.json": "unknown",
        ".the-loop/cli-config.yaml": "unknown",
        ".the-loop-old/portable/a.json": "unknown",
        "logs/events.jsonl": "unknown",
    }
    assert classes(offline, *expected) == expected
    assert classes(offline, stdin="\ufeff" + "\r\n\r\n".join(expected)) == expected
    assert classes(offline, "-z", stdin="portable/a\nb.json\0") == {"portable/a\nb.json": "portable"}
    assert not offline.json("classify-paths", "local/notes.txt", schema="classified")[0].get("pattern")
    assert classes(offline, "-z") == classes(offline, "-") == {}
    assert classes(offline, "--root", "x", "x/local/web-token") == {"x/local/web-token": "local"}
    assert [path for path, kind in classes(offline).items() if kind != "local"] == ["portable/*.json"]


def test_each_line_of_the_block_is_needed_and_is_named_when_missing(offline):
    ignore = offline.home / ".gitignore"
    block = ignore.read_text()
    assert block in (ROOT / ".gitignore").read_text() and findings(offline, code=0) == []
    lines = block.split("\n")[1:-1]
    assert lines == ["/.the-loop/portable/*.tmp", "/.the-loop/local/", "/.the-loop/logs/"]
    for line in lines:
        ignore.write_text(text := block.replace(f"{line}\n", ""))
        (found,) = findings(offline)
        assert (
            found["problem"] == "not-ignored" and f"`{line}`" in found["fix"] and ignore.read_text() == text
        )


@pytest.mark.parametrize(
    ("file", "rule", "problem"),
    [
        (".gitignore", ".the-loop/\n!.the-loop/portable/*.json", "ignored"),
        (".the-loop/portable/.gitignore", "*-7.json", "ignored"),
        (".git/info/exclude", "*.json", "ignored"),
        (".the-loop/.gitignore", "!local/", "not-ignored"),
        (".the-loop/portable/.gitignore", "!*.tmp", "not-ignored"),
    ],
)
def test_git_is_asked_so_ancestors_nested_files_and_negations_count(offline, file, rule, problem):
    put(offline.home / ".the-loop/portable/github-octo-repo-7.json")
    put(offline.home / ".the-loop/local/web-token")
    with (offline.home / file).open("a") as rules:
        rules.write(f"{rule}\n")
    (found,) = findings(offline)
    assert found["problem"] == problem
    assert found["rule"].startswith(f"{file}:") and found["rule"].endswith(f":{rule.split()[0]}")


def test_a_tracked_local_file_is_found_and_its_fix_works(offline):
    for name in ("local/it's.txt", "portable/a.json.1.tmp", "portable/a.json", "harness-config.yaml"):
        put(offline.home / ".the-loop" / name)
    git(offline.home, "add", "--force", ".")
    found = findings(offline)
    assert [(each["path"], each["problem"]) for each in found] == [
        (".the-loop/local/it's.txt", "tracked"),
        (".the-loop/portable/a.json.1.tmp", "tracked"),
    ]
    for each in found:
        subprocess.run(each["fix"].split("`")[1], shell=True, cwd=offline.home, check=True)
    assert findings(offline, code=0) == []


def test_the_printed_block_and_the_fix_suit_any_root(offline):
    ignore = offline.home / ".gitignore"
    for root in (".", "a [b]/#c*"):
        ignore.write_text("unfinished" + offline.run("check-ignore", "--root", root, "--print").stdout)
        (offline.home / root).mkdir(parents=True, exist_ok=True)
        assert findings(offline, "--root", root, code=0) == []
    put(config := offline.home / "c.yaml", json.dumps(offline.settings | {"state": {"root": "a\nb"}}))
    for option in (("--root", "a\nb"), ("--config", config)):
        assert "line break" in offline.run("check-ignore", *option, "--print", code=2).stderr
    (offline.folder / "big-disk").mkdir()
    (offline.home / "local").symlink_to(offline.folder / "big-disk")
    ignore.write_text(offline.run("check-ignore", "--root", ".", "--print").stdout)
    assert "`/local`" in findings(offline, "--root", ".")[0]["fix"]
    assert "no git repository" in offline.run("check-ignore", "--root", offline.folder / "big-disk").stderr


def test_only_the_default_root_may_be_absent_from_a_check(offline):
    for command in ("check-ignore", "validate-state"):
        assert offline.run(command, "--root", ".the-loop").stdout == ""
        assert "does not exist" in offline.run(command, "--root", ".the-lop", code=2).stderr


def test_git_is_called_three_times_however_many_records_there_are(offline):
    for number in range(500):
        put(offline.home / f".the-loop/portable/github-octo-repo-{number}.json")
    offline.env["GIT_TRACE"] = str(trace := offline.folder / "trace")
    assert findings(offline, code=0) == [] and trace.read_text().count("built-in: git") == 3


def test_damage_is_named_by_file_and_field(offline):
    def record(number, **sections):
        return json.dumps({"ref": f"github:octo/repo#{number}", **sections}, indent=2)

    cases = {
        "portable/github-octo-repo-1.json": (record(1, poll={"seenComments": [7]}), "$.poll.seenComments[0]"),
        "portable/github-octo-repo-2.json": (
            f"<<<<<<< HEAD\n{record(2)}\n=======\n>>>>>>> b\n",
            "merge-conflict",
        ),
        "portable/github-octo-repo-3.json": (record(4), "github-octo-repo-4.json"),
        "portable/github-octo-repo-5.json": (record(5, poll={"spawn": {}}), "adopts"),
        "portable/github-octo-repo-6.json": ("[" * 100_000, "Fix it"),
        "local/poll-clocks.json": ('{"github:octo/repo#1": {}}', "lastPolledAt"),
        "local/github-octo-repo-1.json": ("", "conversation"),
    }
    root = offline.home / ".the-loop"
    assert offline.run("validate-state").stdout == ""
    put(root / "portable/github-octo-repo-8.json", "\ufeff" + record(8).replace("\n", "\r\n"))
    for name, (text, _) in cases.items():
        put(root / name, text)
    found = offline.json("validate-state", schema="state-finding", code=1)
    said = {os.path.relpath(each["path"], root): each["problem"] + each["fix"] for each in found}
    assert said.keys() == cases.keys()
    assert [name for name, (_, words) in cases.items() if words not in said[name]] == []


def test_the_git_hook_judges_what_is_staged_also_in_a_worktree(offline):
    shutil.copy(ROOT / "hooks/pre-commit", offline.home / ".git/hooks")
    env = offline.env | {"PATH": f"{ROOT / 'bin'}:{offline.env['PATH']}"}
    git(offline.home, "add", ".gitignore")
    git(offline.home, "commit", "-m", "Ignore", env=env)
    git(offline.home, "worktree", "add", tree := offline.folder / "tree")
    record, good = tree / ".the-loop/portable/github-octo-repo-1.json", '{"ref": "github:octo/repo#1"}'
    put(record, "<<<<<<< HEAD\n")
    git(tree, "add", ".")
    put(record, good)
    assert "merge-conflict" in git(tree, "commit", "-m", "Damaged", env=env, code=1)
    git(tree, "config", "the-loop.root", tree / ".the-loop")
    assert "merge-conflict" in git(tree, "commit", "-m", "Damaged", env=env, code=1)
    assert "outside" in git(offline.home, "commit", "--allow-empty", "-m", "Elsewhere", env=env, code=1)
    git(tree, "commit", "--all", "-m", "Mended", env=env)
    put(tree / ".the-loop/local/web-token")
    git(tree, "add", "--force", ".")
    assert "git rm --cached" in git(tree, "commit", "-m", "A secret", env=env, code=1)
