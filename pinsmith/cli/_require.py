"""The child process behind `pinsmith.require()` and `pinsmith.explain()`. It is not a command for users."""

from __future__ import annotations

import io
import json
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pinsmith.base.errors import BadInput
from pinsmith.base.text import read_text
from pinsmith.cli import flags
from pinsmith.cli import run as run_command
from pinsmith.cli.flags import Flag, Syntax
from pinsmith.commands.install.startup import Verdict
from pinsmith.commands.run import installs
from pinsmith.image.target import environment
from pinsmith.output import console
from pinsmith.output.settings import render
from pinsmith.session.context import load_context

if TYPE_CHECKING:
    from pinsmith.diagnosis.failure import Failure

_CELL = Flag("--cell", "a live exception and its code, as JSON; repair it with --install", "FILE")
SYNTAX = Syntax(usage="", examples=(), flags=(*run_command.GATE_FLAGS, flags.FROM, flags.JSON, _CELL))


def run(args: Namespace) -> int:
    """Pass the gate as `run` does, or look at a failure. Print what the parent process needs to know."""
    if args.source and (args.install or not args.cell):
        raise BadInput("a saved image cannot run this code", "Drop `source`, or call pinsmith.check().")
    if args.cell:
        from pinsmith.observer.notes import failure_of

        cell = json.loads(read_text(args.cell))
        look = _repair if args.install else _explain
        answer = look(args, failure_of(cell["chain"]), cell["script"])
    else:
        answer = _described(run_command.pass_gate(args))
    print(json.dumps(answer))  # not `console.emit`: the parent needs the real value of a secret variable
    return 0


def _described(verdict: Verdict) -> dict[str, Any]:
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
    return {
        "errors": [f"{finding.what} (fix: {render(finding.fix)})" for finding in errors],
        "only_in_code": verdict.has_only_errors_in_code,
        "repairable": any(is_repairable(finding) for finding in errors),
        "has_breaks_left": any(warning.bystander and warning.fixes for warning in verdict.report.warnings),
        "env": verdict.env | installs.variables(environment(verdict.env), verdict.context),
        "removed": [change.name for change in verdict.changes if not change.after],
        "packages": packages,
    }


def _explain(args: Namespace, failure: Failure, script: str) -> dict[str, Any]:
    from pinsmith.diagnosis import causes, tracebacks, view
    from pinsmith.repair.dates import with_index
    from pinsmith.source.module_index import FileModuleIndex, module_index_of

    context = load_context(flags.options_of(args))
    report = context.check()
    modules = module_index_of(context.case) if args.source else FileModuleIndex(context.case, script)
    explanation = causes.explain_failure(
        tracebacks.unwrapped(failure), "", modules, report, lambda blame: with_index(blame, context, modules)
    )
    with redirect_stdout(io.StringIO()) as text:
        view.show(explanation, report, context.snapshot.title)
    return {"explanation": text.getvalue(), "has_cause": bool(explanation.causes)}


def _repair(args: Namespace, failure: Failure, script: str) -> dict[str, Any]:
    from pinsmith.commands.fix.cell import repair_cell

    install_options = replace(flags.install_options_of(args, ask=False), bytecode=False)
    done = repair_cell(flags.options_of(args), install_options, failure, script, console)
    return {
        **_described(done.verdict),
        "is_repaired": done.is_repaired,
        "lines": done.lines,
    }
