"""Ask PyTorch's index, or the user's mirror of it, for one build of torch or of a companion."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pinsmith.errors import OperationFailed
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner.plan import Pin
from pinsmith.planner.sources import Sources
from pinsmith.uv import Unsatisfiable


@dataclass(frozen=True)
class Lookup:
    """What the pinned index said."""

    pin: Pin | None = None
    trouble: str = ""  # what to tell the user if its package is not the one that is taken
    has_failed: bool = False  # it gave no answer, so it may well have the package


def labelled(name: str, wanted: str, label: str) -> str:
    """The requirement with its build, as in `torch==2.10.0+cu128`. Only an exact one can name a build."""
    is_exact = wanted.startswith("==") and "*" not in wanted
    return f"{name}{wanted}+{label}" if is_exact and label else name + wanted


def look_up(sources: Sources, name: str, wanted: str, label: str) -> Lookup:
    """Find the package on the index for this build."""
    if not sources.torch_index or not label:
        return Lookup()
    index = sources.torch_index.replace("{build}", label)
    if not sources.web.serves(index, TORCH):
        return Lookup(trouble=f"{index} cannot be reached", has_failed=True)
    missing = f"{index} has no {name}{wanted}"
    try:
        pin = sources.resolver.alone([labelled(name, wanted, label)], index)[name]
    except (Unsatisfiable, OperationFailed):  # it answers 403 for what it lacks
        return Lookup(trouble=missing)
    return Lookup(replace(pin, index=index if "+" in pin.version else None), missing)
