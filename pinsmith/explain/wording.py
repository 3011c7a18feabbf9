"""Put a blame into words."""

from __future__ import annotations

from pinsmith.base.text import listed
from pinsmith.checks.finding import ERROR, Finding
from pinsmith.explain.blame import PYTHON, Blame, BlameKind
from pinsmith.explain.clues import unique
from pinsmith.explain.confirming import package_to_add
from pinsmith.explain.failure import CRASH
from pinsmith.knowledge.rules import Fix
from pinsmith.modules.module_index import ModuleIndex

_FINDING_IDS = {
    BlameKind.MISSING_MODULE: "missing-module",
    BlameKind.MISSING_NAME: "missing-name",
    BlameKind.CHANGED_SIGNATURE: "changed-signature",
    BlameKind.BINARY_MISMATCH: "binary-mismatch",
    BlameKind.REFUSED_VERSION: "refused-version",
    BlameKind.INSIDE: "fails-inside",
    BlameKind.MENTIONED: "mentions-package",
}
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
        return Finding(finding_id, ERROR, shown, what, why, _advice(blame))
    if blame.is_loading and blame.requirer and absent in module_index.declared([blame.requirer]):
        why += (
            f". It is optional for {blame.requirer}, so the real fault may be a version that misjudges that"
        )
    fix = Fix(install=(absent,))
    return Finding(finding_id, ERROR, shown, what, why, str(fix), fixes=(fix,))


def why_unblamed(blame: Blame | None) -> str:
    """Say why no package is blamed."""
    if blame is None:
        return "it holds no traceback, and no error that pinsmith knows"
    if blame.kind is BlameKind.OWN_CODE:
        return f"the failure is in your own code ({blame.raised})"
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
    sentences = {
        BlameKind.MISSING_NAME: f"{requirer} asks for {blame.request}, which {provider} does not have",
        BlameKind.CHANGED_SIGNATURE: f"{requirer} calls {blame.request}, which {provider} does not accept",
        BlameKind.REFUSED_VERSION: f"{requirer} does not work with {provider}",
        BlameKind.INSIDE: f"{requirer} fails in its call to {provider}",
    }
    return sentences[blame.kind]


def _advice(blame: Blame) -> str:
    if blame.kind is BlameKind.MISSING_MODULE and not blame.provider:
        return f"install the package that provides {blame.request}"
    if blame.kind is BlameKind.MENTIONED:
        return f"if the same code used to work, install another version of {blame.provider}"
    if blame.requirer == blame.provider:
        return f"restart Python if {blame.requirer} was changed while it ran; else reinstall it"
    packages = [name for name in reversed(blame.names) if name != PYTHON]
    change = "use another Python"
    if packages:
        change = f"install another version of {' or of '.join(packages)}"
    if blame.by_user:
        return f"update your code, or {change}"
    return change
