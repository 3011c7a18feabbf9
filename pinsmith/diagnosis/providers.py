"""Find the package that should have provided what was asked for.

Each public function uses one kind of clue. It takes a blame that has no provider yet,
and returns it with all that the clue adds.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from dataclasses import replace

from pinsmith.base.text import normalise
from pinsmith.diagnosis import clues, direction, guards, messages
from pinsmith.diagnosis.blame import PYTHON, Blame, BlameKind
from pinsmith.diagnosis.clues import unique
from pinsmith.diagnosis.failure import CRASH
from pinsmith.diagnosis.messages import Request, RequestKind
from pinsmith.knowledge.torch import TORCH
from pinsmith.source.module_index import ModuleIndex

# What code raises when it has a wrong idea of other code.
_CODING_ERRORS = ("AttributeError", "TypeError", "NameError", "ImportError", "SyntaxError", "SystemError")
_NEVER_VERSIONS = (
    "ZeroDivisionError",
    "PermissionError",
    "IndentationError",
    "TimeoutError",
    "ConnectionError",
)
_SHORTEST_RARE_NAME = 8  # a shorter name is in the source of too many packages
_CLASS_NAME = re.compile(r"\b[A-Z]\w*[a-z]\w*")
_MOST_CLASS_NAMES = 200


def by_module(blame: Blame, request: Request, module_index: ModuleIndex) -> Blame:
    """Blame the owner of the module that the message names."""
    modules = module_index.case.knowledge.modules
    top_module = request.module.partition(".")[0]
    is_import = request.kind is RequestKind.MODULE

    installed = module_index.provider_of(request.module)
    if installed:
        return replace(blame, kind=BlameKind.MISSING_NAME, provider=installed)

    if top_module in sys.stdlib_module_names or modules.retired(request.module):
        if blame.by_user and not is_import:
            return blame  # most likely a typing mistake
        return replace(blame, kind=BlameKind.MISSING_NAME, provider=PYTHON)

    well_known = modules.distribution_of(request.module)
    if well_known:
        return replace(blame, provider=well_known)
    if is_import:
        return replace(blame, provider=_declared_as(normalise(top_module), blame, module_index))
    if blame.by_user:
        return blame  # it may be a module of the user's
    # The module loaded in the log and is not here, so the log is of another image.
    return replace(blame, provider=normalise(top_module))


def _declared_packages(blame: Blame, module_index: ModuleIndex) -> tuple[str, ...]:
    """Return what the user and the callers require, extras included. With no caller, any package counts."""
    asked = [requirement.name for requirement in module_index.case.asked]
    return (*module_index.declared(blame.callers or module_index.packages), *asked)


def _declared_as(module: str, blame: Blame, module_index: ModuleIndex) -> str | None:
    for name in _declared_packages(blame, module_index):
        spellings = (
            name,
            name.removeprefix("python-"),
            name.removeprefix("py"),
            name.removesuffix("-python"),
        )
        if module in spellings:
            return name
    return None


def by_class_or_function(blame: Blame, request: Request, module_index: ModuleIndex) -> Blame:
    """Blame the package that defines the class or function that the message names."""
    raised = blame.raised
    if request.holder == request.name and "is not defined" in raised.first_line and raised.frames:
        return _by_undefined_name(blame, request.name, module_index)
    if not request.holder:
        return by_place(blame, module_index)
    if blame.by_user and re.search(_definition_pattern(request), clues.users_source(raised, module_index)):
        return blame  # the user's own file defines it
    inherited = _by_inheritance(blame, request, module_index)
    if inherited:
        return inherited

    # A package agrees with itself. If its own class fails it, the class has inherited the fault.
    definers = unique(name for name in _definers(blame, request, module_index) if name != blame.requirer)
    if not definers and blame.by_user and blame.callers and request.kind is RequestKind.SIGNATURE:
        # The library has passed on a keyword that it does not know. So blame what the user called.
        callee = blame.asked_at and clues.callee_with(request.name, blame.asked_at, module_index)
        if callee:
            request = replace(request, holder=callee.rpartition(".")[2], home=callee)
            return replace(blame, request=request, provider=module_index.provider_of(callee))
    if not definers:
        return by_place(blame, module_index)
    return replace(blame, provider=definers[0], others=definers[1:])


def _by_undefined_name(blame: Blame, name: str, module_index: ModuleIndex) -> Blame:
    """An undefined name is not asked of anybody, unless an import that did not run should have bound it."""
    guarded = None if blame.by_user else guards.find_import(blame, name, module_index)
    if guarded is None:
        return by_place(blame, module_index)
    tested = guards.by_test(blame, guarded, module_index)
    if tested:
        return tested
    provider = module_index.provider_of(guarded.module)
    if not guarded.module or provider == guarded.owner:
        return by_place(blame, module_index)

    blame = replace(blame, requirer=guarded.owner)
    if provider is None:
        request = Request(RequestKind.MODULE, module=guarded.module)
        return by_module(
            replace(blame, kind=BlameKind.MISSING_MODULE, request=request), request, module_index
        )
    if guarded.test:  # TYPE_CHECKING: the provider may well have the name
        return replace(blame, kind=BlameKind.INSIDE, provider=provider)
    request = Request(RequestKind.NAME, module=guarded.module, name=guarded.name)
    return replace(blame, request=request, provider=provider)


def _by_inheritance(blame: Blame, request: Request, module_index: ModuleIndex) -> Blame | None:
    """Return the blame if the fault lies between a class and its base."""
    if request.holder == "super":
        return _by_super(blame, module_index)
    if messages.is_about_abstract_class(blame.raised):
        return _by_abstract_class(blame, request.holder, module_index)
    definition = _definition_pattern(request)
    is_call = request.kind is RequestKind.SIGNATURE
    # The user's own object may lack a name by the user's own mistake, and a built-in type is nobody's.
    is_users = re.search(definition, clues.users_source(blame.raised, module_index))
    if not is_call and (is_users or request.holder.islower() or request.holder == "NoneType"):
        return None
    if not is_call and blame.requirer and module_index.holding(definition, [blame.requirer]):
        owners = module_index.base_owners(request.holder, blame.requirer)
        return replace(blame, provider=owners[0], others=owners[1:]) if owners else None
    return _by_override(blame, definition, module_index)


def _holder_parts(request: Request) -> list[str]:
    """Split `Trainer.train.<locals>.step` or `Trainer.__init__` into the names that say something."""
    return [part for part in request.holder.split(".") if not part.startswith(("<", "__"))]


def _definition_pattern(request: Request) -> str:
    parts = _holder_parts(request)
    if request.kind is RequestKind.SIGNATURE and len(parts) == 2:  # many packages have a class of one name
        return rf"(?:class|def) {re.escape(parts[0])}\b[\s\S]*?def {re.escape(parts[1])}\b"
    name = parts[0] if parts else request.holder
    return rf"(?:class|def) {re.escape(name)}\b"


def _definers(blame: Blame, request: Request, module_index: ModuleIndex) -> list[str]:
    """Return the packages that may define the holder, the likeliest first."""
    homes, installed_homes = [], []
    for name in (request.holder, *_holder_parts(request)):
        homes += module_index.case.knowledge.symptoms.home_of(name)
        installed_homes += clues.installed_homes(name, module_index)
    if direction.says_gone(blame.raised.first_line):  # "`numpy.float_` was removed" names a module
        installed_homes += unique([module_index.provider_of(request.holder)])

    # 1. The package that the holder was taken from, and those whose source has the definition.
    nearby = [
        *installed_homes,
        *clues.imported_nearby(blame.raised, module_index),
        *blame.callers,
        *module_index.requirements(blame.requirer or ""),
    ]
    definers = list(unique([request.home and module_index.provider_of(request.home)]))
    if not definers or definers == [blame.requirer]:
        definers += module_index.holding(_definition_pattern(request), nearby)

    # 2. Packages that only the table names. The user's own `MyConfig` fits its patterns too,
    # so for the user's code the table counts only where no source could have shown the definition.
    may_be_compiled = request.holder[:1].islower() or "." in request.holder
    for name in installed_homes:
        if not blame.by_user or may_be_compiled or not module_index.has_source(name):
            definers.append(name)

    # 3. A package that is not installed, if the log seems to be of another image.
    is_of_this_image = blame.requirer in module_index.packages or module_index.case.job_dependencies
    if not is_of_this_image and not blame.by_user:
        definers += homes[:1]
    return definers


def by_compiled_symbol(blame: Blame, request: Request, module_index: ModuleIndex) -> Blame:
    """Blame the owner of a compiled symbol. The requirer is the owner of the library that wants it."""
    requirer = _library_owner(request.library, module_index) or blame.requirer
    providers = _symbol_owners(request, requirer, module_index)
    if requirer in providers:  # it was only loading another package's library
        requirer = next((name for name in blame.callers if name not in providers), None)
    provider = providers[0] if providers else None
    return replace(blame, requirer=requirer, provider=provider, others=providers[1:], by_user=False)


def _compiled_homes(path_or_symbol: str, module_index: ModuleIndex) -> list[str]:
    """Return the installed packages that the table gives, or else its first choice."""
    name = os.path.basename(path_or_symbol)
    installed = clues.installed_homes(name, module_index)
    if installed:
        return installed
    return module_index.case.knowledge.symptoms.home_of(name)[:1]


def _library_owner(library: str, module_index: ModuleIndex) -> str | None:
    stem = os.path.basename(library).partition(".")[0].lstrip("_").removeprefix("lib")
    owners = unique(
        [
            module_index.owner_of(library),
            module_index.provider_of(stem),
            module_index.case.knowledge.modules.distribution_of(stem),
            *_compiled_homes(library, module_index),
        ]
    )
    return owners[0] if owners else None


def _symbol_owners(request: Request, requirer: str | None, module_index: ModuleIndex) -> tuple[str, ...]:
    by_name = module_index.provider_of(request.module or request.symbol)
    owners = unique([*_compiled_homes(request.symbol, module_index), by_name])
    if owners:
        return owners
    if request.symbol.startswith(("Py", "_Py")):
        return (PYTHON,)
    is_operator = request.name.islower()
    if is_operator or requirer in module_index.case.knowledge.torch.companions:
        return (TORCH,)
    return ()


def by_complaint(blame: Blame, module_index: ModuleIndex) -> Blame:
    """Blame the package that another complains of: "X 2 is not supported", "please install Y"."""
    if blame.by_user and not blame.raised.kind.endswith("ImportError"):
        return blame
    requirer = blame.requirer
    if not requirer and not blame.by_user:
        requirer = clues.who_says(blame.raised, module_index)
    named = clues.named_in_message(blame.raised, module_index)
    others = tuple(name for name in named if name != requirer)

    absent = _advised_and_absent(blame, module_index)
    if absent:
        return replace(
            blame, kind=BlameKind.MISSING_MODULE, requirer=requirer, provider=absent, others=others
        )
    if others:
        # A package that names itself first is telling its caller what it has stopped doing.
        is_told_to_caller = named[0] == requirer and others[0] in blame.callers
        if not is_told_to_caller:
            return replace(blame, requirer=requirer, provider=others[0], others=others[1:])
    placed = by_place(blame, module_index)
    if placed.requirer and placed.provider:
        return replace(placed, kind=BlameKind.REFUSED_VERSION)
    return placed


def _advised_and_absent(blame: Blame, module_index: ModuleIndex) -> str | None:
    """Any program can print `pip install X`, so the name has to be known from elsewhere too."""
    modules = module_index.case.knowledge.modules
    trusted = {*modules.well_known.values(), *_declared_packages(blame, module_index)}
    for word in messages.advised(blame.raised):
        name = modules.distribution_of(word.replace("-", "_")) or normalise(word)
        if name in trusted and name != blame.requirer and not module_index.installed_as(name):
            return name
    return None


def by_place(blame: Blame, module_index: ModuleIndex) -> Blame:
    """Blame the last call from one package into another. It is for a message that gives no cause."""
    raised = blame.raised
    if blame.by_user:
        return replace(blame, kind=BlameKind.OWN_CODE)
    if not raised.frames:
        return _by_lone_line(blame, module_index)

    kind = BlameKind.UNCLEAR
    if blame.is_loading or _is_coding_error(blame):
        kind = BlameKind.INSIDE
    used = [name for name in clues.used_by_failing_line(raised, module_index) if name != blame.requirer]
    others = unique(
        [
            *clues.named_in_message(raised, module_index),
            *used,
            *clues.homes_of_mentioned_code(raised, module_index),
        ]
    )
    blame = replace(blame, kind=kind, others=others)
    # An undefined name or a crash is the fault of the innermost package, whoever called it.
    if raised.kind in ("NameError", CRASH):
        return blame
    if used and _misuses_a_package(blame):
        return replace(blame, kind=BlameKind.INSIDE, provider=used[0], others=(*others, *blame.callers[1:2]))
    if len(blame.callers) < 2:
        return replace(blame, others=unique([*others, *_instance_owners(blame, module_index)]))
    if _is_stray_error(blame, module_index):
        helper, inner, outer = blame.callers[:3]
        return replace(blame, kind=BlameKind.INSIDE, requirer=outer, provider=inner, others=(helper, *others))
    inner, outer = blame.callers[:2]
    return replace(blame, requirer=outer, provider=inner)


def _misuses_a_package(blame: Blame) -> bool:
    """Return whether the failing line, and not its caller, has a wrong idea of a package that it uses."""
    if blame.is_deliberate:
        return False
    return blame.raised.frames[-1].function == "<module>" or messages.is_about_unpacking(blame.raised)


def _is_stray_error(blame: Blame, module_index: ModuleIndex) -> bool:
    """Return whether a library let its helper's own exception escape, to a caller that does not know it.

    An error about the user's input would quote that input.
    """
    if len(blame.callers) < 3 or messages.quotes_a_value(blame.raised):
        return False
    helper, _, outer = blame.callers[:3]
    is_helpers_own = "." in blame.raised.kind and module_index.provider_of(blame.raised.kind) == helper
    return is_helpers_own and helper not in module_index.requirements(outer)


def _is_coding_error(blame: Blame) -> bool:
    """Return whether a package failed by accident, and not because the user gave it bad input."""
    if blame.is_deliberate:
        return False
    if blame.raised.kind == CRASH:
        return True
    if blame.raised.kind not in _CODING_ERRORS:
        return False
    return blame.request is not None or len(blame.callers) > 1


def _by_lone_line(blame: Blame, module_index: ModuleIndex) -> Blame:
    """With no traceback, the only clue is whose words these are."""
    raised, request = blame.raised, blame.request
    is_error = raised.kind or request or "error" in raised.message.lower()
    if not is_error or raised.kind in _NEVER_VERSIONS:
        return replace(blame, kind=BlameKind.UNCLEAR)
    names = unique(
        [
            *clues.named_in_message(raised, module_index),
            clues.who_says(raised, module_index),
            *clues.homes_of_mentioned_code(raised, module_index),
        ]
    )
    if not names and request and len(request.name) >= _SHORTEST_RARE_NAME:
        names = tuple(module_index.holding(rf"{re.escape(request.name)}\b", clues.job_packages(module_index)))
    if not names:
        return replace(blame, kind=BlameKind.UNCLEAR)
    return replace(blame, kind=BlameKind.MENTIONED, provider=names[0], others=names[1:])


# Blame across inheritance, where the class at fault is often in no frame.
#
# A base class calls `self.step(a, b)`. The subclass, of another package, still defines `step(a)`.
# The traceback then shows only the base's package. The subclass's package is the requirer all the same,
# since it relies on what the base used to do.


def as_override(blame: Blame, subclass_owner: str | None, base_owner: str) -> Blame:
    """Return the blame of a subclass against its base. With no owner, the subclass is the user's."""
    by_user = subclass_owner is None
    return replace(blame, requirer=subclass_owner, provider=base_owner, by_user=by_user, is_override=True)


def _by_override(blame: Blame, definition: str, module_index: ModuleIndex) -> Blame | None:
    """Blame the code that the failing package reaches without importing it: a subclass, or a patch.

    `definition` is a pattern for the source of the class or function that the error names.
    """
    base_owner = blame.requirer
    if not base_owner:
        return None
    if re.search(definition, clues.users_source(blame.raised, module_index)):
        return as_override(blame, None, base_owner)

    called_directly = clues.imported_by(clues.source_asking(blame, module_index), module_index)
    suspects = [*_users_of(blame, module_index), *module_index.dependants(base_owner)]
    suspects = [
        name for name in _building_on(base_owner, suspects, module_index) if name not in called_directly
    ]
    for name in suspects:
        if module_index.holding(definition, [name]):
            return as_override(blame, name, base_owner)
    return None


def _by_abstract_class(blame: Blame, class_name: str, module_index: ModuleIndex) -> Blame | None:
    """Blame a class that lacks a method which its base has made abstract."""
    suspects = [*blame.callers, *clues.imported_nearby(blame.raised, module_index)]
    for owner in module_index.holding(rf"class {re.escape(class_name)}\b", suspects):
        base_owners = module_index.base_owners(class_name, owner)
        if base_owners:
            return as_override(blame, owner, base_owners[0])
    return None


def _by_super(blame: Blame, module_index: ModuleIndex) -> Blame | None:
    """`super()` lacks a name. Blame a base in another package, or else the instance's class."""
    if not blame.requirer:
        return None
    line = blame.raised.frames[-1].source
    above, found, _ = clues.source_asking(blame, module_index).partition(line or "\0")
    classes = re.findall(r"^class (\w+)", above, re.MULTILINE)
    if found and classes:
        base_owners = module_index.base_owners(classes[-1], blame.requirer)
        if base_owners:
            return replace(blame, provider=base_owners[0], others=base_owners[1:])
    owners = _instance_owners(blame, module_index)
    if not owners:
        return None
    return replace(as_override(blame, owners[0], blame.requirer), others=owners[1:])


def _instance_owners(blame: Blame, module_index: ModuleIndex) -> tuple[str, ...]:
    """Return the packages that build on the failing one, and whose classes the user's code names."""
    suspects = _building_on(blame.requirer or "", _users_of(blame, module_index), module_index)
    users_lines = [frame.source for frame in blame.raised.frames if module_index.is_users(frame.file)]
    owners = []
    for code in ("\n".join(users_lines), clues.users_source(blame.raised, module_index)):
        names = unique(_CLASS_NAME.findall(code))[:_MOST_CLASS_NAMES]
        if names:
            owners += module_index.holding(rf"class (?:{'|'.join(names)})\(", suspects)
    return unique([*owners, *(name for name in suspects if name in blame.callers)])


def _users_of(blame: Blame, module_index: ModuleIndex) -> list[str]:
    """Return the packages that may have made the instance: the callers, and what their files import."""
    names = list(clues.imported_by(clues.users_source(blame.raised, module_index), module_index))
    return [*blame.callers, *names, *clues.imported_nearby(blame.raised, module_index)]


def _building_on(base_owner: str, suspects: Iterable[str], module_index: ModuleIndex) -> list[str]:
    """Return the suspects that declare the package, if only for an extra, and that it does not require."""
    below = {base_owner, *module_index.requirements(base_owner)}
    builders = []
    for name in unique(suspects):
        if name not in below and base_owner in module_index.declared([name]):
            builders.append(name)
    return builders
