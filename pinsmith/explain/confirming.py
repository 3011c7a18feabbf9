"""Check whether the image, and not only the log, shows the fault that a blame names."""

from __future__ import annotations

import re

from pinsmith.base import versions
from pinsmith.explain.blame import PYTHON, Blame, BlameKind
from pinsmith.explain.messages import Request, RequestKind
from pinsmith.modules.module_index import ModuleIndex


def package_to_add(blame: Blame, module_index: ModuleIndex) -> str | None:
    """Return the package whose absence is the fault, if its name can be trusted."""
    name = None
    if blame.kind is BlameKind.MISSING_MODULE:
        name = blame.provider
    if blame.missing_module:
        retired = module_index.case.knowledge.modules.retired(blame.missing_module)
        if retired:
            name = retired.distribution
    if name in module_index.packages:
        return None
    return name


def is_confirmed(blame: Blame, module_index: ModuleIndex) -> bool:
    """Return whether, in this image, the requirer still asks and the provider still cannot give."""
    request, provider = blame.request, blame.provider
    if request is None or not _still_asks(blame, module_index):
        return False
    if provider == PYTHON:
        return _has_left_python(request.module, module_index) and bool(package_to_add(blame, module_index))
    if blame.kind is BlameKind.MISSING_MODULE:
        return provider not in module_index.packages
    if provider and blame.kind in (BlameKind.MISSING_NAME, BlameKind.CHANGED_SIGNATURE):
        return _lacks(provider, request, module_index)
    return False


def _still_asks(blame: Blame, module_index: ModuleIndex) -> bool:
    """Return False if the image lacks the requirer, or the requirer's failing line."""
    if not blame.requirer:
        return True
    if blame.requirer not in module_index.packages:
        return False
    for frame in reversed(blame.raised.frames):
        if module_index.owner_of(frame.file) == blame.requirer:
            return bool(frame.source) and frame.source in module_index.source_of(frame.file)
    return True


def _has_left_python(module: str, module_index: ModuleIndex) -> bool:
    retired = module_index.case.knowledge.modules.retired(module)
    python = module_index.case.snapshot.python.version
    if not retired or not python:
        return False
    return versions.within(python, f">={retired.python}")


def _lacks(provider: str, request: Request, module_index: ModuleIndex) -> bool:
    if provider not in module_index.packages:
        return False
    if request.kind is RequestKind.MODULE:
        return module_index.lacks(request.module)
    if not request.name or not module_index.has_source(provider):
        return False
    return not module_index.holding(rf"{re.escape(request.name)}\b", [provider])
