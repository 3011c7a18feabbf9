"""Check whether the image, and not only the log, shows the fault that a blame names."""

from __future__ import annotations

import re

from pinsmith.base import versions
from pinsmith.diagnosis import messages
from pinsmith.diagnosis.blame import PYTHON, Blame, BlameKind
from pinsmith.diagnosis.messages import Request, RequestKind
from pinsmith.source.module_index import ModuleIndex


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
    if _is_of_this_image(blame, module_index):
        return not _is_repaired(blame, module_index)
    if request and blame.is_override and messages.is_about_abstract_class(blame.raised):
        return _lacks_abstract_method(blame, request, module_index)
    if request is None or blame.is_override or not _still_asks(blame, module_index):
        return False
    if provider == PYTHON:
        return _has_left_python(request.module, module_index) and bool(package_to_add(blame, module_index))
    if blame.kind is BlameKind.MISSING_MODULE:
        return provider not in module_index.packages
    if provider and blame.kind in (BlameKind.MISSING_NAME, BlameKind.CHANGED_SIGNATURE):
        return _lacks(provider, request, module_index)
    return False


def _is_of_this_image(blame: Blame, module_index: ModuleIndex) -> bool:
    """Return whether the traceback ran in this image's own files, and they still have its lines."""
    frames = [frame for frame in blame.raised.frames if module_index.relative(frame.file)]
    if not frames:  # the user's line failed by itself, but an ImportError gives the module's path
        return any(module_index.is_here(path) for path in messages.paths(blame.raised))
    for frame in frames:
        if not module_index.is_here(frame.file) or frame.source not in module_index.source_of(frame.file):
            return False
    return True


def _is_repaired(blame: Blame, module_index: ModuleIndex) -> bool:
    """Return whether the provider has been changed since, and has what was asked for."""
    request, provider = blame.request, module_index.packages.get(blame.provider or "")
    if request is None or provider is None or blame.is_override:
        return False
    if blame.kind is BlameKind.MISSING_MODULE:
        return True
    if request.kind is RequestKind.MODULE:
        return not module_index.lacks(request.module)
    if request.kind is RequestKind.NAME and request.module and request.name:
        # Only at the start of a line: a name that is bound under a test may still be missing.
        binding = rf"^(?:(?:def|class) |from \S+ import (?:\([^)]*?|.*?))?\b{request.name}\b"
        return bool(re.search(binding, module_index.source_of_module(request.module), re.MULTILINE))
    if request.kind is RequestKind.SIGNATURE and request.name:
        return bool(module_index.holding(_taking_keyword(request), [provider.name]))
    return False


def _taking_keyword(request: Request) -> str:
    """Return a pattern for the holder's definition, if that has the keyword among its parameters."""
    *classes, function = map(re.escape, request.holder.split("."))
    in_class = rf"class {classes[-1]}\b(?:(?!\nclass )[\s\S])*?" if classes else ""
    return rf"{in_class}def {function}\((?:(?!\) *(?::|->))[\s\S])*?\b{request.name}\b"


def _lacks_abstract_method(blame: Blame, request: Request, module_index: ModuleIndex) -> bool:
    """Return whether the base still wants the method, and the subclass still does not define it."""
    abstract = rf"abstractmethod\s+(?:async )?def {request.name}\b"
    defined = rf"class {request.holder}\b(?:(?!\nclass )[\s\S])*?def {request.name}\b"
    is_wanted = module_index.holding(abstract, [blame.provider or ""])
    return bool(is_wanted) and not module_index.holding(defined, [blame.requirer or ""])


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
