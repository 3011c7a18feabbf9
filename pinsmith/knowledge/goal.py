"""What an image is judged against: the job at hand, and all that pinsmith knows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from pinsmith.knowledge import machines, profiles, rules, stacks, torch
from pinsmith.knowledge.machines import Machines
from pinsmith.knowledge.profiles import Profile, Window
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.knowledge.rules import Rule
from pinsmith.knowledge.stacks import Stack
from pinsmith.knowledge.torch import TORCH, TorchTable

if TYPE_CHECKING:
    from pinsmith.knowledge.job import Job
    from pinsmith.knowledge.libraries import Libraries, OptionTable
    from pinsmith.knowledge.models import Models
    from pinsmith.knowledge.modules import Modules, Siblings
    from pinsmith.knowledge.step_table import StepTable
    from pinsmith.knowledge.symptoms import Symptoms


@dataclass(frozen=True)
class Goal:
    """What the image should be: a profile, the user's own choices, and what the project implies."""

    profile: Profile | None = None
    requirements: tuple[Requirement, ...] = ()
    overrides: tuple[Requirement, ...] = ()  # beat any window or declared requirement
    constraints: tuple[Requirement, ...] = ()  # limit the versions that a plan installs; add no package
    omits: tuple[str, ...] = ()
    ignores: tuple[str, ...] = ()  # findings that are waived: `ID` or `ID:SUBJECT`
    origins: dict[str, tuple[str, ...]] = field(default_factory=dict)  # as in `Choices`
    is_profile_guessed: bool = False  # `--profile auto` chose it, so it is no part of the job
    model_stack: Stack | None = None  # the stack that is made for the job's --model
    unbound: frozenset[str] = frozenset()  # the guessed profile's windows that do not bind a plan
    # From the project. None of this is recorded as a choice.
    job: Job | None = None  # None if there is no project
    implied: tuple[Requirement, ...] = ()  # its requirements, missing packages, and the floors of its options

    @property
    def has_project(self) -> bool:
        """Whether the user's code is known, and so says what the job is."""
        return self.job is not None

    @property
    def named_profile(self) -> Profile | None:
        """The profile, if the user named it."""
        return None if self.is_profile_guessed else self.profile

    @property
    def lasting_profile(self) -> Profile | None:
        """The profile to record. One that was guessed from a project says nothing of the next job."""
        return self.named_profile if self.has_project else self.profile

    @cached_property
    def asked(self) -> tuple[Requirement, ...]:
        """What the user and the project want installed."""
        wanted = (*self.requirements, *self.implied)
        kept = [requirement for requirement in wanted if requirement.name not in self.overridden]
        kept += self.overrides
        return tuple(requirement for requirement in kept if requirement.name not in self.omits)

    @cached_property
    def overridden(self) -> frozenset[str]:
        """The names of the packages that the user or the stack overrides."""
        return frozenset(requirement.name for requirement in (*self.overrides, *self.stack_overrides))

    @cached_property
    def stack_overrides(self) -> tuple[Requirement, ...]:
        """What replaces a stack's own pins that cannot be installed. They add no package."""
        named = {each.name for each in (*self.requirements, *self.implied, *self.overrides)}
        overrides = []
        for stack in stacks.marked_by({*named, *self.all_windows, *(self.job.packages if self.job else ())}):
            origin = Origin(OriginKind.PROFILE, f"the {stack.name} stack")
            overrides += [Requirement(text, origin) for text in stack.overrides]
        return tuple(override for override in overrides if override.name not in named)

    @cached_property
    def windows(self) -> dict[str, Window]:
        """The windows that a plan keeps to, by package name."""
        return {name: window for name, window in self.all_windows.items() if name not in self.unbound}

    @cached_property
    def all_windows(self) -> dict[str, Window]:
        """The profile's windows by package name, with torch's among them."""
        if self.profile is None:
            return {}
        if self.profile.torch is None:
            return dict(self.profile.windows)
        return {TORCH: self.profile.torch, **self.profile.windows}

    @cached_property
    def omitted(self) -> frozenset[str]:
        """The packages to leave out. Asking for a package by name beats the profile's `omit`."""
        by_profile = {name for name, window in self.windows.items() if window.omit}
        asked_names = {requirement.name for requirement in self.asked}
        return frozenset(by_profile - asked_names).union(self.omits)

    @property
    def profile_origin(self) -> Origin:
        """The origin of a requirement that one of the profile's windows makes."""
        return Origin(OriginKind.PROFILE, str(self.profile))

    @property
    def env(self) -> dict[str, str | None]:
        """The variables that the profile sets. None unsets one."""
        return dict(self.profile.env) if self.profile else {}


@dataclass(frozen=True)
class Knowledge:
    """All that pinsmith knows from its data files.

    Every check needs the three fields, so they are read at once. Each other table is read when it is first
    used. Its module is imported only then too, which keeps both off the gate's path.
    """

    rules: tuple[Rule, ...]
    torch: TorchTable
    machines: Machines

    @cached_property
    def shipped_profiles(self) -> tuple[Profile, ...]:
        """Every shipped profile. This reads all their files: the gate asks only if it has no profile."""
        return profiles.shipped()

    @cached_property
    def stack(self) -> frozenset[str]:
        """The packages that matter for training: those of the usual stacks, and the marks of the others."""
        return self.usual_packages.union(*(stack.marks for stack in stacks.shipped()))

    @cached_property
    def usual_packages(self) -> frozenset[str]:
        """The packages that the profiles of the usual stacks require."""
        return profiles.required_by_any(stacks.profiles_of(stacks.usual()))

    @cached_property
    def libraries(self) -> Libraries:
        """What scripts do with the training libraries."""
        from pinsmith.knowledge import libraries

        return libraries.load()

    @cached_property
    def models(self) -> Models:
        """Which release first knew each type of model."""
        from pinsmith.knowledge import models

        return models.load()

    @cached_property
    def modules(self) -> Modules:
        """Which distribution provides a well-known module."""
        from pinsmith.knowledge import modules

        return modules.load()

    @cached_property
    def options(self) -> OptionTable:
        """What a script needs, though it does not import it."""
        from pinsmith.knowledge import libraries

        return libraries.load_options()

    @cached_property
    def siblings(self) -> Siblings:
        """What the variants of a package add to it."""
        from pinsmith.knowledge import modules

        return modules.load_siblings()

    @cached_property
    def symptoms(self) -> Symptoms:
        """What the text of an error says about its cause."""
        from pinsmith.knowledge import symptoms

        return symptoms.load()

    @cached_property
    def step_table(self) -> StepTable:
        """The steps that `check --deep` and `--smoke` run."""
        from pinsmith.knowledge import step_table

        return step_table.load()

    def variables(self, goal: Goal) -> set[str]:
        """Return the names of the environment variables that a Snapshot records for this goal."""
        names = {*self.machines.variables, *goal.env}
        for rule in self.rules:
            names.update(rule.env)
            for fix in rule.fixes:
                names.update(name for name, _ in fix.env)
        return names


def load_knowledge(shipped_rules: bool = True, own_rules: Iterable[Rule] = ()) -> Knowledge:
    """Read the rules and the tables. A user's rule replaces a shipped rule with the same id."""
    by_id = {}
    if shipped_rules:
        by_id = {rule.id: rule for rule in rules.shipped()}
    for rule in own_rules:
        by_id[rule.id] = rule
    return Knowledge(tuple(by_id.values()), torch.load(), machines.load())
