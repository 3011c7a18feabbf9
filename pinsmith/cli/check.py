from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from pinsmith.cli import arguments
from pinsmith.lock import entry
from pinsmith.output import console

USAGE = "[options] [PATH...]"
EXAMPLES = (
    "pinsmith check --profile unsloth-l4",
    "pinsmith check --profile unsloth-l4 --deep train.py requirements.txt",
    "pinsmith check --from freeze.txt --gpu T4 --python-version 3.12",
)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="your project's files, or its folder")
    parser.add_argument("--deep", action="store_true", help="also run the real imports")
    parser.add_argument("--smoke", action="store_true", help="also train one tiny step")
    parser.add_argument("--files", action="store_true", help="also compare every file with its RECORD")
    parser.add_argument("--lock", metavar="FILE", help="also report drift from this lock")
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    arguments.add_json(parser)
    arguments.add_image(parser)
    arguments.add_goal(parser)
    arguments.add_requirements(parser, positional=False)


def run(args: Namespace) -> int:
    options = arguments.options(args)
    context = entry.load(replace(options, offline=True), args.lock)
    report = foreseen = entry.gate(context, args.lock)
    for note in context.notes:
        console.tell(note)
    if args.paths or options.model:
        from pinsmith.project import project_check

        report = project_check.extend(context.case, report, args.paths, options.model)
    if args.deep or args.smoke:
        from pinsmith.deep import deep_check

        report = deep_check.examine(context.case, context.has_gpu_now(), report, args.smoke, console)

    from pinsmith.output import findings

    if args.json:
        console.emit({"image": context.snapshot.title, **findings.report_json(report)})
    else:
        findings.show_report(report, context.snapshot.title, foreseen)
        if report.ok and not (context.case.has_job or args.paths or args.lock or args.quiet):
            findings.show_no_job("auto")
    return 0 if report.ok else 1
