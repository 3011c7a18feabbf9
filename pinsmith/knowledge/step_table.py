"""What `check --deep` runs: profiles/tables/steps.toml. The steps that `--smoke` adds are in smoke.py."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.knowledge import toml

IMPORT, DEVICE, OPERATOR, SMOKE = "import", "device", "operator", "smoke"
_REFERENCE = re.compile(r"(?P<module>[^\W\d]\w*(?:\.[^\W\d]\w*)*)(?::(?P<name>[^\W\d]\w*))?")


class AskedBy(Enum):
    """Who wants a step to pass."""

    TABLE = auto()  # steps.toml, for any image that has the package
    PROFILE = auto()
    REQUIREMENT = auto()  # the user named the package
    PROJECT = auto()  # the user's code has this import


@dataclass(frozen=True)
class Step:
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
    place: str = ""  # of the project's import, such as "train.py:3"
    shows: str = ""  # what a smoke step proves; `{how}` is where it ran


@dataclass(frozen=True)
class StepTable:
    """The table in profiles/tables/steps.toml."""

    env: dict[str, str]
    env_without_gpu: dict[str, str]
    gpu_modules: dict[str, tuple[str, ...]]  # module -> requirements that let it load without a GPU
    steps: tuple[Step, ...]
    unset: tuple[str, ...]  # variables that the steps must not see
    host_troubles: tuple[str, ...]  # ids of symptoms.toml that are faults of the machine
    offline_errors: tuple[str, ...]  # what an import says when it cannot download
    stray_modules: tuple[str, ...]  # top-level names that are no part of a package's API
    download: str  # code that makes `link` lead to the files of `model`


def import_step(reference: str, when: tuple[str, ...] = (), asked_by: AskedBy = AskedBy.TABLE) -> Step:
    """Make the step that imports `module` or `module:name`."""
    match = _REFERENCE.fullmatch(reference)
    if match is None:
        raise BadInput(
            f"imports: {shortened(reference, 80)!r} is not a module", 'Write "trl" or "trl:SFTTrainer".'
        )
    module, name = match["module"], match["name"]
    code = f"from {module} import {name}" if name else f"import {module}"
    return Step(code, IMPORT, code, module, when, asked_by=asked_by)


@cache
def load() -> StepTable:
    """Read the shipped table."""
    table = toml.table_named("steps")
    imports, gpu_modules = table.table("imports"), table.table("gpu_modules")
    steps = [import_step(reference, imports.texts(reference)) for reference in imports.data]
    for kind in (DEVICE, OPERATOR):
        for row in table.rows(kind):
            steps.append(_step(kind, row))
    return StepTable(
        env=table.table("env").data,
        env_without_gpu=table.table("env_without_gpu").data,
        gpu_modules={module: gpu_modules.texts(module) for module in gpu_modules.data},
        steps=tuple(steps),
        unset=table.texts("unset"),
        host_troubles=table.texts("host_troubles"),
        offline_errors=table.texts("offline_errors"),
        stray_modules=table.texts("stray_modules"),
        download=table.required("download"),
    )


def _step(kind: str, row: toml.Table) -> Step:
    gpu = row.flag("gpu")
    return Step(row.required("name"), kind, row.required("code"), when=row.texts("when"), gpu=gpu, slow=gpu)
