"""Find the packages that an exception hints at: by its words, its failing line, or their source."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from keyword import kwlist

from pinsmith.diagnosis import messages
from pinsmith.diagnosis.blame import Blame
from pinsmith.diagnosis.failure import Frame, Raised
from pinsmith.diagnosis.messages import Request, RequestKind
from pinsmith.knowledge.torch import TORCH
from pinsmith.source.module import Imported, Module
from pinsmith.source.module_index import ModuleIndex

_IMPORT = re.compile(r"(?:^|;) *(?:from|import) +(\w[\w.]*)( import \([^)]{0,4000}|[^;\n]*)", re.MULTILINE)
_FURTHER_MODULE = re.compile(r", *(\w[\w.]*)")  # as in `import os, torch`
_LOOKS_LIKE_CODE = re.compile("[a-z][A-Z]|[A-Za-z]_|[A-Z]{3}")  # a plain word such as "Client" is anybody's
_MOST_FILES_READ = 4


def unique(names: Iterable[str | None]) -> tuple[str, ...]:
    """Return the names in their order, without repeats and without empty ones."""
    return tuple(dict.fromkeys(name for name in names if name))


def known_frames(raised: Raised, module_index: ModuleIndex) -> list[Frame]:
    """Return the frames of packages and of the user's code. Those of Python itself are skipped."""
    frames = []
    for frame in raised.frames:
        if module_index.owner_of(frame.file) or module_index.is_users(frame.file):
            frames.append(frame)
    return frames


def named_in_message(raised: Raised, module_index: ModuleIndex) -> list[str]:
    """Return the installed packages that the message names: first in words, then in paths."""
    spellings = module_index.case.knowledge.symptoms.spellings
    words = messages.words(raised)
    if "." in raised.kind:  # as in `torch.OutOfMemoryError`
        words.append(raised.kind.partition(".")[0])
    names = [module_index.provider_of(spellings.get(word.lower(), word)) for word in words]

    paths = messages.paths(raised)
    names += [module_index.owner_of(path) for path in paths]
    for path in paths:
        for part in path.split("/"):
            if part in spellings:
                names.append(module_index.provider_of(spellings[part]))
    return [name for name in unique(names) if name in module_index.packages]


def installed_homes(code_name: str, module_index: ModuleIndex) -> list[str]:
    """Return the installed packages that symptoms.toml gives for a class, a function or a symbol."""
    names = []
    for home in module_index.case.knowledge.symptoms.home_of(code_name):
        names += module_index.installed_as(home)
    return names


def homes_of_mentioned_code(raised: Raised, module_index: ModuleIndex) -> list[str]:
    """Return the installed packages whose classes or functions the exception mentions."""
    names = []
    for word in (raised.kind, *messages.words(raised)):
        if _LOOKS_LIKE_CODE.search(word):
            names += installed_homes(word, module_index)
    return names


def used_by_failing_line(raised: Raised, module_index: ModuleIndex) -> tuple[str, ...]:
    """Return the packages that the failing line uses, under whatever name its file imports them."""
    if not raised.frames:
        return ()
    frames = known_frames(raised, module_index) or raised.frames
    used = set(re.findall(r"(?<![\w.])\w+", frames[-1].source)) - set(kwlist)
    names = []
    for module, rest in _IMPORT.findall(last_source(raised, module_index)):
        if used.intersection(re.findall(r"\w+", f"{module} {rest}")):
            names.append(module_index.provider_of(module))
    return unique(names)


def callee_with(keyword: str, frame: Frame, module_index: ModuleIndex) -> str:
    """Return the dotted name of the imported thing to which a frame's line passes this keyword."""
    module = Module(module_index.module_of(frame.file), module_index.source_of(frame.file), is_package=False)
    try:
        calls = [node for node in ast.walk(module.tree) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError, RecursionError):
        return ""
    for call in calls:
        is_on_line = call.lineno <= (frame.line or 0) <= (call.end_lineno or 0)
        if is_on_line and any(passed.arg == keyword for passed in call.keywords):
            head, *rest = ast.unparse(call.func).split(".")
            for meaning, *_ in module.bindings_of(head):
                if isinstance(meaning, Imported) and all(map(str.isidentifier, rest)):
                    return ".".join(filter(None, [*meaning, *rest]))
    return ""


def job_packages(module_index: ModuleIndex) -> list[str]:
    """Return the job's own packages, to search their source. torch is left out: it has every word."""
    return [name for name, _ in module_index.case.roots if name != TORCH]


def last_source(raised: Raised, module_index: ModuleIndex) -> str:
    """Return the source of the innermost file that belongs to a package or to the user."""
    frames = known_frames(raised, module_index)
    if not frames:
        return ""
    return module_index.source_of(frames[-1].file)


def imported_nearby(raised: Raised, module_index: ModuleIndex) -> tuple[str, ...]:
    """Return the packages that the traceback's last few files import."""
    files = unique(frame.file for frame in reversed(known_frames(raised, module_index)))
    source = "\n".join(module_index.source_of(file) for file in files[:_MOST_FILES_READ])
    return imported_by(source, module_index)


def imported_by(source: str, module_index: ModuleIndex) -> tuple[str, ...]:
    """Return the installed packages that some code imports."""
    modules = []
    for module, rest in _IMPORT.findall(source):
        modules.append(module)
        if not rest.startswith(" import"):
            modules += _FURTHER_MODULE.findall(rest)
    return unique(module_index.provider_of(module) for module in unique(modules))


def users_source(raised: Raised, module_index: ModuleIndex) -> str:
    """Return the user's own code in the traceback: whole files where they are here, else the lines shown."""
    frames = [frame for frame in raised.frames if module_index.is_users(frame.file)]
    files = unique(frame.file for frame in reversed(frames))[:_MOST_FILES_READ]
    return "\n".join([*map(module_index.source_of, files), *(frame.source for frame in frames)])


def source_asking(blame: Blame, module_index: ModuleIndex) -> str:
    """Return the source of the requirer's innermost file in the traceback."""
    for frame in reversed(blame.raised.frames):
        if blame.requirer and module_index.owner_of(frame.file) == blame.requirer:
            return module_index.source_of(frame.file)
    return ""


def who_requests(request: Request, provider: str, module_index: ModuleIndex) -> str | None:
    """Return the dependant of `provider` whose source has the missing name, if there is exactly one."""
    if request.kind not in (RequestKind.NAME, RequestKind.SIGNATURE):
        return None
    users = module_index.holding(rf"{re.escape(request.name)}\b", module_index.dependants(provider))
    return users[0] if len(users) == 1 else None


def who_says(raised: Raised, module_index: ModuleIndex) -> str | None:
    """Return the job's package whose source has the message's longest phrase, if there is exactly one."""
    phrases = re.findall(r"[A-Za-z ]{16,40}", raised.message[:300])
    if not phrases:
        return None
    speakers = module_index.holding(re.escape(max(phrases, key=len)), job_packages(module_index))
    return speakers[0] if len(speakers) == 1 else None
