"""Run a profile's job in the image that was built for it, and describe a run that passed as a proven set."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from itertools import takewhile
from pathlib import Path

from pinsmith.base.credentials import redact_all
from pinsmith.base.errors import BadInput, Unfit
from pinsmith.base.progress import Progress
from pinsmith.checks.case import Case
from pinsmith.checks.finding import NOTE, Report
from pinsmith.commands.profiles.scratch_image import Built, StartImage
from pinsmith.deep import deep_check
from pinsmith.deep.selection import all_steps
from pinsmith.image import target
from pinsmith.knowledge.proven import ProvenSet
from pinsmith.knowledge.step_table import jobs_for
from pinsmith.knowledge.torch import TORCH
from pinsmith.repair import runner

_PASSED = "-passed"  # ends the id of each note on steps that passed
_LOADED = ("imports-passed", "operators-passed")
_LONGEST_COMMAND = 24 * 3600  # seconds
_LOG_LINES = 20


class JobFailed(Unfit):
    """The profile was installed, and its job did not pass."""


def describe(built: Built, start: StartImage) -> ProvenSet:
    """Return the set that this image proves if its job passes. It has no steps yet."""
    case = built.context.case
    assert case.goal.profile
    installed, gpus = case.snapshot.packages, case.snapshot.hardware.gpus
    names = (case.closure | {pin.name for pin in built.plan.pins}) & installed.keys()
    of_torch = case.graph.pinned_by(TORCH) & installed.keys()
    from_indexes = [name for name in sorted(names - of_torch) if not installed[name].url]
    torch = {name: installed[name].version for name in sorted(of_torch)}
    stands_in_for = ""
    if TORCH in torch:
        torch[TORCH] = _labelled_torch(case)
        stands_in_for = _missed_build(case, start)
    return ProvenSet(
        profile=case.goal.profile.name,
        start=start.name,
        day=date.today(),
        python=case.snapshot.python.version or "",
        device=gpus[0].name if gpus and built.context.has_gpu_now() else "CPU",
        packages={name: installed[name].version for name in from_indexes},
        torch=torch,
        torch_stands_in_for=stands_in_for,
        fingerprint=_fingerprint(built),
    )


def _labelled_torch(case: Case) -> str:
    torch = case.snapshot.packages[TORCH]
    build = case.build_of(torch)
    return f"{torch.public_version}+{build.label}" if build and build.label else torch.version


def _missed_build(case: Case, start: StartImage) -> str:
    """Return the build that the list or the profile names, if the image has another of the same version."""
    assert case.goal.profile
    wanted = case.goal.profile.torch_install or ""
    if start.listed and TORCH in start.listed.packages:
        wanted = start.listed.packages[TORCH].version
    is_same_version = wanted.startswith(f"{case.snapshot.packages[TORCH].public_version}+")
    return wanted if is_same_version and wanted != _labelled_torch(case) else ""


def _fingerprint(built: Built) -> str:
    case = built.context.case
    facts = (
        case.snapshot.python.version,
        sorted(map(str, case.snapshot.packages.values())),
        sorted(case.closure),
        [step.code for step in all_steps(case, smoke=True)],
        [job.model for job in jobs_for(case.stacks)],
        sorted(built.plan.env),
        [redact_all(value or "") for _, value in sorted(built.plan.env.items())],
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def run_job(built: Built, unproven: ProvenSet, command: Sequence[str], progress: Progress) -> ProvenSet:
    """Run the imports, and then the command or else the stack's own jobs. Raise JobFailed if one fails."""
    case, has_gpu = built.context.case, built.context.has_gpu_now()
    if case.goal.profile:  # the plan's variables include those that rules ask for
        case = replace(case, goal=replace(case.goal, profile=replace(case.goal.profile, env=built.plan.env)))
    report = _passed(deep_check.examine(case, has_gpu, Report(), not command, progress))
    if not command and case.stacks:
        with progress.working("Running the same jobs on a pretrained model"):
            on_real_model = _passed(deep_check.examine_pretrained(case, has_gpu))
        report = report.extended([*on_real_model.findings, *on_real_model.skipped])

    notes = [
        finding for finding in report.findings if finding.severity == NOTE and finding.id.endswith(_PASSED)
    ]
    loaded = [name for note in notes if note.id in _LOADED for name in note.subjects]
    jobs = [note.id.removesuffix(_PASSED) for note in notes if note.id not in _LOADED]
    if command:
        with progress.working(f"Running {_title(command)}"):
            _run_command(built, command)
        jobs.append(_title(command))
        unproven = replace(unproven, fingerprint="")  # so that no other profile takes this run for its own
    if not loaded and not jobs:
        raise BadInput(
            f"{unproven.profile} has nothing to run, so nothing would be proven",
            "Give it `imports`, or put your own command after two dashes.",
        )
    skipped = {each.check: str(each.reason) for each in report.skipped}
    return replace(
        unproven, loaded=tuple(dict.fromkeys(loaded)), jobs=tuple(jobs), skipped=tuple(skipped.items())
    )


def _passed(report: Report) -> Report:
    if report.errors:
        raise JobFailed(report.errors[0].message, report.errors[0].fix)
    return report


def _run_command(built: Built, command: Sequence[str]) -> None:
    """Run the command with the environment activated. It proves nothing unless it starts that Python."""
    python = built.context.snapshot.python
    started = Path(built.folder, "started")
    Path(python.target or "", "pinsmith-certify.pth").write_text(
        f"import os; os.makedirs({str(started)!a}, exist_ok=True)\n", encoding="ascii"
    )
    path = os.pathsep.join([os.path.dirname(python.executable or ""), target.users_path()])
    env = target.environment(built.plan.env, {"PATH": path, "VIRTUAL_ENV": built.folder})
    run = runner.run(command, env, os.path.join(built.folder, "log"), _LONGEST_COMMAND)
    if not started.exists():
        raise BadInput(
            f"`{_title(command)}` did not start the Python that has the profile, so it proves nothing",
            "Start it with a plain `python`, or with a program that the profile installs.",
        )
    if not run.passed:
        lines = [f"`{_title(command)}` {run}", *run.log.splitlines()[-_LOG_LINES:]]
        raise JobFailed(redact_all("\n".join(lines)), "Correct the command or the profile's windows.")


def _title(command: Sequence[str]) -> str:
    """Name a command by its first words. Its options and variables may hold secrets, so they are left out."""
    words = takewhile(lambda word: word == "-m" or not word.startswith("-"), command[:3])
    return redact_all(" ".join(word for word in words if "=" not in word))
