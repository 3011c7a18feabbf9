"""`pinsmith run`: pass the gate, then start the user's command."""

from __future__ import annotations

import os
import re
import shutil
import signal
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput, PinsmithError
from pinsmith.cli import flags
from pinsmith.cli.failures import RUN_STOPPED
from pinsmith.cli.flags import SAVE, Flag, Syntax, positive
from pinsmith.commands.install import startup
from pinsmith.commands.install.startup import Verdict
from pinsmith.commands.run import installs
from pinsmith.image.target import environment, is_same_python, users_path
from pinsmith.observer import processes
from pinsmith.output import console
from pinsmith.session import uv_project

if TYPE_CHECKING:
    from pinsmith.planner.plan import Plan


# `pinsmith.require()` takes these too.
GATE_FLAGS = (
    Flag("--install", "repair the image if it fails the check"),
    Flag("--strict", "stop on warnings too"),
    *flags.FROM_LOCK,
    *flags.LIVE_IMAGE,
    *flags.PLANNING,
    *flags.APPLYING,
)
_limit = partial(Flag, section="with --fix", type=positive)
SYNTAX = Syntax(
    usage="[options] [REQ...] -- COMMAND",
    examples=(
        "pinsmith run --profile unsloth-l4 -- python train.py",
        "pinsmith run --profile auto --install -r requirements.txt -- python app.py",
        "pinsmith run --fix -- python train.py",
    ),
    flags=(
        Flag("--fix", "also repair a version fight that the command dies of, and start it again"),
        *GATE_FLAGS,
        SAVE,
        replace(flags.RESTART, section="with --fix"),
        _limit("--restart-within", "restart only after a failure this early (%(default)s)", "S", default=300),
        _limit("--max-restarts", "how often to start the command again (%(default)s)", "N", default=10),
        _limit("--max-time", "seconds for the search (%(default)s)", "S", default=1800),
    ),
    suggested_without=flags.UPGRADES,  # a startup script must not upgrade at every start
)
# The exit codes that a shell and the `env` program use.
CANNOT_START = 126
NOT_FOUND = 127


def run(args: Namespace) -> int:
    """Pass the gate, and start the user's command: in this process's place, or with `--fix` as its child."""
    if not args.program or not args.program[0]:
        example = Command("run", program=("python", "train.py"))
        raise BadInput("there is no command to run", advice("Put it after `--`, as in: ", example))
    if args.fix:
        args.install = True
        args.verify = args.verify and not _start_can_verify(args)
    args.bytecode = False  # the job compiles what it imports, which is a small part of each package
    verdict = pass_gate(args, is_observed=args.fix)
    if not verdict.report.ok:
        return RUN_STOPPED

    python = verdict.context.snapshot.python
    variables = verdict.env | {processes.MARK: processes.mark(python.target or "")}
    if verdict.changes:
        variables |= uv_project.restart_variables(args.program, python.executable)
    command, env = _command_and_variables(args.program, variables, python.executable, bool(args.python))
    env |= installs.variables(env, verdict.context)
    if not args.fix:
        with processes.marking(env[processes.MARK]):
            return _replace_process(command, env)
    return _supervise(command, env, verdict, args)


def _start_can_verify(args: Namespace) -> bool:
    """Whether the command's start will run the job's imports, and can be repeated if one fails."""
    from pinsmith.builds import program
    from pinsmith.observer.streams import has_piped_input

    if processes.is_one_rank_of_many(os.environ) or has_piped_input():
        return False
    return program.find(args.program, python=None) is not None


def _supervise(command: list[str], env: dict[str, str], verdict: Verdict, args: Namespace) -> int:
    """Run the command as a child."""
    from pinsmith.commands.run import job
    from pinsmith.commands.run.policy import Policy

    policy = Policy(
        install_options=flags.install_options_of(args, ask=False),
        follows_install=bool(verdict.changes),
        saves=args.save,
        restarts_always=args.restart == "always",
        restart_within=args.restart_within,
        most_restarts=args.max_restarts,
        search_seconds=args.max_time,
    )
    context = replace(verdict.context, options=flags.options_of(args))
    return job.run(command, env, context, policy, partial(_cannot_start, command[0]))


def pass_gate(args: Namespace, is_observed: bool = False) -> Verdict:
    """Check the image, and repair it if `--install` was given.

    It prints only to standard error, since standard output belongs to the user's command.
    """
    options = flags.options_of(args)
    install_options = flags.install_options_of(args, ask=False)
    if args.install:
        verdict = startup.judge_or_repair(options, install_options, console, _show_plan)
    else:
        verdict = startup.judge(options, args.lock, console)
    if verdict.report.ok:
        _show_passed(verdict, is_observed)
    else:
        _show_failed(verdict, tried_install=args.install)
    return verdict


def _show_plan(plan: Plan) -> None:
    from pinsmith.output import plan as plan_view

    if plan.changes and not console.is_quiet():
        plan_view.show(plan, sys.stderr)


def _show_passed(verdict: Verdict, is_observed: bool) -> None:
    from pinsmith.output import findings

    report, context = verdict.report, verdict.context
    if is_observed:  # the observer warns of each model's config that the job really reads
        others = tuple(finding for finding in report.findings if finding.id != "saved-by-other-release")
        report = replace(report, findings=others)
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


# Start the user's command with the Python that was checked


def _command_and_variables(
    command: Sequence[str], variables: Mapping[str, str | None], python: str | None, python_was_named: bool
) -> tuple[list[str], dict[str, str]]:
    """Return the command to start and all its variables. `python` is the interpreter that was checked."""
    program = list(command)
    path = users_path()
    if python:
        # `python` and `torchrun`, here or in a script, must be those of the image that was checked.
        if python_was_named or not is_same_python(shutil.which("python", path=path), python):
            path = os.pathsep.join([os.path.dirname(python), path])
        program[0] = _choose_executable(program[0], python, path)
    return program, environment({"PATH": path}, variables)


def _replace_process(program: list[str], env: Mapping[str, str]) -> int:
    """Start the program with `exec`, so that signals and the exit code are its own.

    This returns, with an exit code, only if `exec` fails.
    """
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would pass that on
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(program[0], program, env)
    except OSError as error:
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # or a closed pipe would change the exit code
        return _cannot_start(program[0], error)


def _cannot_start(name: str, error: OSError) -> int:
    """Say that the command cannot be started, and return the exit code for that."""
    message = f"cannot start {name}: {error.strerror}"
    console.fail(PinsmithError(message, "Check the command after `--`."), as_json=False)
    return NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_START


def _choose_executable(name: str, checked: str, path: str) -> str:
    """Plain `python` means the checked interpreter, even if its folder has no file of that name."""
    if not re.fullmatch(r"python[\d.]*", os.path.basename(name)):
        return name
    on_path = shutil.which(name, path=path)
    if is_same_python(on_path, checked):
        return name
    if name in ("python", "python3"):
        return checked
    if on_path:
        text = (
            f"pinsmith checked {checked}, but the command starts {on_path}. To check that one, pass --python."
        )
        console.warn(text)
    return name
