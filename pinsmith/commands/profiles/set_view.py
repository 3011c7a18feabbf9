"""A proven set as a file, as one sentence, and as JSON."""

from __future__ import annotations

from typing import Any

from pinsmith.base.text import listed
from pinsmith.knowledge.proven import EMPTY, ProvenSet
from pinsmith.knowledge.toml import FORMAT
from pinsmith.knowledge.torch import TORCH
from pinsmith.output import toml

_HEADER = "# Written by `pinsmith profiles certify`, after the job passed. Do not edit it."


def as_toml(proven: ProvenSet) -> str:
    """Return the file that `knowledge/proven.py` reads."""
    facts = {
        "format": FORMAT,
        "day": proven.day,
        "python": proven.python,
        "device": proven.device,
        "torch_stands_in_for": proven.torch_stands_in_for or None,
        "fingerprint": proven.fingerprint or None,
        "loaded": proven.loaded,
        "jobs": proven.jobs,
    }
    lines = [_HEADER, *toml.pairs(facts)]
    tables = {"skipped": dict(proven.skipped), "torch": proven.torch, "packages": proven.packages}
    for name, table in tables.items():
        lines += toml.section(f"[{name}]", table)
    return "\n".join(lines) + "\n"


def summary(proven: ProvenSet) -> str:
    """Say when and on what the set was proven, and by which jobs."""
    setting = [f"Python {proven.python}"]
    if TORCH in proven.torch:
        stand_in = f" in place of {proven.torch_stands_in_for}" if proven.torch_stands_in_for else ""
        setting.append(f"torch {proven.torch[TORCH]}{stand_in}")
    start = "an empty image" if proven.start == EMPTY else proven.start
    jobs = listed(proven.jobs, len(proven.jobs)) or "imports only"
    return f"{proven.day} from {start} ({', '.join([*setting, proven.device])}): {jobs}"


def as_json(proven: ProvenSet) -> dict[str, Any]:
    """Return all but the versions of the packages, which are in the file."""
    return {
        "start": proven.start,
        "day": str(proven.day),
        "python": proven.python,
        "device": proven.device,
        "torch": proven.torch.get(TORCH),
        "torch_stands_in_for": proven.torch_stands_in_for or None,
        "imports_only": not proven.jobs,
        "loaded": list(proven.loaded),
        "jobs": list(proven.jobs),
        "skipped": [{"check": name, "reason": reason} for name, reason in proven.skipped],
    }
