"""A Plan as text to commit or paste, which needs no pinsmith.

To add a format, write a function from an Export to its lines, and add one line to FORMATS.
Add its name to `_EXPORTS` in cli/plan.py too. A test keeps the two lists equal.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from pinsmith.checks.case import Case
from pinsmith.commands.export import pin_lists, scripts
from pinsmith.commands.export.model import Export
from pinsmith.planner.plan import Plan

FORMATS: dict[str, Callable[[Export], list[str]]] = {
    "sh": scripts.shell_script,
    "dockerfile": scripts.dockerfile,
    "notebook": scripts.notebook_cell,
    "requirements": pin_lists.requirements_file,
    "pep723": pin_lists.script_header,
}


def render(
    format: str, plan: Plan, case: Case, installer: str, index_options: Iterable[tuple[str, str]] = ()
) -> str:
    """Write a plan in one of the FORMATS. `index_options` come from the user's requirements files."""
    lines = FORMATS[format](Export(plan, case, installer, tuple(index_options)))
    return "\n".join(lines).rstrip() + "\n"
