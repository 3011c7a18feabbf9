"""`pinsmith run`: pass the gate, then start the user's command."""

from __future__ import annotations

import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput
from pinsmith.cli import arguments, flags, launch
from pinsmith.cli.failures import RUN_STOPPED
from pinsmith.cli.syntax import Flag, Syntax
from pinsmith.install import startup
from pinsmith.install.startup import Verdict
from pinsmith.output import console

if TYPE_CHECKING:
    from pinsmith.planner.plan import Plan

SYNTAX = Syntax(
    usage="[options] [REQ...] -- COMMAND",
    examples=(
        "pinsmith run --profile unsloth-l4 -- python train.py",
        "pinsmith run --profile auto --install -r requirements.txt -- python app.py",
    ),
    flags=(
        Flag("--install", "repair the image if it fails the check"),
        Flag("--strict", "stop on warnings too"),
        *flags.FROM_LOCK,
        *flags.LIVE_IMAGE,
        *flags.PLANNING,
        *flags.APPLYING,
    ),
)


def run(args: Namespace) -> int:
    """Replace this process with the user's command. It returns only if that is not started."""
    if not args.program or not args.program[0]:
        example = Command("run", program=("python", "train.py"))
        raise BadInput("there is no command to run", advice("Put it after `--`, as in: ", example))
    verdict = pass_gate(args)
    if not verdict.report.ok:
        return RUN_STOPPED
    python = verdict.context.snapshot.python.executable
    return launch.replace_process(args.program, verdict.env, python, python_was_named=bool(args.python))


def pass_gate(args: Namespace) -> Verdict:
    """Check the image, and repair it if `--install` was given.

    It prints only to standard error, since standard output belongs to the user's command.
    """
    options = arguments.options(args)
    install_options = arguments.install_options(args, ask=False)
    if args.install:
        verdict = startup.judge_or_repair(options, install_options, console, _show_plan)
    else:
        verdict = startup.judge(options, args.lock)
    if verdict.report.ok:
        _show_passed(verdict)
    else:
        _show_failed(verdict, tried_install=args.install)
    return verdict


def _show_plan(plan: Plan) -> None:
    from pinsmith.output import plan as plan_view

    if plan.changes and not console.is_quiet():
        plan_view.show(plan, sys.stderr)


def _show_passed(verdict: Verdict) -> None:
    from pinsmith.output import findings

    report, context = verdict.report, verdict.context
    findings.show_findings(report.warnings, sys.stderr)
    unread_requirements = [skipped for skipped in report.skipped if skipped.check == "project-requirements"]
    findings.show_skipped(unread_requirements, sys.stderr)
    summary = f"pinsmith: {findings.tally(report)} in {context.snapshot.title}"
    profile = context.case.goal.profile
    if profile:
        summary += f" for {profile.name}"
    console.tell(summary)


def _show_failed(verdict: Verdict, tried_install: bool) -> None:
    from pinsmith.output import findings

    for note in verdict.context.notes:
        console.tell(note)
    findings.show_verdict(verdict.report, verdict.context.snapshot.title, sys.stderr)
    if not tried_install:
        findings.suggest_repair(verdict.report, verdict.report, sys.stderr)
