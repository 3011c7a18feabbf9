from __future__ import annotations

import os
import re
import shutil
import signal
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from pinsmith.base.errors import BadInput, PinsmithError
from pinsmith.cli import arguments
from pinsmith.image.target import environment, users_path
from pinsmith.install import startup
from pinsmith.install.startup import Verdict
from pinsmith.output import console

if TYPE_CHECKING:
    from pinsmith.planner.plan import Plan

USAGE = "[options] [REQ...] -- COMMAND"
EXAMPLES = (
    "pinsmith run --profile unsloth-l4 -- python train.py",
    "pinsmith run --profile auto --install -r requirements.txt -- python app.py",
)
STOPPED, CANNOT_START, NOT_FOUND = 125, 126, 127  # as `env` has them


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--install", action="store_true", help="repair the image if it fails the check")
    parser.add_argument("--strict", action="store_true", help="stop on warnings too")
    arguments.add_lock(parser)
    arguments.add_planning(parser, saved=False)
    arguments.add_applying(parser)


def run(args: Namespace) -> int:
    if not args.command or not args.command[0]:
        raise BadInput(
            "there is no command to run", "Put it after `--`, as in: pinsmith run -- python train.py"
        )
    verdict = pass_gate(args)
    if not verdict.report.ok:
        return STOPPED
    return _become(args.command, verdict, names_python=bool(args.python))


def pass_gate(args: Namespace) -> Verdict:
    """All of it goes to standard error, since standard output is the command's."""
    options, install_options = arguments.options(args), arguments.install_options(args, ask=False)
    verdict = (
        startup.judge_or_repair(options, install_options, console, _show)
        if args.install
        else startup.judge(options, args.lock)
    )
    from pinsmith.checks.finding import Report
    from pinsmith.output import findings

    report, context = verdict.report, verdict.context
    if report.ok:
        findings.show_findings(report.warnings, sys.stderr)
        unread = (each for each in report.skipped if each.check == "project-requirements")
        findings.show_skipped(unread, sys.stderr)
        profile = context.case.goal.profile
        console.tell(
            f"pinsmith: {findings.tally(report)} in {context.snapshot.title}"
            + (f" for {profile.name}" if profile else "")
        )
    else:
        for note in context.notes:
            console.tell(note)
        findings.show_report(report, context.snapshot.title, Report() if args.install else report, sys.stderr)
    return verdict


def _show(plan: Plan) -> None:
    from pinsmith.output import plan as view

    if plan.changes and not console.quiet:
        view.show(plan, sys.stderr)


def _become(command: list[str], verdict: Verdict, names_python: bool) -> int:
    """exec, so that signals and the exit code are the command's own."""
    path = users_path()
    if checked := verdict.context.snapshot.python.executable:
        # So that `python` and `torchrun`, here or in a script, are those of the image that was checked.
        if names_python or not _is_same_python(shutil.which("python", path=path), checked):
            path = os.pathsep.join([os.path.dirname(checked), path])
        command = [_program(command[0], checked, path), *command[1:]]
    env = environment({"PATH": path}, verdict.env)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would pass that on
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, env)
    except OSError as error:
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # or a closed pipe would change the exit code
        console.fail(
            PinsmithError(f"cannot start {command[0]}: {error.strerror}", "Check the command after `--`."),
            False,
        )
        return NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_START


def _program(name: str, checked: str, path: str) -> str:
    """The program to start. Plain `python` means the checked one, even if its folder has no such name."""
    found = shutil.which(name, path=path)
    if not re.fullmatch(r"python[\d.]*", os.path.basename(name)) or _is_same_python(found, checked):
        return name
    if name in ("python", "python3"):
        return checked
    if found:
        text = (
            f"pinsmith checked {checked}, but the command starts {found}. To check that one, pass --python."
        )
        console.say(text, "warning", label="warning", indent=console.INDENT, stream=sys.stderr)
    return name


def _is_same_python(found: str | None, checked: str) -> bool:
    """The folder must match too: the interpreters of two venvs are links to one file."""
    if found is None:
        return False
    if not os.path.samefile(os.path.dirname(os.path.abspath(found)), os.path.dirname(checked)):
        return False
    return os.path.getsize(found) == os.path.getsize(checked)  # a venv may hold copies in place of links
