"""Put a blame into words."""

from __future__ import annotations

from dataclasses import replace

from pinsmith.base.text import listed
from pinsmith.checks.finding import ERROR, Finding
from pinsmith.diagnosis import remedy
from pinsmith.diagnosis.blame import PYTHON, Blame, BlameKind
from pinsmith.diagnosis.clues import unique
from pinsmith.diagnosis.confirming import package_to_add
from pinsmith.diagnosis.failure import CRASH
from pinsmith.diagnosis.messages import RequestKind
from pinsmith.knowledge.rules import Fix
from pinsmith.source.module_index import ModuleIndex

_FINDING_IDS = {
    BlameKind.MISSING_MODULE: "missing-module",
    BlameKind.MISSING_NAME: "missing-name",
    BlameKind.CHANGED_SIGNATURE: "changed-signature",
    BlameKind.BINARY_MISMATCH: "binary-mismatch",
    BlameKind.REFUSED_VERSION: "refused-version",
    BlameKind.INSIDE: "fails-inside",
    BlameKind.MENTIONED: "mentions-package",
}
SYSTEM_LIBRARY = "missing-system-library"
_MOST_SUBJECTS = 4


def blames_a_package(blame: Blame) -> bool:
    """Return whether the blame is clear enough to be a finding."""
    return blame.kind in _FINDING_IDS and bool(blame.names)


def as_finding(blame: Blame, module_index: ModuleIndex) -> Finding | None:
    """Return the blame as a finding, or None if it does not point at a package."""
    if not blames_a_package(blame):
        return None
    finding_id = "crash" if blame.raised.kind == CRASH else _FINDING_IDS[blame.kind]
    what = _what(blame, module_index)
    why = f"The root error is {blame.raised}"

    subjects = list(blame.names)
    if not blame.callers:
        subjects += blame.others
    requirers = _possible_requirers(blame, module_index)
    if requirers:
        subjects += requirers
        why = f"It is required by {listed(_title(name, module_index) for name in requirers)}. {why}"
    shown = unique(subjects)[:_MOST_SUBJECTS]

    absent = package_to_add(blame, module_index)
    if not absent:
        if blame.way:
            why = f"{blame.way.reason} {why}"
        fixes = remedy.fixes(blame, module_index)
        return Finding(finding_id, ERROR, shown, what, why, remedy.in_words(blame, module_index), fixes=fixes)
    if blame.is_loading and blame.requirer and absent in module_index.declared([blame.requirer]):
        why += (
            f". It is optional for {blame.requirer}, so the real fault may be a version that misjudges that"
        )
    fix = Fix(install=(absent,))
    return Finding(finding_id, ERROR, shown, what, why, str(fix), fixes=(fix,))


def of_system_library(blame: Blame, module_index: ModuleIndex) -> Finding:
    """Return the finding for a missing system library, with the command that installs it."""
    library = blame.system_library
    assert library is not None
    loaders = module_index.case.knowledge.symptoms.loaders
    wanting = [name for name in blame.callers if name not in loaders]
    if wanting:
        blame = replace(blame, requirer=wanting[0])
    return Finding(
        SYSTEM_LIBRARY,
        ERROR,
        (library.name.lower(),),
        what=f"{_requirer_title(blame, module_index)} needs {library.name}, which the system lacks",
        why=f"No Python package is at fault. The root error is {blame.raised}",
        fix=f"apt-get update && apt-get install -y {library.apt}",
    )


def why_unblamed(blame: Blame | None) -> str:
    """Say why no package is blamed."""
    if blame is None:
        return "it holds no traceback, and no error that pinsmith knows"
    if blame.kind is BlameKind.OWN_CODE:
        return f"the failure is in your own code ({blame.raised})"
    if blame.system_library:
        library = blame.system_library
        return f"the system lacks {library.name} (apt-get update && apt-get install -y {library.apt})"
    if blame.kind is BlameKind.UNRELATED:
        return f"no change of packages fixes this ({blame.raised})"
    if blame.kind is BlameKind.MISSING_MODULE:
        return f"no well-known package provides {blame.request}, which may be a module of your own"
    return f"nothing points at a package's version ({blame.raised})"


def _title(name: str, module_index: ModuleIndex) -> str:
    if name == PYTHON:
        return f"Python {module_index.case.snapshot.python.version or ''}".strip()
    return str(module_index.packages.get(name, name))


def _possible_requirers(blame: Blame, module_index: ModuleIndex) -> list[str]:
    """Where no traceback says who asked, return the provider's dependants, if they are few."""
    if blame.requirer or blame.by_user or not blame.provider or blame.kind is BlameKind.MENTIONED:
        return []
    dependants = module_index.dependants(blame.provider)
    return dependants if len(dependants) < _MOST_SUBJECTS else []


def _requirer_title(blame: Blame, module_index: ModuleIndex) -> str:
    if blame.requirer:
        return _title(blame.requirer, module_index)
    if blame.kind is BlameKind.BINARY_MISMATCH:
        return "a package"
    if blame.by_user:
        return "your code"
    return "something"


def _what(blame: Blame, module_index: ModuleIndex) -> str:
    requirer = _requirer_title(blame, module_index)
    provider = _title(blame.provider, module_index) if blame.provider else ""
    if blame.raised.kind == CRASH:
        return f"{requirer} crashed the interpreter"
    if blame.kind is BlameKind.MISSING_MODULE:
        missing = provider or f"the module {blame.request}"
        return f"{requirer} needs {missing}, which is not installed"
    if blame.kind is BlameKind.MENTIONED:
        return f"the error points at {provider}, though at no break that is known"
    if blame.kind is BlameKind.BINARY_MISMATCH:
        return f"the compiled code of {requirer} does not fit {provider or 'this image'}"
    if not provider or blame.requirer == blame.provider:
        return f"{requirer} fails in its own code"
    if blame.is_override:
        return _what_of_override(blame, requirer, provider)
    sentences = {
        BlameKind.MISSING_NAME: f"{requirer} asks for {blame.request}, which {provider} does not have",
        BlameKind.CHANGED_SIGNATURE: f"{requirer} calls {blame.request}, which {provider} does not accept",
        BlameKind.REFUSED_VERSION: f"{requirer} does not work with {provider}",
        BlameKind.INSIDE: f"{requirer} fails in its call to {provider}",
    }
    return sentences[blame.kind]


def _what_of_override(blame: Blame, requirer: str, provider: str) -> str:
    request = blame.request
    assert request is not None
    if request.kind is RequestKind.SIGNATURE:
        return f"{requirer} defines {request.holder}(), which {provider} calls with other arguments"
    return f"a class of {requirer} lacks {request.name}, which {provider} expects of it"
