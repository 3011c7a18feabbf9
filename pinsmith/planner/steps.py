"""Put the changes of a plan in order."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence

from pinsmith.base.credentials import strip_credentials
from pinsmith.checks.case import Case
from pinsmith.index.pins import Pin
from pinsmith.planner.plan import Change, Step


def ordered(
    case: Case, pins: Iterable[Pin], removed: Collection[str], unisolated: Collection[str] = ()
) -> tuple[Step, ...]:
    """Group the changes into steps, in the order that the case's profile gives."""
    windows = case.goal.windows.values()
    return ordered_by(
        pins,
        removed,
        first=[window.name for window in windows if window.first],
        last=[window.name for window in windows if window.no_deps],
        family=case.knowledge.torch.family,
        unisolated=unisolated,
    )


def ordered_by(
    pins: Iterable[Pin],
    removed: Collection[str],
    *,
    first: Collection[str],
    last: Collection[str],
    family: Collection[str],
    unisolated: Collection[str],
) -> tuple[Step, ...]:
    """Group the changes into steps.

    `first` names the bootstrap packages, `last` the --no-deps set, and `family` torch and its companions.
    `unisolated` names the packages to build without isolation.
    """
    remaining = {pin.name: pin for pin in pins}

    # A pin goes to the first group that takes it, which is not always the first one to be installed.
    source_builds = {name for name, pin in remaining.items() if pin.needs_build}
    built = _take(remaining, source_builds.intersection(unisolated))
    bootstrap = _take(remaining, first)
    from_pinned_indexes = _take_by_index(remaining)
    torch_family = _take(remaining, family)
    no_deps = _take(remaining, last)
    others = _take(remaining, list(remaining))

    steps = [
        Step("Bootstrap", bootstrap),
        Step("Remove what cannot stay", removals=tuple(sorted(removed))),
        *from_pinned_indexes,
        Step("The torch family", torch_family),
        Step("Packages", others),
        Step("The --no-deps set", no_deps),
        Step("Build against the planned torch", built, build_isolation=False),
    ]
    return tuple(step for step in steps if step.names)


def changes(case: Case, steps: Sequence[Step], why: Callable[[str], str]) -> tuple[Change, ...]:
    """List the changes in the order of the steps. `why` gives the reason for a package's name."""
    before = {name: package.version for name, package in case.snapshot.packages.items()}
    result = []
    for step in steps:
        after = {pin.name: pin.version for pin in step.pins}
        for name in step.names:
            result.append(Change(name, before.get(name), after.get(name), strip_credentials(why(name))))
    return tuple(result)


def _take(remaining: dict[str, Pin], names: Iterable[str]) -> tuple[Pin, ...]:
    """Move the pins of these names out of `remaining`."""
    return tuple(remaining.pop(name) for name in sorted(remaining.keys() & set(names)))


def _take_by_index(remaining: dict[str, Pin]) -> list[Step]:
    steps = []
    for index in sorted({pin.index for pin in remaining.values() if pin.index}):
        names = [name for name, pin in remaining.items() if pin.index == index]
        steps.append(Step("The torch family, from its pinned index", _take(remaining, names), index=index))
    return steps
