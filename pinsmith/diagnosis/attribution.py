"""Assign the blame for a failure, without any rule.

The idea:

1. A failure of memory, disk or network is no package's fault. Stop there.
2. Blame each exception of the chain on its own. Unless it names a missing system library:
   a. The innermost frame says who asked: a package (the requirer), or the user's code.
   b. The message says what was asked for (the request).
   c. The request says who should have provided it. `providers` has one function for each kind.
3. Keep the clearest of these blames, since the last exception often only wraps the real one.
   Of two that are equally clear, keep the one nearer the root.
4. The packages that the other exceptions point at stay as further suspects.
5. Find which way the provider's version has to go, and what the user's code could use instead.
"""

from __future__ import annotations

import re
from dataclasses import replace
from enum import IntEnum, auto

from pinsmith.base import versions
from pinsmith.diagnosis import clues, direction, messages, providers
from pinsmith.diagnosis.blame import Blame, BlameKind
from pinsmith.diagnosis.clues import unique
from pinsmith.diagnosis.failure import Failure, Frame, Raised
from pinsmith.diagnosis.messages import Request, RequestKind
from pinsmith.knowledge import symptoms
from pinsmith.knowledge.libraries import ApiChange
from pinsmith.source.module_index import ModuleIndex

_LAZY_LOADERS = ("__getattr__", "__getattribute__", "_get_module")
_FORWARDS = re.compile(r"\((?:\w+, )?\*\w+, \*\*\w+\)")  # as in `return function(*args, **kwargs)`
_MODULES_GETATTR = re.compile(r"def __getattr__\(\w+(?:: [^,)]+)?\)")  # a class's takes `self` too
_MOST_WRAPPERS = 6
_KIND_FOR_REQUEST = {
    RequestKind.MODULE: BlameKind.MISSING_MODULE,
    RequestKind.NAME: BlameKind.MISSING_NAME,
    RequestKind.SIGNATURE: BlameKind.CHANGED_SIGNATURE,
    RequestKind.BINARY: BlameKind.BINARY_MISMATCH,
    RequestKind.VERSION: BlameKind.REFUSED_VERSION,
}


class _Clarity(IntEnum):
    """How much a blame tells about packages, the clearest first."""

    SAYS_WHAT = auto()  # the message says what was missing
    SAYS_WHERE = auto()  # only the place is known, but versions often fail like this
    MAY_BE_RIGHT = auto()  # a package is involved, but it may be right to fail
    NO_PACKAGE = auto()  # the user's code, which may only be passing a package's error on


def blame_failure(failure: Failure, module_index: ModuleIndex, log: str = "") -> Blame:
    """Return the blame for a chain of exceptions in a log. The module's docstring gives the steps."""
    if symptoms.shows(failure.text, module_index.case.knowledge.symptoms.unrelated):
        return Blame(BlameKind.UNRELATED, failure.last)

    blames = []
    for raised in failure.chain[:-1]:
        if not _is_only_a_lookup(raised):
            blames.append(_blame_exception(raised, module_index))
    last = _blame_exception(failure.last, module_index)
    if last.kind is BlameKind.OWN_CODE and failure.last.incidental:
        return last  # the user's code handled the earlier error, and then failed by itself
    blames.append(last)

    clearest = min(blames, key=_clarity)

    callers = list(clearest.callers)
    suspects: list[str | None] = list(clearest.others)
    for blame in blames:
        callers += blame.callers
        suspects.append(blame.provider)
    others = tuple(name for name in unique(suspects) if name not in clearest.names)
    way = clearest.way or direction.find_way(clearest, failure, log, module_index)
    return replace(clearest, callers=unique(callers), others=others, way=way)


def _clarity(blame: Blame) -> _Clarity:
    if blame.kind is BlameKind.OWN_CODE:
        return _Clarity.NO_PACKAGE
    if blame.kind in (BlameKind.MENTIONED, BlameKind.UNCLEAR):
        return _Clarity.MAY_BE_RIGHT
    if blame.kind is BlameKind.INSIDE:
        return _Clarity.SAYS_WHERE
    return _Clarity.SAYS_WHAT


def _is_lazy_loader(frame: Frame) -> bool:
    return frame.function.rpartition(".")[2] in _LAZY_LOADERS


def _is_only_a_lookup(raised: Raised) -> bool:
    """A `__getattr__` that fails, and then asks its delegate, does not show who wanted the name."""
    return bool(raised.frames) and all(_is_lazy_loader(frame) for frame in raised.frames)


def _blame_exception(raised: Raised, module_index: ModuleIndex) -> Blame:
    blame = _read_traceback(raised, module_index)
    library = module_index.case.knowledge.symptoms.system_library_in(raised.message)
    # A loader may try several files. One that was found, and does not fit, is the real fault.
    if library and "undefined symbol" not in raised.message:
        return replace(blame, kind=BlameKind.SYSTEM_LIBRARY, system_library=library)
    blame = _with_replacement(_find_provider(blame, module_index), module_index)
    if blame.by_user and not blame.provider and blame.kind is not BlameKind.MISSING_MODULE:
        return replace(blame, kind=BlameKind.OWN_CODE)
    if blame.requirer or clues.known_frames(raised, module_index):
        return blame
    # No frame says who asked, so search the source of the provider's dependants.
    request, provider = blame.request, blame.provider
    if request and request.name and provider and provider in module_index.packages:
        return replace(blame, requirer=clues.who_requests(request, provider, module_index))
    return blame


def _read_traceback(raised: Raised, module_index: ModuleIndex) -> Blame:
    """Steps 2a and 2b: return a blame that says who asked for what, and has no provider yet."""
    request = messages.request_in(raised)
    frames = clues.known_frames(raised, module_index)
    if request is None or not request.module:
        request = _of_lazy_module(raised, frames, module_index) or request
    kind = _KIND_FOR_REQUEST[request.kind] if request else BlameKind.UNCLEAR
    if not frames:
        return Blame(kind, raised, request)
    callers = unique(module_index.owner_of(frame.file) for frame in reversed(frames))

    # A lazy loader asks only on behalf of its caller.
    while request and len(frames) > 1 and _is_lazy_loader(frames[-1]):
        frames.pop()
    # `<string>` is the user's `python -c`, but also code that a package generates.
    while callers and len(frames) > 1 and frames[-1].file == "<string>":
        frames.pop()
    if request and request.kind is RequestKind.SIGNATURE:
        frames = _up_to_the_call(frames, request, module_index)
        request = _with_callee(request, frames[-1], module_index)

    requirer = module_index.owner_of(frames[-1].file)
    is_loading = any(_is_package_import(frame, module_index) for frame in frames)
    return Blame(
        kind,
        raised,
        request,
        requirer,
        callers=callers,
        by_user=not requirer,
        is_loading=is_loading,
        asked_at=frames[-1],
    )


def _of_lazy_module(raised: Raised, frames: list[Frame], module_index: ModuleIndex) -> Request | None:
    """A module's own `__getattr__` words its error as it likes. The line that called it shows the name."""
    if raised.kind != "AttributeError" or len(frames) < 2 or frames[-1].function != "__getattr__":
        return None
    module = module_index.module_of(frames[-1].file)
    if not module or not _MODULES_GETATTR.search(module_index.source_of(frames[-1].file)):
        return None
    attributes = re.findall(r"\.(\w+)", frames[-2].source)
    names = [word for word in messages.words(raised) if word in attributes and word not in module.split(".")]
    return Request(RequestKind.NAME, module, names[0]) if names else None


def _with_callee(request: Request, frame: Frame, module_index: ModuleIndex) -> Request:
    """Add the name under which the line calls it. Unlike a private module's, that lasts over releases."""
    callee = clues.callee_with(request.name, frame, module_index)
    parts = request.holder.removesuffix(".__init__").split(".")
    if not callee or (request.holder and callee.rpartition(".")[2] != parts[-1]):
        return request
    return replace(request, holder=request.holder or callee.rpartition(".")[2], home=callee)


def _up_to_the_call(frames: list[Frame], request: Request, module_index: ModuleIndex) -> list[Frame]:
    """Drop the frames of decorators and wrappers, which only pass on their caller's arguments."""
    # 1. Go outwards, past each line that passes on all that it was given.
    end = len(frames)
    while end > 1 and _FORWARDS.search(frames[end - 1].source):
        end -= 1
    # 2. If that file never writes the keyword, look for the nearest one that does.
    if request.name and module_index.source_of(frames[end - 1].file):
        keyword = re.compile(rf"\b{request.name}(?:=|['\"])")
        for outer_end in range(end, max(end - _MOST_WRAPPERS, 0), -1):
            if keyword.search(module_index.source_of(frames[outer_end - 1].file)):
                return frames[:outer_end]
    return frames[:end]


def _is_package_import(frame: Frame, module_index: ModuleIndex) -> bool:
    return frame.function == "<module>" and bool(module_index.owner_of(frame.file))


def _find_provider(blame: Blame, module_index: ModuleIndex) -> Blame:
    """Step 2c: use the best clue that the request has."""
    request = blame.request
    if request is None:
        return providers.by_place(blame, module_index)
    if request.kind is RequestKind.BINARY:
        return providers.by_compiled_symbol(blame, request, module_index)
    if request.module:
        return providers.by_module(blame, request, module_index)
    if request.kind is RequestKind.VERSION:
        return providers.by_complaint(blame, module_index)
    return providers.by_class_or_function(blame, request, module_index)


def _with_replacement(blame: Blame, module_index: ModuleIndex) -> Blame:
    """Add the replacement that libraries.toml has. The table also names a provider that is not installed."""
    request = blame.request
    if not blame.by_user or blame.is_override or request is None or not request.name:
        return blame
    changes = _changes_of(request, blame.provider, module_index)
    if not changes:
        return blame
    change = next((each for each in changes if _is_in_effect(each, module_index)), changes[0])
    if change.package in module_index.packages and not blame.provider:
        return blame  # the installed source does not define that class, so it is the user's own
    instead = change.instead.replace("{name}", request.name)
    kind = BlameKind.CHANGED_SIGNATURE if request.kind is RequestKind.SIGNATURE else BlameKind.MISSING_NAME
    return replace(blame, kind=kind, provider=blame.provider or change.package, instead=instead)


def _changes_of(request: Request, provider: str | None, module_index: ModuleIndex) -> list[ApiChange]:
    table = module_index.case.knowledge.libraries
    if request.kind is RequestKind.NAME and request.module:
        return [change for change in table.changes if change.covers(f"{request.module}.{request.name}")]
    if request.kind is not RequestKind.SIGNATURE:
        return []
    # The error names only the class, as in `SFTTrainer.__init__()`.
    called = request.holder.removesuffix(".__init__")
    names = [f"{library}.{called}" for library in table.libraries if provider in (None, library)]
    return [change for change in table.changes if any(change.covers(name, request.name) for name in names)]


def _is_in_effect(change: ApiChange, module_index: ModuleIndex) -> bool:
    package = module_index.packages.get(change.package)
    return package is not None and versions.within(package.version, change.lacking)
