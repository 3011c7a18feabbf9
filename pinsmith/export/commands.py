"""The plan's steps as arguments for pip and for `uv pip`, for the formats that run them in order."""

from __future__ import annotations

from dataclasses import dataclass

from pinsmith.base import versions
from pinsmith.base.credentials import with_references
from pinsmith.export.model import Export
from pinsmith.index.pins import Pin
from pinsmith.output.quoting import comment, string
from pinsmith.planner.plan import Step

NO_DEPS = "The pins are exact and complete for that image, so no step resolves dependencies."


@dataclass(frozen=True)
class Invocation:
    comments: list[str]
    verb: str  # "install" or "uninstall"
    flags: list[str]  # that both installers know
    packages: list[list[str]]  # the words of each
    index: str | None

    @property
    def words(self) -> list[str]:
        return [*self.flags, *(word for package in self.packages for word in package)]


def of(export: Export) -> list[Invocation]:
    return [_command(export, number, step) for number, step in enumerate(export.plan.steps, 1)]


def _command(export: Export, number: int, step: Step) -> Invocation:
    names = set(step.names)
    comments = [comment(f"{number}. {step.title}")]
    for change in export.plan.changes:
        if change.name in names:
            move = " -> ".join(filter(None, [change.before, change.after]))
            comments.append(comment(f"- {change.name} {move}: {change.reason}"))
    flags = ["--break-system-packages"] * export.plan.before.python.externally_managed
    if step.removals:
        return Invocation(comments, "uninstall", flags, [[name] for name in step.removals], None)
    flags += ["--no-deps", *["--no-build-isolation"] * (not step.build_isolation)]
    flags += ["--force-reinstall"] * any(_looks_installed(export, pin) for pin in step.pins)
    if not step.index:
        flags += [f"--{name}={value}" if value else f"--{name}" for name, value in export.places]
    packages = [
        ["--editable", with_references(pin.url)]
        if _is_editable(pin) and pin.url
        else [with_references(str(pin))]
        for pin in step.pins
    ]
    return Invocation(comments, "install", flags, packages, step.index and with_references(step.index))


def _is_editable(pin: Pin) -> bool:
    return pin.editable and (pin.url or "").startswith("file:")


def _looks_installed(export: Export, pin: Pin) -> bool:
    """An installer leaves a damaged copy alone, and takes `2.10.0+cpu` for `2.10.0`."""
    installed = export.plan.before.packages.get(pin.name)
    return installed is not None and (
        bool(pin.url) or versions.satisfies(installed.version, versions.specifier(f"=={pin.version}"))
    )


def guard(export: Export) -> list[str]:
    """Python that stops unless this is the kind of image that the plan was made for."""
    lines = ["import sys", 'found = "Python %d.%d" % sys.version_info[:2]']
    planned = f"Python {export.python}"
    if export.kept_torch:
        planned += f", torch {export.kept_torch}"
        lines += [
            "from importlib.metadata import distributions",
            'found += ", torch " + next((each.version for each in distributions(name="torch")), "absent")',
        ]
    return [
        *lines,
        f"planned = {string(planned)}",
        'found == planned or sys.exit(f"This plan is for {planned}, but {sys.executable} has {found}.")',
    ]
