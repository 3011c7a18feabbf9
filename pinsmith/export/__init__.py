"""A Plan as something to commit or paste, which needs no pinsmith. A format is a module with `render`."""

from __future__ import annotations

import importlib
from collections.abc import Iterable

from pinsmith.checks.case import Case
from pinsmith.export.model import Export
from pinsmith.planner.plan import Plan


def render(
    format: str, plan: Plan, case: Case, installer: str, index_options: Iterable[tuple[str, str]] = ()
) -> str:
    """`index_options` are those of the user's requirements files, which their settings do not hold."""
    module = importlib.import_module(f"{__name__}.{format}")
    return "\n".join(module.render(Export(plan, case, installer, tuple(index_options)))).rstrip() + "\n"
