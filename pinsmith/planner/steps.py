"""Put the pins of a plan in order, and give each change its reason."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence

from packaging.specifiers import SpecifierSet

from pinsmith.base import versions
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.index.pins import Pin
from pinsmith.knowledge.requirement import OriginKind
from pinsmith.planner.attempt import Attempt
from pinsmith.planner.plan import Change, Step


def ordered(
    case: Case, pins: Iterable[Pin], removed: Collection[str], unisolated: Collection[str] = ()
) -> tuple[Step, ...]:
    """Bootstrap packages, removals, the torch family, everything else, then the --no-deps set."""
    windows = case.goal.windows
    rest = {pin.name: pin for pin in sorted(pins, key=lambda pin: pin.name)}

    def take(names: Iterable[str]) -> tuple[Pin, ...]:
        return tuple(rest.pop(name) for name in sorted(rest.keys() & set(names)))

    built = Step(
        "Build against the planned torch",
        take(n for n in unisolated if n in rest and rest[n].needs_build),
        build_isolation=False,
    )
    steps = [
        Step("Bootstrap", take(name for name, window in windows.items() if window.first)),
        Step("Remove what cannot stay", removals=tuple(sorted(removed))),
    ]
    for index in sorted({pin.index for pin in rest.values() if pin.index}):
        steps.append(
            Step(
                "The torch family, from its pinned index",
                take(n for n in rest if rest[n].index == index),
                index=index,
            )
        )
    steps.append(Step("The torch family", take(case.knowledge.torch.family)))
    last = Step("The --no-deps set", take(name for name, window in windows.items() if window.no_deps))
    steps += [Step("Packages", take(list(rest))), last, built]
    return tuple(step for step in steps if step.pins or step.removals)


def changes(case: Case, steps: Sequence[Step], why: Callable[[str], str]) -> tuple[Change, ...]:
    """In the order of the steps. `why` is given a package's name."""
    before = {name: package.version for name, package in case.snapshot.packages.items()}
    after = {pin.name: pin.version for step in steps for pin in step.pins}
    names = (name for step in steps for name in step.names)
    return tuple(
        Change(name, before.get(name), after.get(name), strip_credentials(why(name))) for name in names
    )


def reason(case: Case, attempt: Attempt, name: str) -> str:
    before = package.version if (package := case.snapshot.packages.get(name)) else None

    def rules_out(wanted: SpecifierSet) -> bool:
        return before is None or not versions.satisfies(before, wanted)

    if name in attempt.members:
        return attempt.members[name].why
    for chosen_fix in attempt.chosen_fixes:
        fix = chosen_fix.fix
        narrowed = [text for text in fix.install if versions.name_in(text) == name]
        if name in (*fix.remove, *fix.reinstall) or narrowed:
            if isinstance(chosen_fix.cause, str):
                return chosen_fix.cause
            return f"{chosen_fix.cause.what} [{chosen_fix.cause.id}]"
    for requirement in (*attempt.question.wanted, *attempt.question.limits):
        is_cause = requirement.parsed.url or rules_out(requirement.parsed.specifier)
        if requirement.name == name and is_cause and (before or requirement in attempt.question.wanted):
            origin = (
                case.goal.profile.name
                if requirement.origin.kind is OriginKind.PROFILE and case.goal.profile
                else requirement.origin
            )
            return f"{origin} asks for {requirement.text.replace('[]', '')}"
    after = attempt.predicted
    dependencies = [
        dependency
        for dependency in after.all_dependencies
        if dependency.name == name and rules_out(dependency.versions)
    ]
    if dependencies and before is None:
        return f"needed by {listed(dict.fromkeys(dependency.requirer for dependency in dependencies), 3)}"
    if dependencies:
        return f"{after.snapshot.packages[dependencies[0].requirer]} needs {dependencies[0]}"
    if unmet := [
        dependency for dependency in case.graph.dependencies(name) if not after.graph.is_met(dependency)
    ]:
        return f"{before} needs {unmet[0]}, which it cannot have"
    return (
        "its metadata is corrupt"
        if before and case.snapshot.packages[name].problem
        else "the other changes need it"
    )
