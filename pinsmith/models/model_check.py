"""Whether the image can load the model."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from pinsmith.base import ranges, versions
from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.credentials import shortened
from pinsmith.checks.case import Case
from pinsmith.checks.finding import ERROR, WARNING, Finding, Skipped, installing
from pinsmith.knowledge import models
from pinsmith.knowledge.profiles import Profile
from pinsmith.models.model_lookup import Model

UNSUPPORTED = "unsupported-model"


def check(
    case: Case, model: Model, registered: Collection[str], instead: Profile | None
) -> Iterator[Finding | Skipped]:
    """`registered` is empty where the image's source cannot be read. `instead` has a window that fits."""
    name = models.load().package
    package = case.snapshot.packages.get(name)
    if model.problem:
        yield Skipped(UNSUPPORTED, model.problem)
        return
    if registered:
        if model.model_type in registered:
            return
    elif package and model.floor is None and model.model_type not in models.load().first:
        yield Skipped(
            UNSUPPORTED, f"only the source of {package} can tell whether it knows {model.model_type}"
        )
        return
    elif package and (model.floor is None or versions.within(package.version, f">={model.floor}")):
        return
    subject = f"{model.name} is an adapter of {model.base}, which" if model.base else model.name
    state = f"{package} does not know it" if package else f"{name} is not installed"
    is_behind = model.floor and not (package and versions.within(package.version, f">={model.floor}"))
    why = f"{name} has it from {model.floor}." if is_behind else ""
    fix: Prose
    if not is_behind:
        fix = f"install a {name} that has it" if package else f"install {name}"
    elif instead:
        window = instead.windows[name].versions
        fix = advice(Command("install", ("--profile", instead.reference)), f", which has {name}{window}")
    elif fits(case.goal.profile, model):
        fix = installing(f"{name}>={model.floor}")
    else:
        fix = Command("install", ("--override", f"{name}>={model.floor}"))
    if is_optional := bool(model.has_own_code and package):
        why, fix = (
            f"It brings code of its own. {why}".strip(),
            advice("pass trust_remote_code=True, or ", fix),
        )
    what = f"{subject} is of type {shortened(model.model_type, 80)}, and {state}"
    yield Finding(UNSUPPORTED, WARNING if is_optional else ERROR, (name,), what, why, fix)


def fits(profile: Profile | None, model: Model) -> bool:
    window = profile.windows.get(models.load().package) if profile else None
    if window is None or model.floor is None:
        return True
    return ranges.overlap(versions.specifier(window.versions), versions.specifier(f">={model.floor}"))
