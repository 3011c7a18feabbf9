"""Check whether the image, and not only the log, shows the fault that a blame names."""

from __future__ import annotations

from collections.abc import Sequence

from pinsmith.base import versions
from pinsmith.diagnosis import clues, messages
from pinsmith.diagnosis.blame import PYTHON, Blame, BlameKind
from pinsmith.diagnosis.messages import Request, RequestKind
from pinsmith.source.module_index import ModuleIndex
from pinsmith.source.reader import Answer, SourceReader

_MOST_HOLDERS = 4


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
        return _lacks(blame, request, module_index)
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
    return has_request(module_index.reader, request, holders(blame, module_index)) is Answer.YES


def holders(blame: Blame, module_index: ModuleIndex) -> list[str]:
    """Return the dotted names that the class or function in the error may have."""
    request = blame.request
    if request is None or request.module:
        return []
    if request.home and module_index.provider_of(request.home):
        return [request.home]
    first, *rest = request.holder.removesuffix(".__init__").split(".")
    for package in clues.unique([blame.provider, blame.requirer, *blame.callers[:1]]):
        found = module_index.definitions(first, package) if first.isidentifier() else []
        if found:
            return [".".join([dotted, *rest]) for dotted in found[:_MOST_HOLDERS]]
    return []


def has_request(reader: SourceReader, request: Request, holders: Sequence[str]) -> Answer:
    """Tell whether some source has the module, the name or the keyword that was asked for."""
    if request.kind is RequestKind.MODULE:
        return reader.has_module(request.module)
    if not request.name or request.kind not in (RequestKind.NAME, RequestKind.SIGNATURE):
        return Answer.UNSURE
    if request.module:
        return reader.has_name(f"{request.module}.{request.name}")
    if request.kind is RequestKind.SIGNATURE:
        answers = {reader.takes(holder, request.name) for holder in holders}
    else:
        answers = {reader.has_name(f"{holder}.{request.name}") for holder in holders}
    if Answer.YES in answers:
        return Answer.YES
    return Answer.NO if answers == {Answer.NO} else Answer.UNSURE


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


def _lacks(blame: Blame, request: Request, module_index: ModuleIndex) -> bool:
    provider = blame.provider or ""
    if provider not in module_index.packages:
        return False
    answer = has_request(module_index.reader, request, holders(blame, module_index))
    if answer is not Answer.UNSURE or not request.name:
        return answer is Answer.NO
    return module_index.has_source(provider) and not module_index.holding(rf"\b{request.name}\b", [provider])
