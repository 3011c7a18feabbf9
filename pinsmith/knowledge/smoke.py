"""The smoke jobs in profiles/smoke/. Each does the real work of one stack, on a very small model."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from pinsmith.knowledge import stacks, toml
from pinsmith.knowledge.stacks import Stack
from pinsmith.knowledge.step_table import SMOKE, Step

_TINY, _PRETRAINED, _BOTH = "tiny", "pretrained", "both"


@dataclass(frozen=True)
class SmokeJob:
    """One stack's steps. Their code reads the variable `pretrained`, which the two methods set."""

    model: str  # the id on the Hub of a small real model
    _tiny: tuple[Step, ...]
    _pretrained: tuple[Step, ...]

    def on_tiny_model(self) -> list[Step]:
        """Return the steps of `--smoke`. They build their model in code, and download nothing."""
        return [replace(step, code=f"pretrained = None\n{step.code}") for step in self._tiny]

    def on_real_model(self, folder: str) -> list[Step]:
        """Return the steps of `profiles certify`. `folder` holds a download of `model`."""
        return [
            replace(
                step,
                name=f"{step.name}-{_PRETRAINED}",
                code=f"pretrained = {folder!r}\n{step.code}",
                after=tuple(f"{name}-{_PRETRAINED}" for name in step.after),
                shows=f"{step.shows} (with {self.model})",
            )
            for step in self._pretrained
        ]


def jobs_for(job_stacks: Sequence[Stack]) -> list[SmokeJob]:
    """Return the jobs of these stacks, or of the usual ones if there is none.

    A stack that another builds on is left out: llamafactory holds trl at a release whose own GRPO is broken.
    """
    chosen = job_stacks or stacks.usual()
    beneath = {name for stack in chosen for name in stack.builds_on}
    names = dict.fromkeys(stack.smoke for stack in chosen if stack.name not in beneath)
    return [load(name) for name in names]


@cache
def load(name: str) -> SmokeJob:
    """Read one of the shipped jobs."""
    table, shared = _file(name), _file("shared")
    table.allow("format", "pretrained", "shared", "setup", "step")
    parts = [shared.required(part) for part in ("start", *table.texts("shared"))]
    setup = "\n".join([*parts, table.text("setup")])
    tiny, pretrained = [], []
    for row in table.rows("step"):
        step, only = _step(row, setup), row.choice("only", (_TINY, _PRETRAINED, _BOTH), _BOTH)
        if only != _PRETRAINED:
            tiny.append(step)
        if only != _TINY:
            pretrained.append(step)
    return SmokeJob(table.required("pretrained"), tuple(tiny), tuple(pretrained))


def _file(name: str) -> toml.Table:
    return toml.load(os.path.join(toml.SHIPPED, "smoke", f"{name}.toml"))


def _step(row: toml.Table, setup: str) -> Step:
    row.allow("name", "shows", "when", "after", "gpu", "only", "code")
    return Step(
        row.required("name"),
        SMOKE,
        f"{setup}\n{row.required('code')}",
        when=row.texts("when"),
        after=row.texts("after"),
        gpu=row.flag("gpu"),
        slow=True,
        shows=row.required("shows"),
    )
