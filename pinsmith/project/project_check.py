"""`check PATH...` and `check --model`: read the user's files and the model, then judge them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from pinsmith.base.errors import BadInput
from pinsmith.checks import declared, windows
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, WARNING, Finding, Report, Skipped
from pinsmith.image.snapshot import Hardware
from pinsmith.knowledge import auto, models, profiles
from pinsmith.knowledge.profiles import Profile
from pinsmith.models import model_check, model_lookup, registry
from pinsmith.modules.source import Source
from pinsmith.project import reading
from pinsmith.project.checks import calls, imports, installs, machine, order, pins, results
from pinsmith.project.checks.review import Review
from pinsmith.project.facts import Project
from pinsmith.requirements import kinds

_CHECKS = (pins, installs, machine, imports, order, calls, results)


def extend(case: Case, report: Report, paths: Sequence[str], model_name: str | None) -> Report:
    """The gate's report with the project's results, which replace any that they say better."""
    found = examine(case, paths, model_name)
    errors = [each for each in found if isinstance(each, Finding) and each.severity == ERROR]
    replaced = {each.key for each in errors}
    replaced |= {(declared.CONFLICT, each.subjects[0]) for each in errors if each.id == pins.COLLIDING}
    of_model = f"the model {model_name} "
    kept = (
        each
        for each in report.findings
        if each.key not in replaced and not (each.id == windows.UNMET and each.what.startswith(of_model))
    )
    return replace(report, findings=tuple(kept)).extended(found, case.goal.ignores)


def examine(case: Case, paths: Sequence[str], model_name: str | None) -> list[Finding | Skipped]:
    found = list(_model(case, model_name)) if model_name else []
    if paths:
        found += judge(case, reading.read(paths, case.snapshot))
    return found


def judge(case: Case, project: Project) -> list[Finding | Skipped]:
    review = Review(case, project)
    found = list(
        dict.fromkeys([*_unreadable(project), *(result for each in _CHECKS for result in each.check(review))])
    )
    findings = [each for each in found if isinstance(each, Finding)]
    colliding = {
        each.subjects[0] for each in findings if each.id == pins.COLLIDING and each.severity == ERROR
    }
    findings = [
        each for each in findings if not (each.id == declared.CONFLICT and each.subjects[0] in colliding)
    ]
    findings.sort(key=lambda each: (each.file or "", each.line or 0))
    return [*findings, *(each for each in found if isinstance(each, Skipped))]


def _unreadable(project: Project) -> Iterator[Finding | Skipped]:
    if not (project.requirements_files or project.scripts or project.unreadable):
        yield Skipped("project", "there is no script, notebook or list of requirements in what was named")
    for path, message, hint, is_main in project.unreadable:
        severity = ERROR if is_main and kinds.kind_of(path) != kinds.README else WARNING
        yield Finding(
            "unreadable-file", severity, ("python",), message, "It was not checked.", hint, file=path
        )


def _model(case: Case, name: str) -> Iterator[Finding | Skipped]:
    found, table = model_lookup.find(name), models.load()
    registered: set[str] = set()
    if case.snapshot.origin is None and found.model_type:
        modules = filter(None, map(Source(case.snapshot).module, table.modules))
        with suppress(SyntaxError, ValueError):
            registered = registry.model_types((module.text for module in modules), table.registry)
    return model_check.check(case, found, registered, _instead(case, found))


def _instead(case: Case, found: model_lookup.Model) -> Profile | None:
    """A shipped profile that can load the model, if the present one cannot: that of `auto` for choice."""
    profile, package = case.goal.profile, models.load().package
    if found.floor is None or (profile and model_check.fits(profile, found)):
        return None
    candidates = list(profiles.shipped())
    with suppress(BadInput):
        planned_for = case.knowledge.machines.gpus_named(profile.gpu) if profile and profile.gpu else None
        snapshot = replace(case.snapshot, hardware=Hardware(case.snapshot.hardware.gpus or planned_for))
        candidates.insert(0, auto.choose(snapshot, {package: found.floor})[0])
    wanted = {name for name, window in case.goal.windows.items() if window.required} if profile else set()
    wanted |= case.knowledge.stack & case.snapshot.packages.keys()
    fitting = [each for each in candidates if package in each.windows and model_check.fits(each, found)]
    return max(fitting, key=lambda each: len(wanted & each.windows.keys()), default=None)
