"""Scripts that will not start: syntax errors, and imports that nothing provides."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator

from pinsmith.base import versions
from pinsmith.base.text import listed, normalise
from pinsmith.checks.finding import ERROR, WARNING, Finding, Skipped
from pinsmith.knowledge import modules
from pinsmith.project.checks.review import Review, at
from pinsmith.project.script import Script

MISSING_IMPORT = "missing-import"


def check(review: Review) -> Iterator[Finding | Skipped]:
    if review.project.scripts and review.project.absent is None:
        yield Skipped(MISSING_IMPORT, "a saved image tells only of the modules of well-known packages")
    reported = {  # as unmet requirements
        requirement.name
        for requirements_file in review.project.requirements_files
        if requirements_file.is_binding
        for requirement in review.applying(requirements_file.requirements.required)
        if requirement.name not in review.case.snapshot.packages
    }
    for script in review.project.scripts.values():
        yield from _syntax(review, script)
        yield from _missing(review, script, reported)


def _syntax(review: Review, script: Script) -> Iterator[Finding | Skipped]:
    image = versions.numbers(review.case.snapshot.python.version or "")[:2]
    for place, message in script.syntax_errors:
        if image > sys.version_info[:2]:
            reason = f"{place} is not Python {sys.version_info[0]}.{sys.version_info[1]} ({message})"
            yield Skipped("syntax-error", f"{reason}; run pinsmith on the image's own Python to be sure")
            continue
        # IPython accepts more than can be told here.
        severity, scope = (WARNING, "cell") if place.cell else (ERROR, "file")
        why = f"Nothing else in this {scope} was checked."
        yield at(
            place,
            Finding(
                "syntax-error", severity, ("python",), f"syntax error: {message}", why, "correct that line"
            ),
        )


def _missing(review: Review, script: Script, reported: set[str]) -> Iterator[Finding | Skipped]:
    project, seen = review.project, set()
    unsure: list[str] = []
    may_arrive = _may_arrive(review, script)
    for statement in sorted(script.imports, key=lambda each: each.reach.deferred):
        module, top = statement.module, statement.module.partition(".")[0]
        if statement.reach.guarded or statement.reach.branch or top in seen or not _is_absent(review, module):
            continue
        retired = modules.retired(module)
        package = retired.distribution if retired else modules.distribution_of(module)
        name = package or normalise(top)
        # A file called `evaluate.py` in some other folder does not provide the library.
        is_local = top in project.modules and (
            package is None or script.extends_path or _is_beside(review, script, top)
        )
        if is_local or name in reported or (script.path, statement) in project.local:
            continue
        seen.add(top)
        if may_arrive or (script.extends_path and package is None):
            unsure.append(top)
            continue
        shown = ".".join(module.split(".")[:2])  # the first part may be a namespace that is there
        finding = Finding(
            MISSING_IMPORT,
            WARNING if statement.reach.deferred else ERROR,
            (name,),
            f"nothing installed provides the module {shown}",
            "The function that imports it will fail when it is called." if statement.reach.deferred else "",
            f"install {package}" if package else f"install the package that has {shown}, or correct the name",
        )
        yield at(statement.place, finding)
    if unsure:
        yield Skipped(
            MISSING_IMPORT,
            f"{script.path} may get {listed(unsure)} from what is installed or fetched as it runs",
        )


def _is_beside(review: Review, script: Script, top: str) -> bool:
    return os.path.join(os.path.dirname(script.path), f"{top}.py") in review.project.scripts


def _is_absent(review: Review, module: str) -> bool:
    top, snapshot, absent = module.partition(".")[0], review.case.snapshot, review.project.absent
    retired = modules.retired(module)
    if retired:
        is_gone = versions.within(snapshot.python.version or "", f">={retired.python}")
        return (
            is_gone and retired.distribution not in snapshot.packages and (absent is None or module in absent)
        )
    if not top or top in sys.stdlib_module_names or top == "__main__":
        return False
    if absent is not None:
        return module in absent
    package = modules.distribution_of(module)
    # Forks and variants, such as opencv-python-headless, have names that start alike.
    stem = (package or "").partition("-")[0]
    return bool(package) and not any(
        stem in name.split("-") or normalise(top) in name.split("-") for name in snapshot.packages
    )


def _may_arrive(review: Review, script: Script) -> bool:
    """Whether something is still to be installed, which may bring any module along."""
    asked = [each.requirements for each in review.installers(script.path)]
    return script.installs or any(each.is_open for each in asked) or bool(review.will_change(script.path))
