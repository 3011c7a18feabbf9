"""Blame, in words, and whether the image bears it out."""

from __future__ import annotations

import re

from pinsmith.base import versions
from pinsmith.base.text import listed
from pinsmith.checks.finding import ERROR, Finding
from pinsmith.explain.blame import INSIDE, MENTIONED, OWN, PYTHON, UNRELATED, Blame
from pinsmith.explain.clues import unique
from pinsmith.explain.messages import BINARY, MODULE, NAME, SIGNATURE, VERSION
from pinsmith.explain.tracebacks import CRASH
from pinsmith.knowledge import modules
from pinsmith.knowledge.rules import Fix
from pinsmith.modules.module_index import ModuleIndex

_IDS = {
    MODULE: "missing-module",
    NAME: "missing-name",
    SIGNATURE: "changed-signature",
    BINARY: "binary-mismatch",
    VERSION: "refused-version",
    INSIDE: "fails-inside",
    MENTIONED: "mentions-package",
}
_MOST_SUBJECTS = 4


def finding(found: Blame, module_index: ModuleIndex) -> Finding | None:
    """None where the failure does not point at a package."""
    if found.kind not in _IDS or not found.names:
        return None
    fixes = (Fix(install=(name,)),) if (name := to_add(found, module_index)) else ()
    suspects = _possible_askers(found, module_index)
    why = f"The root error is {found.raised}"
    if (
        fixes
        and found.requirer
        and fixes[0].install[0] in module_index.declared([found.requirer])
        and found.is_loading
    ):
        why += (
            f". It is optional for {found.requirer}, so the real fault may be a version that misjudges that"
        )
    if suspects:
        why = f"It is required by {listed(_title(name, module_index) for name in suspects)}. {why}"
    return Finding(
        "crash" if found.raised.kind == CRASH else _IDS[found.kind],
        ERROR,
        unique([*found.names, *(found.others if not found.callers else ()), *suspects])[:_MOST_SUBJECTS],
        _what(found, module_index),
        why,
        str(fixes[0]) if fixes else _advice(found, module_index),
        fixes=fixes,
    )


def to_add(found: Blame, module_index: ModuleIndex) -> str | None:
    """The package whose absence is the fault, where its name can be trusted."""
    retired = modules.retired(found.ask.module) if found.ask and found.ask.kind == MODULE else None
    name = retired.distribution if retired else found.provider if found.kind == MODULE else None
    return name if name not in module_index.packages else None


def _title(name: str, module_index: ModuleIndex) -> str:
    if name == PYTHON:
        return f"Python {module_index.case.snapshot.python.version or ''}".strip()
    return str(module_index.packages.get(name, name))


def _possible_askers(found: Blame, module_index: ModuleIndex) -> list[str]:
    """With no traceback to say who asked, a few dependants are worth naming."""
    if found.requirer or found.by_user or not found.provider or found.kind == MENTIONED:
        return []
    dependants = module_index.dependants(found.provider)
    return dependants if len(dependants) < _MOST_SUBJECTS else []


def _what(found: Blame, module_index: ModuleIndex) -> str:
    someone = "your code" if found.by_user else "something"
    requirer = _title(found.requirer, module_index) if found.requirer else someone
    provider = _title(found.provider, module_index) if found.provider else ""
    if found.raised.kind == CRASH:
        return f"{requirer} crashed the interpreter"
    if found.kind == MODULE:
        return f"{requirer} needs {provider or f'the module {found.ask}'}, which is not installed"
    if found.kind == MENTIONED:
        return f"the error points at {provider}, though at no break that is known"
    if found.kind == BINARY:
        whose = requirer if found.requirer else "a package"
        return f"the compiled code of {whose} does not fit {provider or 'this image'}"
    if found.requirer == found.provider or not provider:
        return f"{requirer} fails in its own code"
    if found.kind == NAME:
        return f"{requirer} asks for {found.ask}, which {provider} does not have"
    if found.kind == SIGNATURE:
        return f"{requirer} calls {found.ask}, which {provider} does not accept"
    if found.kind == VERSION:
        return f"{requirer} does not work with {provider}"
    return f"{requirer} fails in its call to {provider}"


def _advice(found: Blame, module_index: ModuleIndex) -> str:
    if found.kind == MODULE and not found.provider:
        return f"install the package that provides {found.ask}"
    if found.kind == MENTIONED:
        return f"if the same code used to work, install another version of {found.provider}"
    if found.requirer == found.provider:
        return f"restart Python if {found.requirer} was changed while it ran; else reinstall it"
    movable = [name for name in reversed(found.names) if name != PYTHON]
    change = f"install another version of {' or of '.join(movable)}" if movable else "use another Python"
    return f"update your code, or {change}" if found.by_user else change


def is_borne_out(found: Blame, module_index: ModuleIndex) -> bool:
    """Whether the image, and not just the log, shows the fault."""
    packages, ask = module_index.packages, found.ask
    if ask is None or (found.requirer and found.requirer not in packages):
        return False
    frames = [
        frame
        for frame in found.raised.frames
        if found.requirer and module_index.owner_of(frame.file) == found.requirer
    ]
    still_asks = bool(
        frames and frames[-1].source and frames[-1].source in module_index.source_of(frames[-1].file)
    )
    if frames and not still_asks:
        return False
    if found.provider == PYTHON:
        retired, python = modules.retired(ask.module), module_index.case.snapshot.python.version
        is_gone = bool(retired and python and versions.within(python, f">={retired.python}"))
        return is_gone and to_add(found, module_index) is not None
    if found.kind == MODULE:
        return found.provider not in packages
    if found.provider not in packages or found.kind not in (NAME, SIGNATURE) or not found.provider:
        return False
    if ask.kind == MODULE:
        return module_index.lacks(ask.module)
    is_searchable = bool(ask.name) and module_index.has_source(found.provider)
    return is_searchable and not module_index.holding(rf"{re.escape(ask.name)}\b", [found.provider])


def why_unblamed(found: Blame | None) -> str:
    """Why no package is blamed."""
    if found is None:
        return "it holds no traceback, and no error that pinsmith knows"
    if found.kind == OWN:
        return f"the failure is in your own code ({found.raised})"
    if found.kind == UNRELATED:
        return f"no change of packages mends this ({found.raised})"
    if found.kind == MODULE:
        return f"no well-known package provides {found.ask}, which may be a module of your own"
    return f"nothing points at a package's version ({found.raised})"
