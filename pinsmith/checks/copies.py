"""Packages that are installed twice, shadowed, or damaged; and a change that did not finish."""

from __future__ import annotations

from collections.abc import Iterator

from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.credentials import shortened
from pinsmith.base.versions import version
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding
from pinsmith.image.snapshot import Package
from pinsmith.knowledge.rules import Fix

OPEN_JOURNAL, DAMAGED = "open-journal", "damaged-package"


def check(case: Case) -> Iterator[Finding]:
    if journal := case.snapshot.open_journal:
        what = "an install was interrupted, or is still running"
        why = f"The image may be a mixture of old and new files; the journal is in {journal}."
        yield Finding(
            OPEN_JOURNAL,
            ERROR,
            ("python",),
            what,
            why,
            advice(Command("undo"), ", or the same install again"),
        )
    for package in case.snapshot.packages.values():
        if package.damage:
            what = f"{package} is damaged: {package.damage}"
            yield _reinstall(DAMAGED, package, what, True, Command("install", ("--files",)))
        elif package.problem or (package.location and version(package.version) is None):
            problem = package.problem or f"its version, {shortened(package.version, 40)!r}, is not valid"
            what = f"{package.name} is corrupt in {package.location}: {problem}"
            yield _reinstall("corrupt-metadata", package, what, package.name in case.closure)
    for loser in case.snapshot.hidden:
        winner = case.snapshot.packages.get(loser.name)
        if winner and winner.version != loser.version and (finding := _two_copies(case, winner, loser)):
            yield finding


def _reinstall(id: str, package: Package, what: str, in_job: bool, command: Prose = "") -> Finding:
    fix = Fix(reinstall=(package.name,))
    severity = ERROR if in_job else WARNING
    return Finding(id, severity, (package.name,), what, "", command or str(fix), "", (fix,), not in_job)


def _two_copies(case: Case, winner: Package, loser: Package) -> Finding | None:
    in_job = winner.name in case.closure
    if winner.location == loser.location:
        what = (
            f"{winner.name} is installed twice in {winner.location}, as {winner.version} and {loser.version}"
        )
        return _reinstall("duplicate-package", winner, what, in_job)
    what = f"{winner} in {winner.location} hides {loser.version} in {loser.location}"
    if loser.location == case.snapshot.python.target:
        why = "Installing another version has no effect."
        fix = f"remove the copy in {winner.location}, or take that folder off PYTHONPATH"
        return Finding("shadowed-package", WARNING, (winner.name,), what, why, fix, bystander=not in_job)
    # Laying a newer copy over a read-only one is how such images are meant to be changed.
    return Finding("shadowed-package", NOTE, (winner.name,), what) if in_job else None
