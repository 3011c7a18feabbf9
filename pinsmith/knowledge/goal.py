"""What an image is judged against: the job at hand, and all that pinsmith knows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from pinsmith.knowledge import machines, profiles, rules, torch
from pinsmith.knowledge.machines import Machines
from pinsmith.knowledge.profiles import Profile, Window
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.knowledge.rules import Rule
from pinsmith.knowledge.torch import TORCH, TorchTable


@dataclass(frozen=True)
class Goal:
    """The profile, and the user's last word."""

    profile: Profile | None = None
    requirements: tuple[Requirement, ...] = ()
    overrides: tuple[Requirement, ...] = ()  # beat any window or declared requirement
    constraints: tuple[Requirement, ...] = ()  # bind what a plan installs, and ask for nothing
    omits: tuple[str, ...] = ()
    ignores: tuple[str, ...] = ()  # findings that are waived: `ID` or `ID:SUBJECT`

    @cached_property
    def asked(self) -> tuple[Requirement, ...]:
        """What the user wants installed."""
        kept = (requirement for requirement in self.requirements if requirement.name not in self.overridden)
        return tuple(
            requirement for requirement in (*kept, *self.overrides) if requirement.name not in self.omits
        )

    @cached_property
    def overridden(self) -> frozenset[str]:
        return frozenset(requirement.name for requirement in self.overrides)

    @cached_property
    def windows(self) -> dict[str, Window]:
        """The profile's, with torch's among them."""
        if self.profile is None:
            return {}
        return ({TORCH: self.profile.torch} if self.profile.torch else {}) | self.profile.windows

    @cached_property
    def omitted(self) -> frozenset[str]:
        """A package that is asked for by name beats the profile's omission."""
        by_profile = {name for name, window in self.windows.items() if window.omit}
        return frozenset(by_profile - {requirement.name for requirement in self.asked} | set(self.omits))

    @property
    def profile_origin(self) -> Origin:
        """The origin of a requirement that one of the profile's windows makes."""
        return Origin(OriginKind.PROFILE, str(self.profile))

    @property
    def env(self) -> dict[str, str | None]:
        return dict(self.profile.env) if self.profile else {}


@dataclass(frozen=True)
class Knowledge:
    rules: tuple[Rule, ...]
    torch: TorchTable
    machines: Machines

    @cached_property
    def stack(self) -> frozenset[str]:
        """The packages that the shipped profiles ask for: the job, when no profile says what it is."""
        windows = (window for profile in profiles.shipped() for window in profile.windows.values())
        return frozenset({TORCH, *(window.name for window in windows if window.required)})

    @cached_property
    def usually_omitted(self) -> frozenset[str]:
        windows = (window for profile in profiles.shipped() for window in profile.windows.values())
        return frozenset(window.name for window in windows if window.omit)

    def variables(self, goal: Goal) -> set[str]:
        """The only ones that a Snapshot records."""
        in_rules = (name for rule in self.rules for name in rule.env)
        in_fixes = (name for rule in self.rules for fix in rule.fixes for name, _ in fix.env)
        return {*self.machines.variables, *in_rules, *in_fixes, *goal.env}


def load_knowledge(shipped_rules: bool = True, own_rules: Iterable[Rule] = ()) -> Knowledge:
    """A user's rule replaces a shipped one of the same id."""
    by_id = {rule.id: rule for rule in (*(rules.shipped() if shipped_rules else ()), *own_rules)}
    return Knowledge(tuple(by_id.values()), torch.load(), machines.load())
