"""Faults of the account, the service or the installation, which no comment can mend, and what does."""

import re

WAIT = "It is tried again by itself."
# The first that matches decides. Both programs tell most faults in words alone.
_REMEDIES = (
    (r"unknown option|unexpected argument|unknown feature", "Upgrade the agent's program."),
    (r"missing environment variable", "Set that variable where the cycle runs."),
    (r"cloud_credential_error", "Renew the cloud's credentials."),
    (
        r"model_not_found|model\b.{0,100}(does not exist|not supported)|status:? 404",
        "Set `agent.model` to a model that the account may use.",
    ),
    (
        r"oauth_org_not_allowed|disabled organization|(organization|account).{0,30}(disabled|deactivated)",
        "Ask the account's administrator for access, or log the agent in to another account.",
    ),
    (
        r"billing_error|status:? 402|API usage limits|credit balance|quota exceeded|out of credits|spend cap",
        "Add credit to the agent's account, or raise its limit.",
    ),
    (r"usage limit|rate.limit|status:? 429", WAIT),
    (r"upgrade to Plus", "Upgrade the account's plan, or give the agent an API key."),
    (
        r"authentication_failed|status:? 40[13]|(sign|log) in again",
        "Log the agent in again, or give it a current API key.",
    ),
    (
        r"connection failed|unable to connect|certificate",
        f"Check the network, and the agent's proxy and certificate settings. {WAIT}",
    ),
    (
        r"server_error|overloaded|status:? (408|5\d\d)|high demand|at capacity|stream disconnected|timed out",
        WAIT,
    ),
)
# How a sandbox's own failure opens the output of a command.
_SANDBOX = re.compile(r"(?:Exit code \d+\n)?((bwrap|apply-seccomp|sandbox-exec): .*)")


def remedy(error: str) -> str | None:
    """None if the input may be at fault. Give it the program's error, never a model's words."""
    return next((advice for pattern, advice in _REMEDIES if re.search(pattern, error, re.I)), None)


class ShellWatch:
    """Notices that an agent's own sandbox cannot start. The program tells only the model, and goes on."""

    def __init__(self) -> None:
        self.problem: str | None = None
        self._has_worked = False

    def read_line(self, command: str, output: str, *, failed: bool) -> None:
        found = _SANDBOX.match(output) if failed else None
        # Once a command has run, or if it names the sandbox's program, the failure is the command's own.
        if found and not self._has_worked and found[2] not in command:
            self.problem = (
                f"The agent's sandbox cannot start ({found[1][:500]}). On Linux it needs user namespaces, "
                "and Claude Code's also nested ones, which AppArmor or a container may deny. "
                "`the-loop doctor` tries it at no cost."
            )
        self._has_worked |= not failed
