"""Find scripts that will not start: syntax errors, and imports that nothing provides."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.text import listed, normalise
from pinsmith.builds.faults import at
from pinsmith.checks.finding import ERROR, WARNING, Finding, Skipped, installing
from pinsmith.knowledge.requirement import Requirement
from pinsmith.project.lints.review import Review
from pinsmith.project.script import Import, Script

MISSING_IMPORT = "missing-import"
_SYNTAX_ERROR = "syntax-error"


def check(review: Review) -> Iterator[Finding | Skipped]:
    """Report each script's syntax errors and missing imports."""
    if review.project.scripts and review.project.absent is None:
        yield Skipped(MISSING_IMPORT, "a saved image tells only of the modules of well-known packages")
    # These are reported as unmet requirements already.
    asked = [*(pin for pin, _ in review.binding_pins), *review.applying(review.case.goal.requirements)]
    reported = {requirement.name for requirement in asked} - review.case.snapshot.packages.keys()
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
    if review.running.files[script.path].guarded:
        return
    unsure = []
    for statement in _unprovided(review, script):
        requirement = review.providers.requirement_for(statement.module, str(statement.place))
        if requirement and requirement.name in reported:
            continue
        if is_missing(review, script, statement) and not _comes_with_space(review, requirement):
            yield _with_doubt(review, script, _finding(review, statement, requirement))
        else:
            unsure.append(statement.top)
    if unsure:
        reason = f"{script.path} may get {listed(unsure)} from what is installed or fetched as it runs"
        yield Skipped(MISSING_IMPORT, reason)


def _comes_with_space(review: Review, requirement: Requirement | None) -> bool:
    """Return whether the project is a Space whose build is still to come, and installs this package."""
    project, platform = review.project, review.case.platform
    if not (requirement and project.space and project.expects_install) or (platform and platform.is_space):
        return False
    sdk = project.space.settings["sdk"].value
    return requirement.name in review.case.knowledge.modules.space_installs.get(sdk, ())


def _with_doubt(review: Review, script: Script, finding: Finding) -> Finding:
    """A script that was only found in a folder may be meant for an install that the project offers."""
    project = review.project
    if not project.expects_install or project.entries.get(script.path):
        return finding
    offer = review.providers.offers.get(finding.subjects[0])
    if offer:
        return replace(finding, severity=WARNING, why=f"The project installs it only with {offer}.")
    for file in review.expected_files(script.path):
        if review.brings_unknown(file):
            return replace(finding, severity=WARNING, why=f"It may come with what {file.path} installs.")
    return finding


def _unprovided(review: Review, script: Script) -> Iterator[Import]:
    """For each top-level module that neither the image nor the project has, the import that fails first."""
    seen = set()
    for statement in sorted(script.imports, key=lambda statement: statement.reach.deferred):
        if statement.reach.guarded or statement.reach.branch or statement.top in seen:
            continue
        if is_absent(review, statement.module) and not is_local(review, script, statement):
            seen.add(statement.top)
            yield statement


def _finding(review: Review, statement: Import, requirement: Requirement | None) -> Finding:
    shown = ".".join(statement.module.split(".")[:2])  # the first part may be a namespace that is there
    what = f"nothing installed provides the module {shown}"
    severity, why = ERROR, ""
    if statement.reach.deferred:
        severity, why = WARNING, "The function that imports it will fail when it is called."
    if requirement is None and review.providers.allowed:
        requirement = review.providers.allowed[0]
    if requirement:
        subject, fix = requirement.name, installing(strip_credentials(requirement.text))
    else:
        subject, fix = normalise(statement.top), f"install the package that has {shown}, or correct the name"
    finding = Finding(MISSING_IMPORT, severity, (subject,), what, why, fix, may_still_run=review.extends_path)
    return at(statement.place, finding)


def is_missing(review: Review, script: Script, statement: Import) -> bool:
    """Return whether an import finds no module: not in the image, not in the project, and none to come."""
    if not is_absent(review, statement.module) or is_local(review, script, statement):
        return False
    if may_install(review, script):
        return False
    return not script.extends_path or review.providers.listed_for(statement.module) is not None


def may_find_more(review: Review, script: Script) -> bool:
    """Return whether a script may find modules that pinsmith does not see."""
    return review.extends_path or may_install(review, script)


def is_local(review: Review, script: Script, statement: Import) -> bool:
    """Return whether an import is of the project's own code."""
    project = review.project
    if (script.path, statement) in project.local:
        return True
    if statement.top not in project.modules:
        return False
    # A file called `evaluate.py` in some other folder does not provide the library of that name.
    beside = os.path.join(os.path.dirname(script.path), f"{statement.top}.py")
    is_listed = review.providers.listed_for(statement.module) is not None
    return not is_listed or script.extends_path or beside in project.scripts


def is_standard(module: str) -> bool:
    """Return whether Python itself has the module."""
    top = module.partition(".")[0]
    return top in ("", "__main__") or top in sys.stdlib_module_names


def is_absent(review: Review, module: str) -> bool:
    """Return whether the image is known to lack a module."""
    snapshot, absent = review.case.snapshot, review.project.absent
    if snapshot.is_partial or (absent is not None and module not in absent):
        return False
    retired = review.case.knowledge.modules.retired(module)
    if retired:
        is_removed = versions.within(snapshot.python.version or "", f">={retired.python}")
        return is_removed and retired.distribution not in snapshot.packages
    if is_standard(module):
        return False
    if absent is not None:
        # A package that has lost its files still provides the module. The gate has it installed again.
        lost = [package.lost_file for package in snapshot.packages.values() if package.lost_file]
        return not any(re.split(r"[/.]", file)[0] == module.partition(".")[0] for file in lost)
    return _saved_image_lacks(review, module)


def _saved_image_lacks(review: Review, module: str) -> bool:
    package = review.case.knowledge.modules.distribution_of(module)
    if not package:
        return review.providers.is_declared_and_missing(module)
    # Forks and variants, such as opencv-python-headless, share a word with the package or the module.
    words = {package.partition("-")[0], normalise(module.partition(".")[0])}
    return all(words.isdisjoint(name.split("-")) for name in review.case.snapshot.packages)


def may_install(review: Review, script: Script) -> bool:
    """Return whether something is still to be installed, which may bring any module along."""
    if script.installs or review.runs_pip or review.project.has_more_modules:
        return True
    if review.will_change(script.path):
        return True
    return any(file.requirements.is_open for file in review.installers(script.path))
