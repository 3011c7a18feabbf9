"""A plan: ordered steps with exact pins, and the image that they should produce."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from pinsmith.base.credentials import strip_credentials
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding, Report, Skipped
from pinsmith.image.snapshot import Snapshot
from pinsmith.index.pins import Pin
from pinsmith.knowledge.goal import Goal


@dataclass(frozen=True)
class Change:
    """One package that is added, replaced or removed, and why."""

    name: str
    before: str | None  # None for an addition
    after: str | None  # None for a removal
    reason: str


@dataclass(frozen=True)
class HeldBack:
    """A package that the plan adds or moves, in a version that is not the newest."""

    name: str
    version: str  # the one in the plan
    newest: str
    reason: str  # what holds it back, as a clause: "app 2 needs torch==2.11, and the image has torch 2.10"
    is_users_choice: bool = False  # only the user's own range for this package holds it back


@dataclass(frozen=True)
class Step:
    """Packages to install or remove together. The pins are complete, so no dependency is resolved again."""

    title: str
    pins: tuple[Pin, ...] = ()
    removals: tuple[str, ...] = ()
    index: str | None = None
    build_isolation: bool = True

    @property
    def names(self) -> tuple[str, ...]:
        """The packages that the step touches."""
        return (*self.removals, *(pin.name for pin in self.pins))

    @property
    def kind(self) -> str:
        """What the step does: "remove" or "install"."""
        return "remove" if self.removals else "install"


@dataclass(frozen=True)
class Plan:
    """All that an install will do, and what it should lead to."""

    before: Snapshot
    predicted: Snapshot  # with the plan's variables set, on the hardware that was planned for
    goal: Goal  # as it was planned for, with the constraints and overrides of the user's settings
    changes: tuple[Change, ...] = ()
    steps: tuple[Step, ...] = ()
    env: dict[str, str | None] = field(default_factory=dict)  # None unsets
    side_effects: tuple[Finding, ...] = ()  # what it breaks among bystanders
    report: Report = field(default_factory=Report)  # the check of the predicted Snapshot
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    held_back: tuple[HeldBack, ...] = ()  # at most one for each name

    @property
    def pins(self) -> list[Pin]:
        """All that is installed, in the order of the steps."""
        pins: list[Pin] = []
        for step in self.steps:
            pins += step.pins
        return pins

    @property
    def download_size(self) -> int:
        """The number of bytes to download, if nothing is cached."""
        return sum(pin.file.size or 0 for pin in self.pins if pin.file)


def ordered_steps(
    case: Case, pins: Iterable[Pin], removed: Collection[str], unisolated: Collection[str] = ()
) -> tuple[Step, ...]:
    """Group the changes into steps, in the order that the case's profile gives."""
    windows = case.goal.windows.values()
    return steps_ordered_by(
        pins,
        removed,
        first=[window.name for window in windows if window.first],
        last=[window.name for window in windows if window.no_deps],
        family=case.knowledge.torch.family,
        unisolated=unisolated,
    )


def steps_ordered_by(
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


def changes_in(case: Case, steps: Sequence[Step], why: Callable[[str], str]) -> tuple[Change, ...]:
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
