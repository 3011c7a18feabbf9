"""`pinsmith check`: the gate."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from typing import TYPE_CHECKING

from pinsmith.cli import flags
from pinsmith.cli.flags import Flag, Syntax
from pinsmith.lock import entry
from pinsmith.output import console

if TYPE_CHECKING:
    from pinsmith.checks.finding import Report
    from pinsmith.session.context import Context

SYNTAX = Syntax(
    usage="[options] [PATH...]",
    examples=(
        "pinsmith check --profile unsloth-l4",
        "pinsmith check --profile unsloth-l4 --deep train.py requirements.txt",
        "pinsmith check --from freeze.txt --gpu T4 --python-version 3.12",
    ),
    flags=(
        Flag("paths", "your project's files, or its folder", "PATH", nargs="*"),
        Flag("--deep", "also run the real imports"),
        Flag("--smoke", "also train one tiny step"),
        Flag("--files", "also compare every file with its RECORD", carried=True),
        Flag("--lock", "also report drift from this lock", "FILE", carried=True),
        Flag("--strict", "fail on warnings too"),
        flags.JSON,
        *flags.ANY_IMAGE,
        *flags.JOB,
        flags.ALLOW,
        *flags.REQUIREMENT_FLAGS,
    ),
)


def run(args: Namespace) -> int:
    """Check the image, and print the report. Return 1 if the image fails."""
    options = replace(flags.options_of(args), offline=True, project=tuple(args.paths))
    options = replace(options, expects_install=not (args.deep or args.smoke))
    context = entry.load(options, args.lock)
    gate_report = entry.gate(context)
    for note in context.notes:
        console.tell(note)
    report = _run_extra_checks(context, gate_report, args)

    from pinsmith.output import findings

    if args.json:
        console.emit({"image": context.snapshot.title, **findings.report_json(report)})
    else:
        findings.show_verdict(report, context.snapshot.title, project_root=_preflight_path(context))
        findings.suggest_repair(report, gate_report)
        had_something_to_check = context.case.has_job or args.lock
        if report.ok and not had_something_to_check and not args.quiet:
            findings.show_no_job("auto")
    return 0 if report.ok else 1


def _preflight_path(context: Context) -> str | None:
    """What to give `preflight`, in place of a list of all that the project has yet to install."""
    paths = context.options.project
    if not (paths and context.project and context.options.expects_install):
        return None
    return paths[0] if len(paths) == 1 else context.project.root


def _run_extra_checks(context: Context, report: Report, args: Namespace) -> Report:
    if context.options.model:
        from pinsmith.project import model_config
        from pinsmith.project.lints import model_check

        report = model_check.extend(context.case, report, model_config.find(context.options.model))
    if args.deep or args.smoke:
        from pinsmith.session import real_objects

        report = real_objects.examine(context, report, args.smoke, console)
    return report
