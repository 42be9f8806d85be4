"""`doctor` reads the branches' rules, and names those that the config cannot meet."""

import fcntl
import os
import subprocess
import termios

import pytest

HARNESS = ".the-loop/harness-config.yaml"
BASE, OWN = "octo/repo branch main", "octo/repo branch the-loop/issue-N"


def findings(loop):
    (report,) = loop.json("doctor", "--no-cron", schema="checkup", code=None)
    found = {}
    for each in report["findings"]:
        found[each["check"]] = (
            found.get(each["check"], "") + f"{each['result']}: {each['detail']} {each['fix']}"
        )
    return found


def make_key(path, passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", path], check=True)
    return str(path)


def take_terminal(terminal):
    os.setsid()
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)


def test_a_ruleset_s_demands_fail_until_the_config_meets_them(loop, repo):
    address = {"operator": "ends_with", "pattern": "@example.com"}
    checks = {"required_status_checks": [{"context": "DCO"}]}
    repo.add_ruleset(
        "main", required_signatures=None, commit_author_email_pattern=address, required_status_checks=checks
    )
    found = findings(loop)
    for text in ("failed", "commits.signingKey", "commits.signoff", "must end with `@example.com`"):
        assert text in found[BASE]
    assert found[OWN].startswith("ok")
    loop.configure(
        commits={"email": "a@example.com", "signoff": True, "signingKey": make_key(loop.home / "k")}
    )
    found = findings(loop)
    assert found[BASE].startswith("ok")


def test_the_signing_key_must_be_one_of_the_account_s(loop, hub):
    keys = hub.user("alice").signing_keys
    loop.configure(commits={"signingKey": make_key(loop.home / "key")})
    make_key(loop.home / "other")
    keys.append((loop.home / "other.pub").read_text())
    assert "is not among the signing keys of alice" in findings(loop)["signing key"]
    keys.append((loop.home / "key.pub").read_text())
    assert findings(loop)["signing key"].startswith("ok")


def test_the_base_is_the_harness_s_and_its_branch_protection_counts(loop, repo):
    repo.commit("main", {HARNESS: "base: release/1.x"})
    assert "failed: there is no such branch" in findings(loop)["octo/repo branch release/1.x"]
    repo.commit("release/1.x", {"old": "1"})
    repo.protections.append({"pattern": "release/*", "linear": True})
    repo.settings["allow_squash_merge"] = False
    assert findings(loop)["octo/repo branch release/1.x"].startswith("warning: history must be linear")


@pytest.mark.parametrize(("bypass", "result"), [("never", "failed"), ("always", "ok")])
def test_a_rule_on_the_loop_s_own_branches_counts_unless_the_account_may_bypass_it(
    loop, repo, bypass, result
):
    repo.add_ruleset("the-loop/*", bypass, creation=None)
    assert findings(loop)[OWN].startswith(result)


def test_rules_that_the_token_may_not_see_are_said_to_be_unchecked(loop, hub, repo):
    repo.protections.append({"pattern": "the-loop/*", "signed": True})
    hub.fail("GET", "/rules/branches/", status=403, times=None)
    assert "Not checked: its rulesets and its branch protection" in findings(loop)[OWN]
    repo.is_admin = True
    assert findings(loop)[OWN].startswith("failed: commits must be signed")


@pytest.mark.parametrize("passphrase", [None, "a passphrase"])
def test_a_key_that_is_missing_or_needs_a_passphrase_cannot_sign(loop, passphrase):
    path = loop.home / "key"
    loop.configure(commits={"signingKey": make_key(path, passphrase) if passphrase else str(path)})
    assert findings(loop)["signing key"].startswith("failed: cannot sign")


def test_a_passphrase_is_not_asked_for_at_the_terminal_which_no_turn_has(loop):
    loop.configure(commits={"signingKey": make_key(loop.home / "key", "a passphrase")})
    keyboard, terminal = os.openpty()
    doctor = loop.start("doctor", "--no-cron", preexec_fn=lambda: take_terminal(terminal))
    try:
        assert "cannot sign" in doctor.communicate(timeout=60)[0]
    finally:
        os.close(keyboard)  # which hangs up on a prompt
        os.close(terminal)
