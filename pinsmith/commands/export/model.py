"""What every format is given."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from pinsmith.base.credentials import references, with_references, without_secrets
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.knowledge.torch import TORCH
from pinsmith.output.quotes import comment
from pinsmith.planner.plan import Plan

_PLACES = ("index-url", "extra-index-url", "find-links", "trusted-host", "no-index")


@dataclass(frozen=True)
class Export:
    """A Plan, and the facts about it that the formats share."""

    plan: Plan
    case: Case
    installer: str  # "uv" or "pip"
    index_options: tuple[tuple[str, str], ...]

    @cached_property
    def after(self) -> Case:
        """The Case of the image as the plan leaves it."""
        return replace(self.case, snapshot=self.plan.predicted, goal=self.plan.goal)

    @property
    def python(self) -> str:
        """The version of Python, as X.Y."""
        return self.plan.before.python.markers["python_version"]

    @property
    def kept_torch(self) -> str | None:
        """The version of the image's torch, if the plan keeps it."""
        torch = self.plan.before.packages.get(TORCH)
        if torch is None or any(change.name == TORCH for change in self.plan.changes):
            return None
        return torch.version or None

    @property
    def places(self) -> list[tuple[str, str]]:
        """The index options that say where packages come from."""
        return [(name, with_references(value)) for name, value in self.index_options if name in _PLACES]

    @property
    def variables(self) -> dict[str, str | None]:
        """The plan's variables, without the secret ones."""
        return without_secrets(self.plan.env)

    @property
    def referenced(self) -> list[str]:
        """The names of the variables that hold the tokens in the plan's URLs."""
        texts = [value for _, value in self.index_options]
        for step in self.plan.steps:
            texts += [step.index or "", *map(str, step.pins)]
        return sorted(set(references(with_references(" ".join(texts)))))

    def header(self) -> list[str]:
        """Return the comments that open every export."""
        plan = self.plan
        # No user's text may be in the first two lines: there, a comment can name the file's encoding.
        lines = ["Written by `pinsmith plan`. It needs no pinsmith.", ""]
        lines.append(f"Planned for {listed(self._image_facts())}.")
        if plan.goal.profile:
            lines.append(f"It installs {plan.goal.profile}.")
        for finding in plan.side_effects:
            lines.append(f"Side effect: {finding.what}.")
        secrets = sorted({*self.referenced, *(plan.env.keys() - self.variables.keys())})
        if secrets:
            lines.append(f"Secrets are not written here: set {listed(secrets, len(secrets))} yourself.")
        return [comment(line) for line in lines]

    def _image_facts(self) -> list[str]:
        facts = [f"Python {self.python}"]
        machine = self.plan.before.python.markers.get("platform_machine")
        if machine:
            facts.append(machine)
        gpus = self.plan.predicted.hardware.gpus
        if gpus and gpus[0].name:
            facts.append(gpus[0].name)
        if self.kept_torch:
            facts.append(f"the image's torch {self.kept_torch}")
        return facts
