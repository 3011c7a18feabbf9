"""Find scripts that will not start: syntax errors, and imports that nothing provides."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator

from pinsmith.base import versions
from pinsmith.base.text import listed, normalise
from pinsmith.checks.finding import ERROR, WARNING, Finding, Skipped
from pinsmith.project.checks.review import Review, at
from pinsmith.project.script import Import, Script

MISSING_IMPORT = "missing-import"
_SYNTAX_ERROR = "syntax-error"


def check(review: Review) -> Iterator[Finding | Skipped]:
    """Report each script's syntax errors and missing imports."""
    if review.project.scripts and review.project.absent is None:
        yield Skipped(MISSING_IMPORT, "a saved image tells only of the modules of well-known packages")
    # These are reported as unmet requirements already.
    reported = {pin.name for pin, _ in review.binding_pins} - review.case.snapshot.packages.keys()
    for script in review.project.scripts.values():
        yield from _syntax_errors(review, script)
        yield from _missing_imports(review, script, reported)


def _syntax_errors(review: Review, script: Script) -> Iterator[Finding | Skipped]:
    image_python = versions.numbers(review.case.snapshot.python.version or "")[:2]
    for place, message in script.syntax_errors:
        if image_python > sys.version_info[:2]:
            reason = f"{place} is not Python {sys.version_info[0]}.{sys.version_info[1]} ({message})"
            yield Skipped(_SYNTAX_ERROR, f"{reason}; run pinsmith on the image's own Python to be sure")
            continue
        severity, scope = ERROR, "file"
        if place.cell:  # IPython accepts more than pinsmith can parse
            severity, scope = WARNING, "cell"
        what = f"syntax error: {message}"
        why = f"Nothing else in this {scope} was checked."
        yield at(place, Finding(_SYNTAX_ERROR, severity, ("python",), what, why, "correct that line"))


def _missing_imports(review: Review, script: Script, reported: set[str]) -> Iterator[Finding | Skipped]:
    unsure = []
    may_install = _may_install(review, script)
    for statement in _unprovided(review, script, reported):
        package = _package_of(review, statement.module)
        if may_install or (script.extends_path and package is None):
            unsure.append(statement.top)
        else:
            yield _finding(statement, package)
    if unsure:
        reason = f"{script.path} may get {listed(unsure)} from what is installed or fetched as it runs"
        yield Skipped(MISSING_IMPORT, reason)


def _unprovided(review: Review, script: Script, reported: set[str]) -> Iterator[Import]:
    """For each top-level module that neither the image nor the project has, the import that fails first."""
    seen = set()
    for statement in sorted(script.imports, key=lambda statement: statement.reach.deferred):
        if statement.reach.guarded or statement.reach.branch or statement.top in seen:
            continue
        if not _is_absent(review, statement):
            continue
        package = _package_of(review, statement.module)
        name = package or normalise(statement.top)
        if name not in reported and not _is_local(review, script, statement, package):
            seen.add(statement.top)
            yield statement


def _finding(statement: Import, package: str | None) -> Finding:
    shown = ".".join(statement.module.split(".")[:2])  # the first part may be a namespace that is there
    what = f"nothing installed provides the module {shown}"
    severity, why = ERROR, ""
    if statement.reach.deferred:
        severity, why = WARNING, "The function that imports it will fail when it is called."
    if package:
        subject, fix = package, f"install {package}"
    else:
        subject, fix = normalise(statement.top), f"install the package that has {shown}, or correct the name"
    return at(statement.place, Finding(MISSING_IMPORT, severity, (subject,), what, why, fix))


def _package_of(review: Review, module: str) -> str | None:
    """The package to install for a well-known module, or for one that Python has removed."""
    modules = review.case.knowledge.modules
    retired = modules.retired(module)
    if retired:
        return retired.distribution
    return modules.distribution_of(module)


def _is_local(review: Review, script: Script, statement: Import, package: str | None) -> bool:
    project = review.project
    if (script.path, statement) in project.local:
        return True
    if statement.top not in project.modules:
        return False
    # A file called `evaluate.py` in some other folder does not provide the library of that name.
    beside = os.path.join(os.path.dirname(script.path), f"{statement.top}.py")
    return package is None or script.extends_path or beside in project.scripts


def _is_absent(review: Review, statement: Import) -> bool:
    snapshot, absent = review.case.snapshot, review.project.absent
    if absent is not None and statement.module not in absent:
        return False
    retired = review.case.knowledge.modules.retired(statement.module)
    if retired:
        is_removed = versions.within(snapshot.python.version or "", f">={retired.python}")
        return is_removed and retired.distribution not in snapshot.packages
    if statement.top in ("", "__main__") or statement.top in sys.stdlib_module_names:
        return False
    if absent is not None:
        return True
    return _saved_image_lacks(review, statement)


def _saved_image_lacks(review: Review, statement: Import) -> bool:
    package = review.case.knowledge.modules.distribution_of(statement.module)
    if not package:
        return False
    # Forks and variants, such as opencv-python-headless, share a word with the package or the module.
    words = {package.partition("-")[0], normalise(statement.top)}
    return all(words.isdisjoint(name.split("-")) for name in review.case.snapshot.packages)


def _may_install(review: Review, script: Script) -> bool:
    """Whether something is still to be installed, which may bring any module along."""
    if script.installs or review.will_change(script.path):
        return True
    return any(file.requirements.is_open for file in review.installers(script.path))
