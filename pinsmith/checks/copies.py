"""Packages that are installed twice, shadowed, overwritten or damaged, and an install that did not finish."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pinsmith.base.advice import Command, advice
from pinsmith.base.credentials import shortened
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding, error_or_warning
from pinsmith.image.snapshot import Package
from pinsmith.knowledge.rules import Fix

OPEN_JOURNAL, DAMAGED, OVERWRITTEN = "open-journal", "damaged-package", "files-overwritten"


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
        if not package.damage:
            yield from _check_shared_files(case, package)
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


def _check_shared_files(case: Case, package: Package) -> Iterator[Finding]:
    """Variants of a package write the same files. Installing or removing one then damages the other."""
    if package.lost_file is None or _is_stray(case, package.lost_file):
        return
    in_job = package.name in case.closure
    if package.overwritten_by is None:
        what = f"{package} has lost {package.lost_file}"
        why = "That happens when another package with the same files is uninstalled."
        yield replace(_reinstall_finding("files-removed", package, what, in_job), why=why)

    other = case.snapshot.packages.get(package.overwritten_by or "")
    if other is None or not in_job:
        return
    what = f"{other} has overwritten files of {package}"
    if _stands_in(case, other, package):
        yield Finding(OVERWRITTEN, NOTE, (package.name, other.name), what)
        return
    fix = Fix(reinstall=(package.name,))
    finding = Finding(
        OVERWRITTEN,
        WARNING,
        (package.name, other.name),
        what,
        "The job runs the other's code.",
        str(fix),
        fixes=(fix,),
    )
    if other.name in case.closure and not _stands_in(case, package, other):
        # A plan would only swap their parts. A search may still try it, for a job that fails.
        finding = replace(finding, fix=f"keep one of the two: remove {other.name} and {fix}", bystander=True)
    yield finding


def _is_stray(case: Case, file: str) -> bool:
    """Some wheels put `tests` or `docs` at the top, and some images delete those to save space."""
    top = file.partition("/")[0]
    return top == "tests" or top in case.knowledge.step_table.stray_modules


def _stands_in(case: Case, variant: Package, package: Package) -> bool:
    """Whether a variant has all that the job can expect of the package."""
    if case.knowledge.torch.vendor_copies.get(variant.name) == package.name:
        return True
    return package.name in case.knowledge.siblings.stands_in_for(variant.name)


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
