"""The child process behind `pinsmith.require()`. It is not a command for users."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace

from pinsmith.cli import arguments
from pinsmith.cli import run as run_command
from pinsmith.output.suggestions import completed

USAGE = ""
EXAMPLES = ()


def configure(parser: ArgumentParser) -> None:
    run_command.configure(parser)
    arguments.add_json(parser)


def run(args: Namespace) -> int:
    verdict = run_command.pass_gate(args)

    from pinsmith.checks.gate import is_repairable  # not before a half-changed image is recovered

    case = verdict.context.case
    job = (package for name, package in case.snapshot.packages.items() if name in case.closure)
    answer = {
        "errors": [f"{finding.what} (fix: {completed(finding.fix)})" for finding in verdict.report.errors],
        "repairable": any(map(is_repairable, verdict.report.errors)),
        "env": verdict.env,
        "replaced": [change.name for change in verdict.changes if change.before],
        "job": {package.name: [package.version, f"{package.location}/{package.info}"] for package in job},
    }
    print(json.dumps(answer))  # to the parent's pipe, where a secret variable must keep its value
    return 0
