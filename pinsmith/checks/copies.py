"""Packages that are installed twice, shadowed or damaged, and an install that did not finish."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pinsmith.base.advice import Command, advice
from pinsmith.base.credentials import shortened
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding, error_or_warning
from pinsmith.image.snapshot import Package
from pinsmith.knowledge.rules import Fix

OPEN_JOURNAL, DAMAGED = "open-journal", "damaged-package"


def check(case: Case) -> Iterator[Finding]:
    """Yield a finding for an interrupted install, and for each package that is not one intact copy."""
    journal = case.snapshot.open_journal
    if journal:
        yield Finding(
            OPEN_JOURNAL,
            ERROR,
            ("python",),
            what="an install was interrupted, or is still running",
            why=f"The image may be a mixture of old and new files; the journal is in {journal}.",
            fix=advice(Command("undo"), ", or the same install again"),
        )
    for package in case.snapshot.packages.values():
        yield from _check_intact(case, package)
    for hidden in case.snapshot.hidden:
        visible = case.snapshot.packages.get(hidden.name)
        if visible and visible.version != hidden.version:
            yield from _check_two_copies(case, visible, hidden)


def _check_intact(case: Case, package: Package) -> Iterator[Finding]:
    if package.damage:
        what = f"{package} is damaged: {package.damage}"
        finding = _reinstall_finding(DAMAGED, package, what, in_job=True)
        yield replace(finding, fix=Command("install", ("--files",)))
        return
    problem = package.problem
    # A package from a list has no location, and a list may leave its version out.
    if not problem and package.location and package.parsed_version is None:
        problem = f"its version, {shortened(package.version, 40)!r}, is not valid"
    if problem:
        what = f"{package.name} is corrupt in {package.location}: {problem}"
        yield _reinstall_finding("corrupt-metadata", package, what, in_job=package.name in case.closure)


def _check_two_copies(case: Case, visible: Package, hidden: Package) -> Iterator[Finding]:
    name = visible.name
    in_job = name in case.closure
    if visible.location == hidden.location:
        what = f"{name} is installed twice in {visible.location}, as {visible.version} and {hidden.version}"
        yield _reinstall_finding("duplicate-package", visible, what, in_job)
        return
    what = f"{visible} in {visible.location} hides {hidden.version} in {hidden.location}"
    if hidden.location == case.snapshot.python.target:
        why = "Installing another version has no effect."
        fix = f"remove the copy in {visible.location}, or take that folder off PYTHONPATH"
        yield Finding("shadowed-package", WARNING, (name,), what, why, fix, bystander=not in_job)
    elif in_job:
        # A read-only image is meant to be changed like this: by a newer copy in front of the old one.
        yield Finding("shadowed-package", NOTE, (name,), what)


def _reinstall_finding(id: str, package: Package, what: str, in_job: bool) -> Finding:
    fix = Fix(reinstall=(package.name,))
    severity = error_or_warning(in_job)
    return Finding(id, severity, (package.name,), what, fix=str(fix), fixes=(fix,), bystander=not in_job)
