"""Make a repair last: find the lines that keep it, and print them or write them into the project."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.advice import Prose
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.errors import BadInput
from pinsmith.base.progress import Progress
from pinsmith.base.text import listed
from pinsmith.checks.graph import Graph
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.knowledge.rules import Fix
from pinsmith.output import console
from pinsmith.planner.plan import Plan
from pinsmith.requirements import editor, kinds, reader, toml_formats
from pinsmith.requirements.editor import CannotEdit, Verbatim
from pinsmith.requirements.model import RequirementSet
from pinsmith.session import uv_project
from pinsmith.session.context import Context
from pinsmith.session.uv_project import UvProject, shown

_REPAIR = Origin(OriginKind.FIX, "the repair")
_CONSTRAINTS = ("tool", "uv", "constraint-dependencies")
_DEPENDENCIES = ("project", "dependencies")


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


def show_or_save(plan: Plan, fix: Fix, context: Context, save: bool, progress: Progress) -> Kept:
    """Print the lines that keep a repair, to standard error. With `save`, write them into the project."""
    kept = record(plan, fix, context, save)
    for note in kept.notes:
        progress.tell(str(note))
    for warning in kept.warnings:  # `--quiet` must not hide that a repair was not saved
        console.warn(warning)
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
        changed = _write(lines, plan, file)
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
            lines.append(KeptLine(_line_for(requirement, plan), _REPAIR, is_addition))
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


@dataclass(frozen=True)
class ProjectFile:
    """Where a repair is kept."""

    path: str
    uv: UvProject | None = None  # if it is the pyproject.toml of a uv project

    def read(self) -> RequirementSet:
        """Return all that the file and its includes ask for."""
        written = RequirementSet()
        if self.uv is None:
            if os.path.isfile(self.path):
                reader.read_file(self.path, written)
            return written
        for path in self.uv.pyprojects():
            reader.read_file(shown(path), written)
            toml_formats.add_optional_limits(shown(path), written)
        return written


def project_file(context: Context, names: Collection[str]) -> ProjectFile:
    """Return the `-r` file, or else the pyproject.toml of a uv project, or else requirements.txt."""
    options = context.options
    if options.requirement_files:
        path = _file_that_names(names, context)
        if os.path.basename(path) == "pyproject.toml":
            return ProjectFile(path, uv_project.find(path))
        return ProjectFile(path)

    requirements = shown(os.path.join(context.project_root or ".", "requirements.txt"))
    project = uv_project.of_job(options.program, options.project)
    if project and (project.owns(context.snapshot.python.executable) or not os.path.exists(requirements)):
        return ProjectFile(shown(project.root / "pyproject.toml"), project)
    return ProjectFile(requirements)


def _file_that_names(names: Collection[str], context: Context) -> str:
    """Of several `-r` files, take the one that has a line for these packages already."""
    paths = context.options.requirement_files
    for requirement in (*context.requested.required, *context.requested.constraints):
        place = requirement.origin.place
        if requirement.name in names and place and place.file in paths:
            return place.file
    return paths[0]


@dataclass(frozen=True)
class KeptLine(Requirement):
    """One requirement that keeps a repair."""

    is_addition: bool  # nothing else brings the package in, so a constraint alone would not install it


def _write(lines: Sequence[KeptLine], plan: Plan, file: ProjectFile) -> list[str]:
    """Write the lines, and return the paths that changed. Raises CannotEdit with the reason.

    1. Refuse if one of the user's own lines does not accept the repair.
    2. Make the new text of each file in memory.
    3. Write the files whose text changed.
    """
    if os.path.exists(file.path) and not os.path.isfile(file.path):
        raise CannotEdit("it is not a regular file")
    if file.uv is None and kinds.kind_of(file.path) != kinds.PIP:
        raise CannotEdit("pinsmith writes only to a requirements file or a uv project")
    graph = Graph(plan.predicted)
    try:
        written = file.read()
        _refuse_to_overrule(written, lines, plan, graph)
        texts = _new_texts(lines, file, graph)
        changed = [original for original, text in texts.items() if text != original.text]
        if changed and written.has_hashes:
            raise CannotEdit("it has hashes, so compile it again with the line in its source file")
        for original in changed:
            original.write(texts[original])
    except BadInput as error:
        raise CannotEdit(error.message) from None
    except OSError as error:
        raise CannotEdit(error.strerror) from None
    return [original.path for original in changed]


def _refuse_to_overrule(written: RequirementSet, lines: Sequence[KeptLine], plan: Plan, graph: Graph) -> None:
    """Step 1. A package that moves only because a line's package does counts too."""
    moved = {change.name for change in plan.changes if change.before and change.after}
    kept = {line.name: line for line in lines}
    for requirement in (*written.required, *written.constraints):
        name = requirement.name
        if name not in kept and name not in moved:
            continue
        if graph.applies(requirement.parsed):
            _refuse_if_unmet(requirement, plan)
        elif name in kept and not versions.overlap(requirement.parsed.specifier, kept[name].parsed.specifier):
            raise CannotEdit(
                f"{requirement.origin} asks for {requirement.text} on other machines, "
                "so the new line needs a marker of your choice"
            )


def _refuse_if_unmet(requirement: Requirement, plan: Plan) -> None:
    package = plan.predicted.packages[requirement.name]
    if requirement.parsed.url:
        is_met = package.url is not None
    else:
        is_met = versions.satisfies(package.version, requirement.parsed.specifier)
    if not is_met:
        raise CannotEdit(
            f"{requirement.origin} asks for {requirement.text}, and the repair needs {package}. "
            "That pin is yours, so change it yourself"
        )


def _new_texts(lines: Sequence[KeptLine], file: ProjectFile, graph: Graph) -> dict[Verbatim, str]:
    """Step 2."""
    texts: dict[Verbatim, str] = {}
    for line in lines:
        path, key = _place_for(line, file)
        original = editor.read(path)
        text = texts.get(original, original.text)
        if key is None:
            texts[original] = editor.with_line(text, line.parsed, graph.applies)
        elif key == _DEPENDENCIES and not toml_formats.takes_dependencies(text, path):
            raise CannotEdit("it has no [project] dependencies that pinsmith could add to")
        else:
            texts[original] = editor.with_item(text, key, line.parsed, graph.applies)
    return texts


def _place_for(line: KeptLine, file: ProjectFile) -> tuple[str, editor.Key | None]:
    """Return the file for a line and, in TOML, the key of its list."""
    if file.uv is None:
        return file.path, None
    if line.parsed.extras or line.is_addition:
        return shown(file.uv.folder / "pyproject.toml"), _DEPENDENCIES
    return shown(file.uv.root / "pyproject.toml"), _CONSTRAINTS  # uv reads no member's constraints
