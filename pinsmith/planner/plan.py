"""A plan: ordered steps with exact pins, and the image that they should produce."""

from __future__ import annotations

from dataclasses import dataclass, field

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
