"""Decide whether a failure is worth a search, and whether an import alone would show it.

`run --fix` restarts a job only for a version fight. The user's own error must get one run and no change.

1. No fight: there is no traceback, no candidate, or the fault is the machine's.
2. A fight: a rule knows it, a package is missing or does not load, or the error names a version.
3. If the user's code asked for a name, it is a fight only if some release has that name.
4. If a package asked another for a module's name or a signature, it is a fight.
5. Anything else may be a package that rightly refuses bad input. It is a fight only if `suspicion` finds
   that the code which failed is different in a release that matters.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterator

from pinsmith.diagnosis.blame import Blame, BlameKind
from pinsmith.diagnosis.clues import known_frames
from pinsmith.diagnosis.failure import Frame, Raised
from pinsmith.diagnosis.messages import RequestKind
from pinsmith.repair import suspicion
from pinsmith.repair.candidates import CandidateKind, Diagnosis
from pinsmith.repair.looks import finding, syntax
from pinsmith.repair.looks.building import wanted_name
from pinsmith.repair.looks.look import LookKind
from pinsmith.repair.releases import Releases
from pinsmith.source.module_index import ModuleIndex

_CERTAIN_KINDS = (CandidateKind.KNOWN, CandidateKind.ADD)
_NETWORK_ERROR = re.compile(r"(?:Connect|Connection|HTTP|HTTPStatus|URL|SSL|Proxy|Timeout)(?:Error)?$")
_ASKS_FOR_VERSION = re.compile(r"pip install|\b(?:up|down)grad|[<>=]= ?\d+\.\d|\bversion\b.*\d\.\d", re.I)
_FORWARDS_ARGUMENTS = re.compile(r"[(,] *\*\w")


def is_version_fight(diagnosis: Diagnosis, releases: Releases) -> bool:
    """Follow the steps at the top of this file. Call it before the image's files change."""
    blame = diagnosis.blame
    if blame is None or not diagnosis.candidates:
        return False
    if any(candidate.kind in _CERTAIN_KINDS for candidate in diagnosis.candidates):
        return True
    if not blame.is_about_packages or _is_about_the_machine(blame):
        return False
    if blame.is_loading or blame.kind is BlameKind.BINARY_MISMATCH or _asks_for_version(blame):
        return True
    if blame.by_user or wanted_name(blame.request):
        return _is_fight_over_name(blame, diagnosis, releases)
    return suspicion.points_at_versions(blame, diagnosis, releases)


def _is_about_the_machine(blame: Blame) -> bool:
    """Return whether it is a missing file, a permission or the network. A bad symbol is an OSError too."""
    if blame.kind is BlameKind.BINARY_MISMATCH:
        return False
    kind = blame.raised.kind
    builtin = getattr(builtins, kind, None)
    is_os_error = isinstance(builtin, type) and issubclass(builtin, OSError)
    return is_os_error or bool(_NETWORK_ERROR.search(kind))


def _asks_for_version(blame: Blame) -> bool:
    if blame.way and blame.way.is_sure and blame.way.specifier:
        return True
    if blame.by_user or blame.kind is not BlameKind.REFUSED_VERSION:
        return False
    return blame.raised.kind.endswith("ImportError") or bool(_ASKS_FOR_VERSION.search(blame.raised.message))


def _is_fight_over_name(blame: Blame, diagnosis: Diagnosis, releases: Releases) -> bool:
    """Steps 3 and 4."""
    request = blame.request
    if request is None:
        return False
    if blame.is_override and blame.by_user:  # the user's subclass may be written for another release
        return _some_release_fits(LookKind.STOPS_ASKING, diagnosis, releases)
    if _is_asked_by_user(blame, diagnosis.module_index):
        return bool(request.name or request.module) and _some_release_fits(
            LookKind.OFFERS, diagnosis, releases
        )
    if blame.provider and (request.module or request.kind is RequestKind.SIGNATURE or blame.is_override):
        return True
    # An object that lacks an attribute may be a wrong argument.
    if _some_release_fits(LookKind.OFFERS, diagnosis, releases):
        return True
    return suspicion.points_at_versions(blame, diagnosis, releases)


def _is_asked_by_user(blame: Blame, module_index: ModuleIndex) -> bool:
    """A package may only pass on what the user gave it, as with `**kwargs`."""
    request, name = blame.request, wanted_name(blame.request)
    frames = known_frames(blame.raised, module_index)
    if blame.by_user or request is None:
        return True
    if request.kind is RequestKind.SIGNATURE and not request.name:
        callers = [frame for frame in frames if not _FORWARDS_ARGUMENTS.search(frame.source)]
        return not callers or module_index.is_users(callers[-1].file)

    users_files = {frame.file for frame in frames if module_index.is_users(frame.file)}
    if any(syntax.mentions(frame.source, name) for frame in frames if frame.file not in users_files):
        return False
    if any(syntax.mentions(module_index.source_of(file), name) for file in users_files):
        return True
    # A name that no calling package has came from outside, such as from the user's settings file.
    callers_source = [caller for caller in blame.callers if caller != blame.provider]
    return not module_index.holding(rf"\b{re.escape(name)}\b", callers_source)


def _some_release_fits(kind: LookKind, diagnosis: Diagnosis, releases: Releases) -> bool:
    for name in dict.fromkeys(look.package for look in diagnosis.looks):
        installed = diagnosis.installed_version(name)
        looks = diagnosis.looks_of(name, kind)
        for goes_up in (False, True):
            if installed and finding.nearest(looks, installed, goes_up, releases):
                return True
    return False


def failing_import(diagnosis: Diagnosis) -> str | None:
    """Return Python code that only imports packages, and that should fail in the same way.

    It is the user's own import statement if that failed. Otherwise it imports the module that was loading.
    """
    failure, module_index = diagnosis.run.failure, diagnosis.module_index
    if failure is None:
        return None
    for raised in reversed(failure.chain):
        code = _users_imports(raised, diagnosis) or _loading_module(raised, module_index)
        if code:
            return code
    return None


def _users_imports(raised: Raised, diagnosis: Diagnosis) -> str | None:
    """Return the imports of packages on the last line of the user's code that the traceback shows."""
    module_index = diagnosis.module_index
    users_frames = [frame for frame in raised.frames if module_index.is_users(frame.file)]
    if not users_frames:
        return None
    frame = users_frames[-1]
    statements = syntax.statements_at(module_index.source_of(frame.file), frame.source)
    nodes = [statement.node for statement in statements]
    # Another statement on that line may be the one that failed.
    if not all(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes):
        return None
    lines: list[str] = []
    for node in nodes:
        lines += _package_imports(node, diagnosis)
    return "\n".join(dict.fromkeys(lines)) or None


def _package_imports(node: ast.AST, diagnosis: Diagnosis) -> Iterator[str]:
    """Yield the statement's imports, without those of the user's own modules."""
    missing = diagnosis.blame.missing_module if diagnosis.blame else None

    def is_of_package(module: str) -> bool:
        is_missing = bool(missing) and f"{module}.".startswith(f"{missing}.")
        return is_missing or bool(diagnosis.module_index.provider_of(module))

    if isinstance(node, ast.Import):
        yield from (f"import {alias.name}" for alias in node.names if is_of_package(alias.name))
    elif isinstance(node, ast.ImportFrom) and not node.level and is_of_package(node.module or ""):
        yield ast.unparse(node)


def _loading_module(raised: Raised, module_index: ModuleIndex) -> str | None:
    frames = known_frames(raised, module_index)
    # Skip the program itself and the user's code: importing those would run the job.
    start = 1
    for number, frame in enumerate(frames):
        if module_index.is_users(frame.file):
            start = number + 1
    for frame in frames[start:]:
        module = _module_of(frame, module_index)
        if module:
            return f"import {module}"
    return None


def _module_of(frame: Frame, module_index: ModuleIndex) -> str | None:
    path = module_index.relative(frame.file)
    if not path or frame.function != "<module>":
        return None
    parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
    if "__main__" in parts or not all(part.isidentifier() for part in parts):
        return None
    return ".".join(parts)
