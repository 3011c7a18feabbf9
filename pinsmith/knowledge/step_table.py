"""What `check --deep` and `--smoke` run: profiles/tables/steps.toml, and the jobs in profiles/smoke/.

A smoke job does the real work of one stack, on a very small model.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place
from pinsmith.knowledge import stacks, toml
from pinsmith.knowledge.stacks import Stack

IMPORT, DEVICE, OPERATOR, SMOKE = "import", "device", "operator", "smoke"
_REFERENCE = re.compile(r"(?P<module>[^\W\d]\w*(?:\.[^\W\d]\w*)*)(?::(?P<name>[^\W\d]\w*))?")
_TINY, _PRETRAINED, _BOTH = "tiny", "pretrained", "both"


class AskedBy(Enum):
    """Who wants a step to pass."""

    TABLE = auto()  # steps.toml, for any image that has the package
    PROFILE = auto()
    REQUIREMENT = auto()  # the user named the package
    PROJECT = auto()  # the user's code has this import


@dataclass(frozen=True)
class DeepStep:
    """A piece of code that is run in the image, to see whether it works."""

    name: str
    kind: str
    code: str
    module: str = ""  # of an import
    when: tuple[str, ...] = ()  # requirements that installed packages match; the first is its subject
    after: tuple[str, ...] = ()  # steps that must have passed
    gpu: bool = False
    slow: bool = False  # it compiles or trains
    asked_by: AskedBy = AskedBy.TABLE
    is_certain: bool = True  # False for an import that the job may never run
    place: Place | None = None  # of the project's import
    shows: str = ""  # what a smoke step proves; `{how}` is where it ran


@dataclass(frozen=True)
class StepTable:
    """The table in profiles/tables/steps.toml."""

    env: dict[str, str]
    env_without_gpu: dict[str, str]
    gpu_modules: dict[str, tuple[str, ...]]  # module -> requirements that let it load without a GPU
    steps: tuple[DeepStep, ...]
    unset: tuple[str, ...]  # variables that the steps must not see
    host_troubles: tuple[str, ...]  # ids of symptoms.toml that are faults of the machine
    offline_errors: tuple[str, ...]  # what an import says when it cannot download
    stray_modules: tuple[str, ...]  # top-level names that are no part of a package's API
    download: str  # code that makes `link` lead to the files of `model`


def import_step(reference: str, when: tuple[str, ...] = (), asked_by: AskedBy = AskedBy.TABLE) -> DeepStep:
    """Make the step that imports `module` or `module:name`."""
    match = _REFERENCE.fullmatch(reference)
    if match is None:
        raise BadInput(
            f"imports: {shortened(reference, 80)!r} is not a module", 'Write "trl" or "trl:SFTTrainer".'
        )
    module, name = match["module"], match["name"]
    code = f"from {module} import {name}" if name else f"import {module}"
    return DeepStep(code, IMPORT, code, module, when, asked_by=asked_by)


@cache
def load() -> StepTable:
    """Read the shipped table."""
    table = toml.table_named("steps")
    steps = [import_step(reference, when) for reference, when in table.texts_by_key("imports").items()]
    for kind in (DEVICE, OPERATOR):
        for row in table.rows(kind):
            steps.append(_step(kind, row))
    return table.record(StepTable, steps=tuple(steps))


def _step(kind: str, row: toml.Table) -> DeepStep:
    gpu = row.flag("gpu")
    return DeepStep(
        row.required("name"), kind, row.required("code"), when=row.texts("when"), gpu=gpu, slow=gpu
    )


@dataclass(frozen=True)
class SmokeJob:
    """One stack's steps. Their code reads the variable `pretrained`, which the two methods set."""

    model: str  # the id on the Hub of a small real model
    _tiny: tuple[DeepStep, ...]
    _pretrained: tuple[DeepStep, ...]

    def on_tiny_model(self) -> list[DeepStep]:
        """Return the steps of `--smoke`. They build their model in code, and download nothing."""
        return [replace(step, code=f"pretrained = None\n{step.code}") for step in self._tiny]

    def on_real_model(self, folder: str) -> list[DeepStep]:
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
    """Return the smoke jobs of these stacks, or of the usual ones if there is none.

    A stack that another builds on is left out: llamafactory holds trl at a release whose own GRPO is broken.
    """
    chosen = job_stacks or stacks.usual()
    beneath = {name for stack in chosen for name in stack.builds_on}
    names = dict.fromkeys(stack.smoke for stack in chosen if stack.name not in beneath)
    return [load_job(name) for name in names]


@cache
def load_job(name: str) -> SmokeJob:
    """Read one of the shipped jobs."""
    table, shared = _smoke_file(name), _smoke_file("shared")
    table.allow("format", "pretrained", "shared", "setup", "step")
    parts = [shared.required(part) for part in ("start", *table.texts("shared"))]
    setup = "\n".join([*parts, table.text("setup")])
    tiny, pretrained = [], []
    for row in table.rows("step"):
        step, only = _smoke_step(row, setup), row.choice("only", (_TINY, _PRETRAINED, _BOTH), _BOTH)
        if only != _PRETRAINED:
            tiny.append(step)
        if only != _TINY:
            pretrained.append(step)
    return SmokeJob(table.required("pretrained"), tuple(tiny), tuple(pretrained))


def _smoke_file(name: str) -> toml.Table:
    return toml.load(os.path.join(toml.SHIPPED, "smoke", f"{name}.toml"))


def _smoke_step(row: toml.Table, setup: str) -> DeepStep:
    row.allow("name", "shows", "when", "after", "gpu", "only", "code")
    return DeepStep(
        row.required("name"),
        SMOKE,
        f"{setup}\n{row.required('code')}",
        when=row.texts("when"),
        after=row.texts("after"),
        gpu=row.flag("gpu"),
        slow=True,
        shows=row.required("shows"),
    )
