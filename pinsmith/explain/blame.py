"""From a failure, with no rule: which package asked, and which failed to provide."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pinsmith.base.text import normalise
from pinsmith.explain import clues, messages
from pinsmith.explain.clues import unique
from pinsmith.explain.messages import BINARY, MODULE, NAME, VERSION, Ask
from pinsmith.explain.tracebacks import CRASH, Failure, Frame, Raised
from pinsmith.knowledge import modules, symptoms
from pinsmith.knowledge.torch import TORCH
from pinsmith.modules.module_index import ModuleIndex

PYTHON = "python"
INSIDE = "inside"  # it failed in a package, in a way that versions often cause
MENTIONED = "mentioned"  # an error with no traceback names a package, or uses its words
UNCLEAR = "unclear"  # it failed in a package, perhaps rightly
OWN = "own"  # it failed in the user's code
UNRELATED = "unrelated"  # memory, disk, network
_SLIPS = ("AttributeError", "TypeError", "NameError", "ImportError", "SyntaxError", "SystemError", CRASH)
_NEVER_VERSIONS = (
    "ZeroDivisionError",
    "PermissionError",
    "IndentationError",
    "TimeoutError",
    "ConnectionError",
)
_LAZY_LOADERS = ("__getattr__", "__getattribute__", "_get_module")


@dataclass(frozen=True)
class Blame:
    kind: str  # one of the above, or an Ask's
    raised: Raised
    ask: Ask | None = None
    requirer: str | None = None
    provider: str | None = None  # not always installed
    others: tuple[str, ...] = ()  # packages that may have been the provider instead
    callers: tuple[str, ...] = ()  # the packages in the traceback, innermost first
    by_user: bool = False  # the user's own code asked
    is_loading: bool = False  # a package was being imported

    @property
    def names(self) -> tuple[str, ...]:
        return unique([self.requirer, self.provider])

    @property
    def is_deliberate(self) -> bool:
        return any(frame.source.startswith(("raise ", "assert ")) for frame in self.raised.frames[-1:])


def blame(failure: Failure, module_index: ModuleIndex) -> Blame:
    """That of the deepest exception which says something: the last line often only wraps it."""
    if symptoms.shows(failure.text, symptoms.load().unrelated):
        return Blame(UNRELATED, failure.chain[-1])
    # A `__getattr__` that fails and then asks its delegate shows nothing of who wanted the name.
    links = [each for each in failure.chain[:-1] if not (each.frames and all(map(_is_loader, each.frames)))]
    blames = [_blame(raised, module_index) for raised in (*links, failure.chain[-1])]
    if blames[-1].kind == OWN and failure.chain[-1].incidental:
        return blames[-1]
    vagueness = {INSIDE: 1, MENTIONED: 2, UNCLEAR: 2, OWN: 3}
    best = min(blames, key=lambda each: vagueness.get(each.kind, 0 if each.provider or each.ask else 1))
    callers = unique([*best.callers, *(name for each in blames for name in each.callers)])
    others = unique([*best.others, *(each.provider for each in blames)])
    return replace(best, callers=callers, others=tuple(name for name in others if name not in best.names))


def _is_loader(frame: Frame) -> bool:
    return frame.function.rpartition(".")[2] in _LAZY_LOADERS


def _blame(raised: Raised, module_index: ModuleIndex) -> Blame:
    frames = [f for f in raised.frames if module_index.owner_of(f.file) or module_index.is_users(f.file)]
    callers = unique(module_index.owner_of(frame.file) for frame in reversed(frames))
    ask = messages.ask_in(raised)
    while ask and len(frames) > 1 and _is_loader(frames[-1]):
        frames.pop()
    # Code that a package generates is in `<string>` too.
    while callers and len(frames) > 1 and frames[-1].file == "<string>":
        frames.pop()
    requirer = module_index.owner_of(frames[-1].file) if frames else None
    start = Blame(
        ask.kind if ask else UNCLEAR,
        raised,
        ask,
        requirer,
        callers=callers,
        by_user=bool(frames) and not requirer,
        is_loading=any(
            frame.function == "<module>" and module_index.owner_of(frame.file) for frame in frames
        ),
    )
    if ask is None:
        found = _unspoken(start, module_index)
    elif ask.kind == BINARY:
        found = _compiled(start, ask, module_index)
    elif ask.module:
        found = _from_module(start, ask, module_index)
    elif ask.kind == VERSION:
        found = _by_words(start, module_index)
    else:
        found = _from_holder(start, ask, module_index)
    if found.by_user and not found.provider and found.kind != MODULE:
        return replace(found, kind=OWN)
    if not frames and ask and ask.name and found.provider in module_index.packages and not found.requirer:
        return replace(found, requirer=clues.who_asks(ask, found.provider or "", module_index))
    return found


def _from_module(start: Blame, ask: Ask, module_index: ModuleIndex) -> Blame:
    is_pythons = ask.module.partition(".")[0] in sys.stdlib_module_names or modules.retired(ask.module)
    if provider := module_index.provider_of(ask.module):
        return replace(start, kind=NAME, provider=provider)
    if is_pythons:
        is_slip = start.by_user and ask.kind != MODULE
        return start if is_slip else replace(start, kind=NAME, provider=PYTHON)
    if ask.kind != MODULE:  # it is there, so the log is of another image
        known = modules.distribution_of(ask.module)
        return replace(start, provider=known or (None if start.by_user else _top(ask.module)))
    provider = modules.distribution_of(ask.module) or _declared(
        ask.module, start.callers or module_index.packages, module_index
    )
    return replace(start, provider=provider)


def _top(module: str) -> str:
    return normalise(module.partition(".")[0])


def _declared(module: str, callers: Iterable[str], module_index: ModuleIndex) -> str | None:
    """A requirement of that name, be it of an extra only."""
    wanted = _top(module)
    return next((name for name in module_index.declared(callers) if wanted in _spellings(name)), None)


def _spellings(name: str) -> set[str]:
    return {name, name.removeprefix("python-"), name.removeprefix("py"), name.removesuffix("-python")}


def _from_holder(start: Blame, ask: Ask, module_index: ModuleIndex) -> Blame:
    """A class or a function is named, but not its module."""
    parts = [part for part in ask.holder.split(".") if not part.startswith(("<", "__"))]
    is_undefined = ask.holder == ask.name and start.raised.kind == "NameError"
    if is_undefined and start.raised.frames:
        return _unspoken(start, module_index)
    homes = [name for part in (ask.holder, *parts) for name in symptoms.load().home_of(part)]
    installed = [name for home in homes for name in module_index.installed_as(home)]
    definition = rf"(?:class|def) {re.escape(parts[0] if parts else ask.holder)}\b"
    if start.by_user and re.search(definition, clues.last_source(start.raised, module_index)):
        return start
    near = [
        *clues.imported(start.raised, module_index),
        *start.callers,
        *module_index.requirements(start.requirer or ""),
    ]
    likely = module_index.holding(definition, [*installed, *near])
    # The user's own `MyConfig` matches a pattern too, but compiled classes are in no source.
    is_compiled = ask.holder[:1].islower() or "." in ask.holder
    likely += [
        name for name in installed if not start.by_user or is_compiled or not module_index.has_source(name)
    ]
    if (
        start.requirer not in module_index.packages
        and not module_index.case.job_dependencies
        and not start.by_user
    ):
        likely += homes[:1]  # the log is of another image
    # A package agrees with itself, so a class of its own that fails it has inherited the fault.
    providers = unique(name for name in likely if name != start.requirer)
    if not providers:
        return _unspoken(start, module_index)
    return replace(start, provider=providers[0], others=providers[1:])


def _compiled(start: Blame, ask: Ask, module_index: ModuleIndex) -> Blame:
    table = symptoms.load()

    def homes(name: str) -> list[str]:
        found = table.home_of(os.path.basename(name))
        return [each for home in found for each in module_index.installed_as(home)] or found[:1]

    stem = os.path.basename(ask.library).partition(".")[0].lstrip("_").removeprefix("lib")
    by_file = (
        module_index.owner_of(ask.library),
        module_index.provider_of(stem),
        modules.distribution_of(stem),
    )
    requirer = next(iter(unique([*by_file, *homes(ask.library), start.requirer])), None)
    providers = unique([*homes(ask.symbol), module_index.provider_of(ask.module or ask.symbol)])
    if ask.symbol.startswith(("Py", "_Py")) and not providers:
        providers = (PYTHON,)
    elif not providers and (ask.name.islower() or requirer in module_index.case.knowledge.torch.companions):
        providers = (TORCH,)  # an operator
    if requirer in providers:  # it was only loading another's library
        requirer = next((name for name in start.callers if name not in providers), None)
    provider = next(iter(providers), None)
    return replace(start, requirer=requirer, provider=provider, others=providers[1:], by_user=False)


def _by_words(start: Blame, module_index: ModuleIndex) -> Blame:
    """A package's own complaint about another: "X 2 is not supported", "please install Y"."""
    if start.by_user and not start.raised.kind.endswith("ImportError"):
        return start
    named = clues.named_in(start.raised, module_index)
    requirer = start.requirer or (None if start.by_user else clues.who_says(start.raised, module_index))
    others = tuple(name for name in named if name != requirer)
    if absent := _advised_and_absent(start, module_index):
        return replace(start, kind=MODULE, requirer=requirer, provider=absent, others=others)
    # A package that names itself first is telling its caller what it no longer does.
    if others and not (requirer in named[:1] and others[0] in start.callers):
        return replace(start, requirer=requirer, provider=others[0], others=others[1:])
    found = _unspoken(start, module_index)
    return replace(found, kind=VERSION) if found.requirer and found.provider else found


def _advised_and_absent(start: Blame, module_index: ModuleIndex) -> str | None:
    """Any program can print `pip install X`, so the name has to be known from elsewhere too."""
    trusted = {*modules.well_known().values(), *module_index.declared(start.callers or module_index.packages)}
    for word in messages.advised(start.raised):
        name = modules.distribution_of(word.replace("-", "_")) or normalise(word)
        if name in trusted and name != start.requirer and not module_index.installed_as(name):
            return name
    return None


def _unspoken(start: Blame, module_index: ModuleIndex) -> Blame:
    """The message says nothing of the cause, which leaves the place where one package called another."""
    raised = start.raised
    if start.by_user:
        return replace(start, kind=OWN)
    if not raised.frames:
        return _from_one_line(start, module_index)
    is_slip = (
        raised.kind in _SLIPS
        and not start.is_deliberate
        and (start.ask or raised.kind == CRASH or len(start.callers) > 1)
    )
    kind = INSIDE if start.is_loading or is_slip else UNCLEAR
    others = unique(
        [
            *clues.named_in(raised, module_index),
            *clues.used_last(start.raised, module_index),
            *clues.homes_in(raised, module_index),
        ]
    )
    if len(start.callers) < 2 or raised.kind in ("NameError", CRASH):
        return replace(start, kind=kind, others=others)
    return replace(start, kind=kind, requirer=start.callers[1], provider=start.callers[0], others=others)


def _from_one_line(start: Blame, module_index: ModuleIndex) -> Blame:
    """With no traceback, all that is left is whose words these are."""
    raised = start.raised
    if raised.kind in _NEVER_VERSIONS or not (raised.kind or start.ask or "error" in raised.message.lower()):
        return replace(start, kind=UNCLEAR)
    names = unique(
        [
            *clues.named_in(raised, module_index),
            clues.who_says(raised, module_index),
            *clues.homes_in(raised, module_index),
        ]
    )
    if not names and start.ask and len(start.ask.name) > 7:
        names = tuple(module_index.holding(rf"{re.escape(start.ask.name)}\b", clues.job_of(module_index)))
    return (
        replace(start, kind=MENTIONED, provider=names[0], others=names[1:])
        if names
        else replace(start, kind=UNCLEAR)
    )
