"""Put a blame into words: what is wrong, and which package to move which way."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import replace

from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.text import listed
from pinsmith.checks.finding import ERROR, Finding
from pinsmith.diagnosis.blame import PYTHON, Blame, BlameKind, Direction, Way
from pinsmith.diagnosis.clues import unique
from pinsmith.diagnosis.confirmation import package_to_add
from pinsmith.diagnosis.failure import CRASH
from pinsmith.diagnosis.messages import RequestKind
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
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
_A_VERSION = {Direction.OLDER: "an older", Direction.NEWER: "a newer"}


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
        fixes = _stated_fixes(blame, module_index)
        return Finding(finding_id, ERROR, shown, what, why, in_words(blame, module_index), fixes=fixes)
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


def if_it_used_to_work(program: Sequence[str]) -> Prose:
    """Point at the search that needs no traceback."""
    search = Command("fix", ("--good", "DATE"), tuple(program) or ("COMMAND",))
    return advice("If it worked on an earlier day, this finds the package that has changed: ", search)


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


def _stated_fixes(blame: Blame, module_index: ModuleIndex) -> tuple[Fix, ...]:
    """Return the change that the error or the source states, if there is one."""
    way = blame.way
    if (
        blame.instead
        or way is None
        or not way.is_sure
        or not way.specifier
        or _moves_torch(blame, module_index)
    ):
        return ()
    return (Fix(install=(f"{blame.provider}{way.specifier}",)),)


def in_words(blame: Blame, module_index: ModuleIndex) -> str:
    """Return the advice for a blame that adds no package."""
    if blame.kind is BlameKind.MISSING_MODULE and not blame.provider:
        return f"install the package that provides {blame.request}"
    if blame.instead:
        return blame.instead
    if blame.requirer == blame.provider:
        return f"restart Python if {blame.requirer} was changed while it ran; else reinstall it"
    change = _along(blame.way, blame, module_index) if blame.way else _any_other_version(blame, module_index)
    if blame.kind is BlameKind.MENTIONED:
        return f"if the same code used to work, {change}"
    if blame.by_user:
        return f"update your code, or {change}"
    return change


def _along(way: Way, blame: Blame, module_index: ModuleIndex) -> str:
    move = f"{_A_VERSION[way.direction]} {blame.provider}"
    if way.specifier:
        move = shlex.quote(f"{blame.provider}{way.specifier}")
    if blame.provider in module_index.case.knowledge.torch.family - {TORCH}:
        move += " with the torch that it was built for"
    moves = [move]
    if blame.requirer in module_index.packages and way.requirer_can_move:
        moves.append(f"{_A_VERSION[way.direction.opposite]} {blame.requirer}")
    if _moves_torch(blame, module_index):  # the image's torch should stay
        moves.reverse()
    verb = "install" if way.is_sure else "try"
    return f"{verb} {', or '.join(moves)}"


def _any_other_version(blame: Blame, module_index: ModuleIndex) -> str:
    names = [name for name in reversed(blame.names) if name != PYTHON]
    if not names:
        return "use another Python"
    # For a log of another image, a name may be only a module's. Anybody can publish under such a name.
    known = [name for name in names if module_index.is_known(name)]
    if not known:
        return "name the image that the log is of, with --python or --from"
    return f"install another version of {' or of '.join(known)}"


def _moves_torch(blame: Blame, module_index: ModuleIndex) -> bool:
    return blame.provider in module_index.case.knowledge.torch.family
