"""A Plan as text to commit or paste, which needs no pinsmith.

To add a format, write a module with `render(export) -> list[str]`, and add one line to FORMATS.
Add its name to `_EXPORTS` in cli/plan.py too. A test keeps the two lists equal.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from pinsmith.checks.case import Case
from pinsmith.commands.export import dockerfile, notebook, pep723, requirements, sh
from pinsmith.commands.export.model import Export
from pinsmith.planner.plan import Plan

FORMATS: dict[str, Callable[[Export], list[str]]] = {
    "sh": sh.render,
    "dockerfile": dockerfile.render,
    "notebook": notebook.render,
    "requirements": requirements.render,
    "pep723": pep723.render,
}


def render(
    format: str, plan: Plan, case: Case, installer: str, index_options: Iterable[tuple[str, str]] = ()
) -> str:
    """Write a plan in one of the FORMATS. `index_options` come from the user's requirements files."""
    lines = FORMATS[format](Export(plan, case, installer, tuple(index_options)))
    return "\n".join(lines).rstrip() + "\n"
