"""What every format is given."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from pinsmith.base.credentials import references, with_references, without_secrets
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.knowledge.torch import TORCH
from pinsmith.output.quoting import comment
from pinsmith.planner.plan import Plan

_PLACES = ("index-url", "extra-index-url", "find-links", "trusted-host", "no-index")


@dataclass(frozen=True)
class Export:
    plan: Plan
    case: Case
    installer: str  # "uv" or "pip"
    index_options: tuple[tuple[str, str], ...]

    @cached_property
    def after(self) -> Case:
        return replace(self.case, snapshot=self.plan.predicted, goal=self.plan.goal)

    @property
    def python(self) -> str:
        """As X.Y."""
        return self.plan.before.python.markers["python_version"]

    @property
    def kept_torch(self) -> str | None:
        torch = self.plan.before.packages.get(TORCH)
        is_kept = all(change.name != TORCH for change in self.plan.changes)
        return torch.version if torch and torch.version and is_kept else None

    @property
    def places(self) -> list[tuple[str, str]]:
        """The index options that say where packages come from."""
        return [(name, with_references(value)) for name, value in self.index_options if name in _PLACES]

    @property
    def variables(self) -> dict[str, str | None]:
        return without_secrets(self.plan.env)

    @property
    def referenced(self) -> list[str]:
        """The variables that hold the tokens of its URLs."""
        texts = [value for _, value in self.index_options]
        for step in self.plan.steps:
            texts += [step.index or "", *map(str, step.pins)]
        return sorted(set(references(with_references(" ".join(texts)))))

    def header(self) -> list[str]:
        """The first two lines hold no users' text: there, a comment can name the file's encoding."""
        plan = self.plan
        facts = [f"Python {self.python}", plan.before.python.markers.get("platform_machine", "")]
        facts += [gpu.name for gpu in (plan.predicted.hardware.gpus or ())[:1]]
        facts += [f"the image's torch {self.kept_torch}"] * bool(self.kept_torch)
        lines = ["Written by `pinsmith plan`. It needs no pinsmith.", ""]
        lines += [f"Planned for {listed(filter(None, facts))}."]
        lines += [f"It installs {plan.goal.profile}."] * bool(plan.goal.profile)
        lines += [f"Side effect: {finding.what}." for finding in plan.side_effects]
        secrets = sorted({*self.referenced, *(plan.env.keys() - self.variables.keys())})
        if secrets:
            lines.append(f"Secrets are not written here: set {listed(secrets, len(secrets))} yourself.")
        return list(map(comment, lines))
