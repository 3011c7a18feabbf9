"""Make a repair last: find the lines that keep it, and print them or write them into the project."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.advice import Prose
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.progress import Progress
from pinsmith.base.text import listed
from pinsmith.checks.graph import Graph
from pinsmith.knowledge.rules import Fix
from pinsmith.output import console
from pinsmith.planner.plan import Plan
from pinsmith.repair import saving
from pinsmith.repair.saving import KeptLine, ProjectFile, project_file
from pinsmith.requirements.editor import CannotEdit
from pinsmith.session.context import Context


@dataclass(frozen=True)
class Kept:
    """The lines that keep a repair, and what became of them."""

    lines: tuple[str, ...] = ()
    files: tuple[str, ...] = ()  # the files that hold them; none if they were not saved
    notes: tuple[Prose, ...] = ()
    warnings: tuple[str, ...] = ()  # the ways in which the repair will be lost


def lines_to_keep(plan: Plan, fix: Fix) -> list[str]:
    """Return the requirements with which a fresh install makes the same repair."""
    return [line.text for line in _lines(plan, fix)]


def keep(plan: Plan, fix: Fix, context: Context, save: bool, progress: Progress) -> Kept:
    """Print the lines that keep a repair, to standard error. With `save`, write them into the project."""
    kept = record(plan, fix, context, save)
    for note in kept.notes:
        progress.tell(str(note))
    for warning in kept.warnings:  # `--quiet` must not hide that a repair was not saved
        console.say(warning, "warning", label="warning", indent=console.INDENT, stream=sys.stderr)
    return kept


def record(plan: Plan, fix: Fix, context: Context, save: bool) -> Kept:
    """With `save`, write the lines into the project. Return what to tell the user.

    A file that cannot be changed gives a warning and no error, since the image is repaired all the same.
    """
    lines = _lines(plan, fix)
    kept = Kept(tuple(line.text for line in lines), warnings=_beyond_requirements(fix))
    if not lines:
        return kept
    file = project_file(context, [line.name for line in lines])
    if not save:
        return replace(kept, notes=_how_to_keep(lines, file))

    is_new = not os.path.exists(file.path)
    try:
        changed = saving.save(lines, plan, file)
    except CannotEdit as error:
        warning = f"The repair was not saved in {file.path}: {error}. It needs {listed(kept.lines, 99)}."
        return replace(kept, warnings=(warning, *kept.warnings))
    notes = _what_was_saved(listed(kept.lines, 99), file, changed, is_new)
    return replace(kept, files=tuple(changed or [file.path]), notes=notes)


def _lines(plan: Plan, fix: Fix) -> list[KeptLine]:
    graph = Graph(plan.predicted)
    roots = [(name, "") for name in plan.predicted.packages]
    brought_in = {dependency.name for dependency in graph.walk(roots)}
    lines = []
    for requirement in fix.install:
        name = versions.name_in(requirement)
        if name in plan.predicted.packages:
            is_addition = name not in plan.before.packages and name not in brought_in
            lines.append(KeptLine(_line_for(requirement, plan), is_addition))
    return lines


def _line_for(requirement: str, plan: Plan) -> str:
    """A package that went back gets a cap. Any other gets a pin, since a newer release was not tried."""
    parsed = versions.requirement(requirement)
    if parsed is None or parsed.url:
        return strip_credentials(requirement)
    name = versions.name_in(requirement)
    before, after = plan.before.packages.get(name), plan.predicted.packages[name]
    operator = "=="
    if before and not versions.satisfies(before.version, versions.specifier(f"<={after.public_version}")):
        operator = "<="
    extras = f"[{','.join(sorted(parsed.extras))}]" if parsed.extras else ""
    return f"{name}{extras}{operator}{after.public_version}"


def _beyond_requirements(fix: Fix) -> tuple[str, ...]:
    """Name the parts of a fix that no requirement can express."""
    warnings = []
    if fix.remove:
        warnings.append(
            f"A requirement cannot remove a package. Take {listed(fix.remove, 99)} out of your "
            "requirements or your image, or uninstall it in your startup script."
        )
    if fix.env:
        warnings.append(
            f"A requirement cannot change a variable. In your startup script, {Fix(env=fix.env)}."
        )
    return tuple(warnings)


def _how_to_keep(lines: list[KeptLine], file: ProjectFile) -> tuple[str, ...]:
    if file.uv is None:
        rows = [f"To keep the repair, put this in {file.path} (--save does that):"]
        rows += [f"  {line.text}" for line in lines]
        return tuple(rows)
    rows = [
        f"`uv run` and `uv sync` undo the repair. To keep it, add this to {file.path} (--save does that):"
    ]
    for line in lines:
        where = "[project] dependencies" if line.is_addition else "[tool.uv] constraint-dependencies"
        rows.append(f'  "{line.text}" in {where}')
    return tuple(rows)


def _what_was_saved(lines: str, file: ProjectFile, changed: list[str], is_new: bool) -> tuple[str, ...]:
    if is_new:
        return (f"Created {file.path} with {lines}. Install from it at each cold start.",)
    notes = [f"Saved {lines} in {listed(changed)}." if changed else f"{file.path} already keeps {lines}."]
    if file.uv and file.uv.has_lock:
        notes.append(
            "Run `uv lock`, and commit uv.lock. A plain `uv run` updates that file itself. "
            "Until then, `--frozen` puts the old versions back and `--locked` stops."
        )
    return tuple(notes)
