"""Packages that an exception hints at: by its words, its failing line, or the source that holds them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pinsmith.explain import messages
from pinsmith.explain.messages import NAME, SIGNATURE, Ask
from pinsmith.explain.tracebacks import Raised
from pinsmith.knowledge import symptoms
from pinsmith.knowledge.torch import TORCH
from pinsmith.modules.module_index import ModuleIndex

_IMPORT = re.compile(r"(?:^|;) *(?:from|import) +(\w[\w.]*)([^;\n]*)", re.MULTILINE)


def unique(names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for name in names if name))


def named_in(raised: Raised, module_index: ModuleIndex) -> tuple[str, ...]:
    """The installed packages that a message mentions, in its order."""
    spellings = symptoms.load().spellings
    words = (*messages.words(raised), *raised.kind.split(".")[:-1][:1])
    by_word = (module_index.provider_of(spellings.get(word.lower(), word)) for word in words)
    paths = messages.paths(raised)
    by_folder = (
        module_index.provider_of(spellings[part])
        for path in paths
        for part in path.split("/")
        if part in spellings
    )
    return tuple(
        n
        for n in unique([*by_word, *map(module_index.owner_of, paths), *by_folder])
        if n in module_index.packages
    )


def homes_in(raised: Raised, module_index: ModuleIndex) -> list[str]:
    """The packages whose classes or functions it mentions. Plain words such as "Client" are anybody's."""
    code = [
        w for w in (raised.kind, *messages.words(raised)) if re.search("[a-z][A-Z]|[A-Za-z]_|[A-Z]{3}", w)
    ]
    homes = (home for word in code for home in symptoms.load().home_of(word))
    return [name for home in homes for name in module_index.installed_as(home)]


def used_last(raised: Raised, module_index: ModuleIndex) -> list[str | None]:
    """The packages that the failing line uses, under whatever name its file imports them."""
    used = {word for frame in raised.frames[-1:] for word in re.findall(r"\w+", frame.source)}
    imports = _IMPORT.findall(last_source(raised, module_index))
    return [
        module_index.provider_of(name)
        for name, rest in imports
        if used & {*re.findall(r"\w+", f"{name} {rest}")}
    ]


def job_of(module_index: ModuleIndex) -> list[str]:
    return [name for name, _ in module_index.case.roots if name != TORCH]  # torch's source has every word


def last_source(raised: Raised, module_index: ModuleIndex) -> str:
    files = [f.file for f in raised.frames if module_index.owner_of(f.file) or module_index.is_users(f.file)]
    return module_index.source_of(files[-1]) if files else ""


def imported(raised: Raised, module_index: ModuleIndex) -> tuple[str, ...]:
    """The packages that the traceback's last few files import."""
    files = unique(frame.file for frame in reversed(raised.frames))
    files = tuple(file for file in files if module_index.owner_of(file) or module_index.is_users(file))
    source = "\n".join(map(module_index.source_of, files[:4]))
    return unique(map(module_index.provider_of, unique(name for name, _ in _IMPORT.findall(source))))


def who_asks(ask: Ask, provider: str, module_index: ModuleIndex) -> str | None:
    if ask.kind not in (NAME, SIGNATURE):
        return None
    users = module_index.holding(rf"{re.escape(ask.name)}\b", module_index.dependants(provider))
    return users[0] if len(users) == 1 else None


def who_says(raised: Raised, module_index: ModuleIndex) -> str | None:
    phrase = max(re.findall(r"[A-Za-z ]{16,40}", raised.message[:300]), key=len, default="")
    speakers = module_index.holding(re.escape(phrase), job_of(module_index)) if phrase else []
    return speakers[0] if len(speakers) == 1 else None
