"""Check whether the image can load the model."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place
from pinsmith.builds.faults import at
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, WARNING, Finding, FindingKind, Report, Skipped, installing
from pinsmith.image.snapshot import Hardware, Package
from pinsmith.knowledge import auto, stacks
from pinsmith.knowledge.libraries import matches
from pinsmith.knowledge.profiles import Profile
from pinsmith.project.facts import Project
from pinsmith.project.model_config import Model
from pinsmith.source.module_index import ModuleIndex
from pinsmith.source.tree import ModuleTree

UNSUPPORTED = "unsupported-model"
_LOADERS = ("from_pretrained", "pipeline", "*Trainer")


def extend(case: Case, report: Report, model: Model) -> Report:
    """Add the model's finding to a report. It replaces the gate's finding about the model's floor."""
    kept = tuple(finding for finding in report.findings if finding.kind is not FindingKind.MODEL)
    return replace(report, findings=kept).extended(check(case, model), case.goal.ignores)


def check(case: Case, model: Model) -> Iterator[Finding | Skipped]:
    """Report a model whose type the installed library does not know.

    The library's source decides. Where that cannot be read, the table of first releases does.
    """
    if model.problem:
        yield Skipped(UNSUPPORTED, model.problem)
        return
    table = case.knowledge.models
    package = case.snapshot.packages.get(table.package)
    registered = _registered_types(case, model)
    if model.model_type in registered:
        yield from _newer_config(case, model.name)
    if case.snapshot.may_hold(table.package):
        yield Skipped(UNSUPPORTED, f"the version of {table.package} is not known")
    elif registered:
        if model.model_type not in registered:
            yield _unsupported(case, model, package)
    elif package is None or _is_too_old(package, model):
        yield _unsupported(case, model, package)
    elif model.floor is None and model.model_type not in table.first:
        reason = f"only the source of {package} can tell whether it knows {model.model_type}"
        yield Skipped(UNSUPPORTED, reason)


def newer_configs_of(case: Case, project: Project) -> Iterator[Finding]:
    """Warn of each model on this machine that the code names, and that a later major release saved."""
    places: dict[str, Place] = {}
    for call in project.calls:
        for name in (call.first, call.keywords.get("model"), call.keywords.get("model_name")):
            if isinstance(name, str) and not call.reach.guarded and matches(call.name, _LOADERS):
                places.setdefault(name, call.place)
    for name, place in places.items():
        yield from (at(place, finding) for finding in _newer_config(case, name))


def _newer_config(case: Case, name: str) -> list[Finding]:
    if case.snapshot.origin:
        return []
    from pinsmith.diagnosis import saved_files  # here, since most jobs name no model

    module_index = ModuleIndex(case)
    files = saved_files.read([name], module_index)
    return list(saved_files.of_newer_majors(files, module_index))[:1]


def _registered_types(case: Case, model: Model) -> set[str]:
    """Empty if the image's source cannot be read."""
    if not model.model_type:
        return set()
    table = case.knowledge.models
    tree = ModuleTree.of_image(case.snapshot)
    types: set[str] = set()
    for module in filter(None, map(tree.module, table.modules)):
        with suppress(SyntaxError, ValueError):
            types |= module.keys_of(table.registry)
    return types


def _is_too_old(package: Package | None, model: Model) -> bool:
    """Whether the model has a known floor that the image does not reach."""
    if model.floor is None:
        return False
    return package is None or not versions.within(package.version, f">={model.floor}")


def _unsupported(case: Case, model: Model, package: Package | None) -> Finding:
    name = case.knowledge.models.package
    subject = model.name
    if model.base:
        subject = f"{model.name} is an adapter of {model.base}, which"

    why = ""
    fix: Prose
    if package:
        state, fix = f"{package} does not know it", f"install a {name} that has it"
    else:
        state, fix = f"{name} is not installed", f"install {name}"
    if model.floor and _is_too_old(package, model):
        why = f"{name} has it from {model.floor}."
        fix = _upgrade(case, name, model.floor)

    severity = ERROR
    if package and model.has_own_code:
        severity = WARNING
        why = f"It brings code of its own. {why}".strip()
        fix = advice("pass trust_remote_code=True, or ", fix)
    what = f"{subject} is of type {shortened(model.model_type, 80)}, and {state}"
    return Finding(UNSUPPORTED, severity, (name,), what, why, fix)


def _upgrade(case: Case, name: str, floor: str) -> Prose:
    """How to reach the floor: with another profile, within the present one, or with an override."""
    profile = case.goal.profile
    fits = profile is None or _allows(profile, name, floor)
    if profile is None or not fits:
        other = _profile_for(case, name, floor)
        if other:
            command = Command("install", ("--profile", other.reference))
            return advice(command, f", which has {name}{other.windows[name].versions}")
    if fits:
        return installing(f"{name}>={floor}")
    return Command("install", ("--override", f"{name}>={floor}"))


def _allows(profile: Profile, name: str, floor: str) -> bool:
    window = profile.windows.get(name)
    if window is None:
        return True
    return versions.overlap(versions.specifier(window.versions), versions.specifier(f">={floor}"))


def _profile_for(case: Case, name: str, floor: str) -> Profile | None:
    """The profile of the job's stack that reaches the floor and covers most of the job. `auto` wins ties."""
    candidates = [*case.stack_profiles]
    if not case.stacks or case.stacks[0].is_usual:
        candidates += stacks.profiles_of(stacks.usual())
        with suppress(BadInput):
            candidates.insert(0, _auto_profile(case, {name: floor}))
    job = set(case.knowledge.stack & case.snapshot.packages.keys())
    if case.goal.profile:
        job.update(window.name for window in case.goal.windows.values() if window.required)
    fitting = [profile for profile in candidates if name in profile.windows and _allows(profile, name, floor)]
    return max(fitting, key=lambda profile: len(job & profile.windows.keys()), default=None)


def _auto_profile(case: Case, floors: dict[str, str]) -> Profile:
    profile = case.goal.profile
    planned_gpus = None
    if profile and profile.gpu:
        planned_gpus = case.knowledge.machines.gpus_named(profile.gpu)
    hardware = Hardware(case.snapshot.hardware.gpus or planned_gpus)
    return auto.choose(replace(case.snapshot, hardware=hardware), floors)[0]
