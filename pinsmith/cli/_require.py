"""The child process behind `pinsmith.require()`. It is not a command for users."""

from __future__ import annotations

import json
from argparse import Namespace

from pinsmith.cli import flags
from pinsmith.cli import run as run_command
from pinsmith.cli.syntax import Syntax
from pinsmith.commands.run import installs
from pinsmith.image.target import environment
from pinsmith.output.suggestions import render

SYNTAX = Syntax(usage="", examples=(), flags=(*run_command.GATE_FLAGS, flags.JSON))


def run(args: Namespace) -> int:
    """Pass the gate as `run` does, and print what the parent process needs to know."""
    verdict = run_command.pass_gate(args)

    from pinsmith.checks.gate import is_repairable  # not before a half-changed image is restored

    case, errors = verdict.context.case, verdict.report.errors
    asked = {name for name, _ in case.roots}
    packages = {}
    for name, package in case.snapshot.packages.items():
        packages[name] = {
            "version": package.public_version,
            "metadata": f"{package.location}/{package.info}",
            "in_job": name in case.closure or not case.has_job,
            "asked": name in asked,
        }
    answer = {
        "errors": [f"{finding.what} (fix: {render(finding.fix)})" for finding in errors],
        "repairable": any(is_repairable(finding) for finding in errors),
        "env": verdict.env | installs.variables(environment(verdict.env), verdict.context),
        "removed": [change.name for change in verdict.changes if not change.after],
        "packages": packages,
    }
    print(json.dumps(answer))  # not `console.emit`: the parent needs the real value of a secret variable
    return 0
