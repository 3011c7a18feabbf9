"""Requirements that installed packages declare and the image does not meet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from pinsmith.base import ranges, versions
from pinsmith.base.advice import Command, Prose
from pinsmith.base.credentials import shortened
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, NOTE, WARNING, Finding, Skipped, installing
from pinsmith.checks.graph import Dependency
from pinsmith.knowledge.rules import Fix

CONFLICT, MISSING = "version-conflict", "missing-package"
_MOST_ASKERS = 3


def check(case: Case) -> Iterator[Finding | Skipped]:
    packages = case.snapshot.packages
    if any(package.requires is None and not package.problem for package in packages.values()):
        yield Skipped("declared-requirements", "a package list does not say what each package requires")
    unmet: dict[str, list[Dependency]] = defaultdict(list)
    for dependency in case.all_dependencies:
        if not case.graph.is_met(dependency) and dependency not in unmet[dependency.name]:
            unmet[dependency.name].append(dependency)
    for name, dependencies in sorted(unmet.items()):
        yield _finding(case, name, dependencies)
    for name, line in sorted(case.graph.unreadable.items()):
        yield Skipped(
            "declared-requirements", f"{packages[name]} declares {shortened(line, 80)!r}, which is not valid"
        )
    yield from _pythons(case)


def _finding(case: Case, name: str, dependencies: list[Dependency]) -> Finding:
    packages = case.snapshot.packages
    in_job = [dependency for dependency in dependencies if dependency in case.job_dependencies]
    dependencies = in_job or dependencies
    requirers = list(dict.fromkeys(dependency.requirer for dependency in dependencies))
    subjects = (name, *requirers[:_MOST_ASKERS])
    who = listed((str(packages[requirer]) for requirer in requirers), _MOST_ASKERS)
    verb = "needs" if len(requirers) == 1 else "need"
    wanted = SpecifierSet(
        ",".join(str(dependency.versions) for dependency in dependencies if dependency.versions)
    )
    requirement = name + versions.spelled(wanted)
    state = f"{name} is {packages[name].version}" if name in packages else "it is not installed"
    what = f"{who} {verb} {requirement}, but {state}"
    if name in case.omitted:
        return Finding(
            "omitted-package", NOTE, subjects, f"{who} {verb} {name}, which is left out on purpose"
        )
    if name in case.goal.overridden:
        return Finding("overridden", NOTE, subjects, f"{what} by your override")
    fix: Prose
    why, fix = "" if in_job else "The job does not depend on it.", installing(requirement)
    if rivals := _rivals(case, dependencies):
        first, second = (f"{packages[dependency.requirer]} needs {dependency}" for dependency in rivals)
        what, why = f"{first}, but {state}", f"{second}, so one of the two has to change. {why}".strip()
        fix = Command("install", () if in_job else tuple(requirers))
    return Finding(
        CONFLICT if name in packages else MISSING,
        ERROR if in_job else WARNING,
        subjects,
        what,
        why,
        fix,
        fixes=(Fix(install=tuple(requirers)),),  # naming them has their requirements resolved
        bystander=not in_job,
    )


def _rivals(case: Case, unmet: list[Dependency]) -> tuple[Dependency, Dependency] | None:
    """One of these, and another package's need of the same name that no version can meet as well."""
    others = [
        dependency
        for dependency in case.all_dependencies
        if dependency.name == unmet[0].name and dependency.versions
    ]
    pairs = (
        (dependency, other)
        for dependency in unmet
        for other in others
        if other.requirer != dependency.requirer
    )
    return next((pair for pair in pairs if not ranges.overlap(pair[0].versions, pair[1].versions)), None)


def _pythons(case: Case) -> Iterator[Finding]:
    python = case.snapshot.python.version
    if python is None:
        return
    for name in sorted(case.closure & case.snapshot.packages.keys()):
        package = case.snapshot.packages[name]
        try:
            wanted = versions.specifier(package.requires_python or "")
        except InvalidSpecifier:
            continue
        # Only the floor counts: uv ignores caps on Python, which are seldom true.
        if any(clause.operator[0] == ">" and not versions.within(python, str(clause)) for clause in wanted):
            yield Finding(
                "requires-python",
                ERROR,
                (name, "python"),
                f"{package} needs Python {package.requires_python}, but this is {python}",
                fix=installing(f"{name}!={package.version}"),
                fixes=(Fix(install=(f"{name}!={package.version}",)),),
            )
