"""Test the config, token, repositories, agent and sandbox, here and as cron would, and suggest fixes.

It creates nothing on the forge, and its trial turn has a scripted model, so it costs nothing.
It exits 1 if a check fails.

Example:
  the-loop doctor
"""

from argparse import ArgumentParser, Namespace

from the_loop.admin.doctor.checks import DoctorReport, run_checks
from the_loop.admin.doctor.finding import Finding
from the_loop.commands._io import add_config, emit
from the_loop.commands._table import add_json, print_text, wants_json
from the_loop.config.load import find_config

SCHEMAS = {"checkup": DoctorReport}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--no-cron", action="store_true", help="check only this shell's environment")
    add_config(parser)
    add_json(parser)


def _print(finding: Finding) -> None:
    label = {"ok": "ok", "warning": "warn", "failed": "FAIL"}[finding.result]
    print_text(f"{finding.check}: {finding.detail}", f"{label:<6}")
    if finding.fix:
        print_text(finding.fix, "      fix: ")


def run(arguments: Namespace) -> int:
    findings = []
    for finding in run_checks(find_config(arguments.config), as_cron=not arguments.no_cron):
        findings.append(finding)
        if not wants_json(arguments):
            _print(finding)
    report = DoctorReport(all(finding.result != "failed" for finding in findings), tuple(findings))
    if wants_json(arguments):
        emit(report)
    return int(not report.ok)
