"""The plan's steps as arguments for pip and for `uv pip`, for the formats that run them in order."""

from __future__ import annotations

from dataclasses import dataclass

from pinsmith.base import versions
from pinsmith.base.credentials import with_references
from pinsmith.commands.export.model import Export
from pinsmith.index.pins import Pin
from pinsmith.output.quoting import comment, string
from pinsmith.planner.plan import Step

NO_DEPS = "The pins are exact and complete for that image, so no step resolves dependencies."


@dataclass(frozen=True)
class Invocation:
    """One step of the plan, as one run of an installer."""

    comments: list[str]
    verb: str  # "install" or "uninstall"
    flags: list[str]  # only those that both installers know
    packages: list[list[str]]  # the arguments for each package
    index: str | None

    @property
    def words(self) -> list[str]:
        """All arguments after the verb, except the index."""
        words = list(self.flags)
        for package in self.packages:
            words += package
        return words


def invocations(export: Export) -> list[Invocation]:
    """Return one Invocation for each step of the plan, in order."""
    return [_invocation(export, number, step) for number, step in enumerate(export.plan.steps, 1)]


def _invocation(export: Export, number: int, step: Step) -> Invocation:
    comments = _comments(export, number, step)
    flags = []
    if export.plan.before.python.externally_managed:
        flags.append("--break-system-packages")
    if step.removals:
        return Invocation(comments, "uninstall", flags, [[name] for name in step.removals], None)
    flags += _install_flags(export, step)
    packages = [_arguments(pin) for pin in step.pins]
    index = with_references(step.index) if step.index else None
    return Invocation(comments, "install", flags, packages, index)


def _comments(export: Export, number: int, step: Step) -> list[str]:
    """The step's title, and the reason for each of its changes."""
    names = set(step.names)
    comments = [comment(f"{number}. {step.title}")]
    for change in export.plan.changes:
        if change.name in names:
            move = " -> ".join(version for version in (change.before, change.after) if version)
            comments.append(comment(f"- {change.name} {move}: {change.reason}"))
    return comments


def _install_flags(export: Export, step: Step) -> list[str]:
    flags = ["--no-deps"]
    if not step.build_isolation:
        flags.append("--no-build-isolation")
    if any(_looks_installed(export, pin) for pin in step.pins):
        flags.append("--force-reinstall")
    if not step.index:
        for name, value in export.places:
            flags.append(f"--{name}={value}" if value else f"--{name}")
    return flags


def _arguments(pin: Pin) -> list[str]:
    if pin.editable and pin.url and pin.url.startswith("file:"):
        return ["--editable", with_references(pin.url)]
    return [with_references(str(pin))]


def _looks_installed(export: Export, pin: Pin) -> bool:
    """An installer leaves a damaged copy alone, and takes `2.10.0+cpu` for `2.10.0`."""
    installed = export.plan.before.packages.get(pin.name)
    if installed is None:
        return False
    if pin.url:
        return True
    return versions.satisfies(installed.version, versions.specifier(f"=={pin.version}"))


def guard(export: Export) -> list[str]:
    """Return Python code that stops unless it runs in the kind of image that the plan was made for."""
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
