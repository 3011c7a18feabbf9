from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pinsmith.cli import arguments
from pinsmith.output import console
from pinsmith.workflows import check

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
    loaded, foreseen, report = check.run(options, console, args.paths, args.deep, args.smoke, args.lock)

    from pinsmith.output import findings

    if args.json:
        console.emit({"image": loaded.snapshot.title, **findings.report_json(report)})
    else:
        findings.show_report(report, loaded.snapshot.title, foreseen)
        if report.ok and not (loaded.case.has_job or args.paths or args.lock or args.quiet):
            findings.show_no_job("auto")
    return 0 if report.ok else 1
