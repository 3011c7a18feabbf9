"""Requirements that installed packages declare and the image does not meet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from pinsmith.base import versions
from pinsmith.base.advice import Command, Prose
from pinsmith.base.credentials import shortened
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, NOTE, Finding, Skipped, error_or_warning, installing
from pinsmith.checks.graph import Dependency
from pinsmith.knowledge.rules import Fix

CONFLICT, MISSING = "version-conflict", "missing-package"
_MOST_REQUIRERS = 3  # that one finding names


def check(case: Case) -> Iterator[Finding | Skipped]:
    """Yield one finding for each package that is missing, or has a version that another does not accept."""
    packages = case.snapshot.packages
    if any(package.requires is None and not package.problem for package in packages.values()):
        yield Skipped("declared-requirements", "a package list does not say what each package requires")

    unmet: dict[str, list[Dependency]] = defaultdict(list)
    for dependency in case.all_dependencies:
        if not case.graph.is_met(dependency) and dependency not in unmet[dependency.name]:
            unmet[dependency.name].append(dependency)
    for name, dependencies in sorted(unmet.items()):
        yield _unmet_finding(case, name, dependencies)

    for name, line in sorted(case.graph.unreadable.items()):
        reason = f"{packages[name]} declares {shortened(line, 80)!r}, which is not valid"
        yield Skipped("declared-requirements", reason)
    yield from _check_requires_python(case)


def _unmet_finding(case: Case, name: str, unmet: list[Dependency]) -> Finding:
    """Describe the unmet dependencies on one package. If the job has some of them, only those count."""
    packages = case.snapshot.packages
    unmet_in_job = [dependency for dependency in unmet if dependency in case.job_dependencies]
    in_job = bool(unmet_in_job)
    if in_job:
        unmet = unmet_in_job
    requirers = tuple(dict.fromkeys(dependency.requirer for dependency in unmet))
    subjects = (name, *requirers[:_MOST_REQUIRERS])
    who_needs = _who_needs(case, requirers)
    if name in case.omitted:
        return Finding("omitted-package", NOTE, subjects, f"{who_needs} {name}, which is left out on purpose")

    if name in packages:
        id, state = CONFLICT, f"{name} is {packages[name].version}"
    else:
        id, state = MISSING, "it is not installed"
    requirement = name + _combined_range(unmet)
    what = f"{who_needs} {requirement}, but {state}"
    if name in case.goal.overridden:
        by_stack = [override.origin for override in case.goal.stack_overrides if override.name == name]
        whose = f"an override of {by_stack[0]}" if by_stack else "your override"
        return Finding("overridden", NOTE, subjects, f"{what} by {whose}")

    reasons = []
    fix: Prose = installing(requirement)
    conflict = _conflicting_pair(case, unmet)
    if conflict:
        # No version of this package helps, so the resolver has to move one of its requirers.
        first, second = conflict
        what = f"{packages[first.requirer]} needs {first}, but {state}"
        reasons.append(f"{packages[second.requirer]} needs {second}, so one of the two has to change.")
        fix = Command("install", () if in_job else requirers)
    if not in_job:
        reasons.append("The job does not depend on it.")
    return Finding(
        id,
        error_or_warning(in_job),
        subjects,
        what,
        why=" ".join(reasons),
        fix=fix,
        fixes=(Fix(install=requirers),),  # a plan resolves the dependencies of each package that it names
        bystander=not in_job,
    )


def _who_needs(case: Case, requirers: tuple[str, ...]) -> str:
    """Return the start of a sentence, such as "trl 1.2 and peft 0.18 need"."""
    names = [str(case.snapshot.packages[requirer]) for requirer in requirers]
    verb = "needs" if len(names) == 1 else "need"
    return f"{listed(names, _MOST_REQUIRERS)} {verb}"


def _combined_range(dependencies: list[Dependency]) -> str:
    clauses = [str(dependency.versions) for dependency in dependencies if dependency.versions]
    return versions.spelled(SpecifierSet(",".join(clauses)))


def _conflicting_pair(case: Case, unmet: list[Dependency]) -> tuple[Dependency, Dependency] | None:
    """Find an unmet dependency and another package's dependency that no single version can meet."""
    name = unmet[0].name
    others = [other for other in case.all_dependencies if other.name == name and other.versions]
    for dependency in unmet:
        for other in others:
            if other.requirer == dependency.requirer:
                continue
            if not versions.overlap(dependency.versions, other.versions):
                return dependency, other
    return None


def _check_requires_python(case: Case) -> Iterator[Finding]:
    python = case.snapshot.python.version
    if python is None:
        return
    for name in sorted(case.closure & case.snapshot.packages.keys()):
        package = case.snapshot.packages[name]
        if _is_below_floor(python, package.requires_python or ""):
            what = f"{package} needs Python {package.requires_python}, but this is {python}"
            fix = Fix(install=(f"{name}!={package.version}",))
            yield Finding("requires-python", ERROR, (name, "python"), what, fix=str(fix), fixes=(fix,))


def _is_below_floor(python: str, requires_python: str) -> bool:
    """Only the floor counts: uv ignores caps on Python, which are seldom true."""
    try:
        clauses = versions.specifier(requires_python)
    except InvalidSpecifier:
        return False
    if python.count(".") == 1:  # `3.11` stands for any of its patch releases
        python += ".99"
    for clause in clauses:
        if clause.operator in (">", ">=") and not versions.within(python, str(clause)):
            return True
    return False
