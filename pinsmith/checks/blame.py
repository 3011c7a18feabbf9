"""From a failure, with no rule: which package asked, and which failed to provide."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pinsmith.checks import blame_messages as messages
from pinsmith.checks.blame_messages import BINARY, MODULE, NAME, SIGNATURE, VERSION, Ask
from pinsmith.checks.catalogue import Catalogue
from pinsmith.checks.tracebacks import CRASH, Failure, Raised
from pinsmith.knowledge import modules, symptoms
from pinsmith.knowledge.torch import TORCH
from pinsmith.text import normalise

PYTHON = "python"
INSIDE = "inside"  # it failed in a package, in a way that versions often cause
UNCLEAR = "unclear"  # it failed in a package, perhaps rightly
OWN = "own"  # it failed in the user's code
UNRELATED = "unrelated"  # memory, disk, network
_SLIPS = ("AttributeError", "TypeError", "NameError", "ImportError", "SyntaxError", "SystemError", CRASH)
_LAZY_LOADERS = ("__getattr__", "__getattribute__", "_get_module")


@dataclass(frozen=True)
class Blame:
    kind: str  # one of the above, or an Ask's
    raised: Raised
    ask: Ask | None = None
    asker: str | None = None
    provider: str | None = None  # not always installed
    others: tuple[str, ...] = ()  # packages that may have been the provider instead
    callers: tuple[str, ...] = ()  # the packages in the traceback, innermost first
    by_user: bool = False  # the user's own code asked

    @property
    def names(self) -> tuple[str, ...]:
        return unique([self.asker, self.provider])

    @property
    def is_deliberate(self) -> bool:
        return any(frame.source.startswith(("raise ", "assert ")) for frame in self.raised.frames[-1:])


def unique(names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for name in names if name))


def blame(failure: Failure, catalogue: Catalogue) -> Blame:
    """That of the deepest exception which says something: the last line often only wraps it."""
    if symptoms.shows(failure.text, symptoms.load().unrelated):
        return Blame(UNRELATED, failure.chain[-1])
    blames = [_blame(raised, catalogue) for raised in failure.chain]
    if blames[-1].kind == OWN and failure.chain[-1].incidental:
        return blames[-1]
    vagueness = {INSIDE: 1, UNCLEAR: 2, OWN: 3}
    best = min(blames, key=lambda each: vagueness.get(each.kind, 0 if each.provider or each.ask else 1))
    callers = unique([*best.callers, *(name for each in blames for name in each.callers)])
    others = unique([*best.others, *(each.provider for each in blames)])
    return replace(best, callers=callers, others=tuple(name for name in others if name not in best.names))


def _blame(raised: Raised, catalogue: Catalogue) -> Blame:
    frames = [f for f in raised.frames if catalogue.owner_of(f.file) or catalogue.is_users(f.file)]
    callers = unique(catalogue.owner_of(frame.file) for frame in reversed(frames))
    ask = messages.ask_in(raised)
    while ask and len(frames) > 1 and frames[-1].function.rpartition(".")[2] in _LAZY_LOADERS:
        frames.pop()
    # Code that a package generates is in `<string>` too.
    while callers and len(frames) > 1 and frames[-1].file == "<string>":
        frames.pop()
    asker = catalogue.owner_of(frames[-1].file) if frames else None
    start = Blame(
        ask.kind if ask else UNCLEAR, raised, ask, asker, None, (), callers, bool(frames) and not asker
    )
    if ask is None:
        found = _unspoken(start, catalogue)
    elif ask.kind == BINARY:
        found = _compiled(start, ask, catalogue)
    elif ask.module:
        found = _from_module(start, ask, catalogue)
    elif ask.kind == VERSION:
        found = _by_words(start, catalogue)
    else:
        found = _from_holder(start, ask, catalogue)
    if found.by_user and not found.provider and found.kind != MODULE:
        return replace(found, kind=OWN)
    if not frames and ask and ask.name and found.provider in catalogue.packages and not found.asker:
        return replace(found, asker=_who_asks(ask, found.provider or "", catalogue))
    return found


def _from_module(start: Blame, ask: Ask, catalogue: Catalogue) -> Blame:
    is_pythons = ask.module.partition(".")[0] in sys.stdlib_module_names or modules.retired(ask.module)
    if provider := catalogue.provider_of(ask.module):
        return replace(start, kind=NAME, provider=provider)
    if is_pythons:
        is_slip = start.by_user and ask.kind != MODULE
        return start if is_slip else replace(start, kind=NAME, provider=PYTHON)
    if ask.kind != MODULE:  # it is there, so the log is of another image
        known = modules.distribution_of(ask.module)
        return replace(start, provider=known or (None if start.by_user else _top(ask.module)))
    provider = modules.distribution_of(ask.module) or _declared(ask.module, start.callers, catalogue)
    return replace(start, provider=provider)


def _top(module: str) -> str:
    return normalise(module.partition(".")[0])


def _declared(module: str, callers: Iterable[str], catalogue: Catalogue) -> str | None:
    """A requirement of that name, be it of an extra only."""
    wanted = _top(module)
    return next((name for name in catalogue.declared(callers) if wanted in _spellings(name)), None)


def _spellings(name: str) -> set[str]:
    return {name, name.removeprefix("python-"), name.removeprefix("py"), name.removesuffix("-python")}


def _from_holder(start: Blame, ask: Ask, catalogue: Catalogue) -> Blame:
    """A class or a function is named, but not its module."""
    parts = [part for part in ask.holder.split(".") if not part.startswith(("<", "__"))]
    is_undefined = ask.holder == ask.name and start.raised.kind == "NameError"
    if is_undefined and start.raised.frames:
        return _unspoken(start, catalogue)
    homes = [name for part in (ask.holder, *parts) for name in symptoms.load().home_of(part)]
    installed = [name for home in homes for name in catalogue.installed_as(home)]
    near = unique([*imported(start, catalogue), *start.callers, *catalogue.requirements(start.asker or "")])
    defining = catalogue.holding(rf"(?:class|def) {re.escape(parts[0])}\b", near) if parts else []
    if (
        start.by_user
        and parts
        and re.search(rf"(?:class|def) {re.escape(parts[0])}\b", _source(start, catalogue))
    ):
        return start
    likely = [name for name in installed if name in defining] + defining + installed
    if start.asker not in catalogue.packages and not catalogue.case.job_needs:
        likely += homes[:1]  # the log is of another image
    # A package agrees with itself, so a class of its own that fails it has inherited the fault.
    providers = unique(name for name in likely if name != start.asker)
    if not providers:
        return _unspoken(start, catalogue) if start.raised.frames else start
    return replace(start, provider=providers[0], others=providers[1:])


def _compiled(start: Blame, ask: Ask, catalogue: Catalogue) -> Blame:
    table = symptoms.load()

    def homes(name: str) -> list[str]:
        found = table.home_of(os.path.basename(name))
        return [each for home in found for each in catalogue.installed_as(home)] or found[:1]

    stem = os.path.basename(ask.library).partition(".")[0].lstrip("_").removeprefix("lib")
    by_file = (catalogue.owner_of(ask.library), catalogue.provider_of(stem), modules.distribution_of(stem))
    asker = next(iter(unique([*by_file, *homes(ask.library), start.asker])), None)
    providers = unique([*homes(ask.symbol), catalogue.provider_of(ask.module or ask.symbol)])
    if ask.symbol.startswith(("Py", "_Py")) and not providers:
        providers = (PYTHON,)
    elif not providers and (ask.name.islower() or asker in catalogue.case.knowledge.torch.companions):
        providers = (TORCH,)  # an operator
    if asker in providers:  # it was only loading another's library
        asker = next((name for name in start.callers if name not in providers), None)
    provider = next(iter(providers), None)
    return replace(start, asker=asker, provider=provider, others=providers[1:], by_user=False)


def _by_words(start: Blame, catalogue: Catalogue) -> Blame:
    """A package's own complaint about another: "X 2 is not supported", "please install Y"."""
    named = named_in(start.raised, catalogue)
    advised = (
        modules.distribution_of(name.replace("-", "_")) or normalise(name)
        for name in messages.advised(start.raised)
    )
    trusted = {*modules.well_known().values(), *catalogue.declared(start.callers or catalogue.packages)}
    absent = [name for name in advised if name in trusted and not catalogue.installed_as(name)]
    if start.by_user and not start.raised.kind.endswith("ImportError"):
        return start
    if absent and start.asker not in absent:
        asker = start.asker or next(iter(named), None)
        return replace(start, kind=MODULE, asker=asker, provider=absent[0], others=named)
    if start.asker is None:
        speaker = _who_says(start.raised, catalogue) or next(iter(named[1:]), None)
        providers = [name for name in named if name != speaker]
        return replace(
            start, asker=speaker, provider=next(iter(providers), None), others=tuple(providers[1:])
        )
    others = tuple(name for name in named if name != start.asker)
    if others and not (start.asker in named[:1] and others[0] in start.callers):
        return replace(start, provider=others[0], others=others[1:])
    found = _unspoken(start, catalogue)
    return replace(found, kind=VERSION, others=others) if found.provider else found


def _unspoken(start: Blame, catalogue: Catalogue) -> Blame:
    """The message says nothing of the cause, which leaves the place where one package called another."""
    raised = start.raised
    if start.by_user or not raised.frames:
        return replace(start, kind=OWN if start.by_user else UNCLEAR)
    is_loading = any(f.function == "<module>" and catalogue.owner_of(f.file) for f in raised.frames)
    is_slip = (
        raised.kind in _SLIPS
        and not start.is_deliberate
        and (start.ask or raised.kind == CRASH or len(start.callers) > 1)
    )
    kind = INSIDE if is_loading or is_slip else UNCLEAR
    others = named_in(raised, catalogue)
    if len(start.callers) < 2 or raised.kind in ("NameError", CRASH):
        return replace(start, kind=kind, others=others)
    return replace(start, kind=kind, asker=start.callers[1], provider=start.callers[0], others=others)


def named_in(raised: Raised, catalogue: Catalogue) -> tuple[str, ...]:
    """The installed packages that a message mentions, in its order."""
    spellings = (TORCH if word.lower() == "pytorch" else word for word in messages.words(raised))
    kinds = raised.kind.split(".")[:-1][:1]
    return unique(catalogue.provider_of(word) for word in (*spellings, *kinds))


def _source(found: Blame, catalogue: Catalogue) -> str:
    files = [f.file for f in found.raised.frames if catalogue.owner_of(f.file) or catalogue.is_users(f.file)]
    return catalogue.source_of(files[-1]) if files else ""


def imported(found: Blame, catalogue: Catalogue) -> tuple[str, ...]:
    """The packages that the traceback's last few files import."""
    files = unique(frame.file for frame in reversed(found.raised.frames))
    files = tuple(file for file in files if catalogue.owner_of(file) or catalogue.is_users(file))
    source = "\n".join(map(catalogue.source_of, files[:4]))
    names = re.findall(r"(?:^|;) *(?:from|import) +(\w[\w.]*)", source, re.MULTILINE)
    return unique(map(catalogue.provider_of, unique(names)))


def _who_asks(ask: Ask, provider: str, catalogue: Catalogue) -> str | None:
    if ask.kind not in (NAME, SIGNATURE):
        return None
    users = catalogue.holding(rf"{re.escape(ask.name)}\b", catalogue.dependants(provider))
    return users[0] if len(users) == 1 else None


def _who_says(raised: Raised, catalogue: Catalogue) -> str | None:
    phrase = max(re.findall(r"[A-Za-z ]{16,40}", raised.message[:300]), key=len, default="")
    speakers = (
        catalogue.holding(re.escape(phrase), (name for name, _ in catalogue.case.roots)) if phrase else []
    )
    return speakers[0] if len(speakers) == 1 else None
