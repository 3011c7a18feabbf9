"""A proof: code that shows a failure, and that only imports and inspects. None of it is the user's own.

1. If an import failed, the proof is that import.
2. If a module, a name or a keyword was missing, the proof looks whether it is there.
3. The user's earlier imports come first, since a repair must not break them.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from pinsmith.diagnosis import confirmation
from pinsmith.diagnosis.blame import Blame
from pinsmith.diagnosis.clues import known_frames, unique
from pinsmith.diagnosis.failure import Failure, Frame, Raised
from pinsmith.diagnosis.messages import Request, RequestKind
from pinsmith.repair import statements
from pinsmith.repair.runner import NOT_SEEN
from pinsmith.source.module_index import ModuleIndex
from pinsmith.source.reader import Answer

_LOOKING = """\
import importlib, inspect, sys

def found(dotted):
    name, *rest = dotted.split(".")
    thing = importlib.import_module(name)
    for part in rest:
        name += "." + part
        thing = getattr(thing, part) if hasattr(thing, part) else importlib.import_module(name)
    return thing

try:
    is_there = {test}
except (ImportError, AttributeError) as error:
    if not any(part in {wanted!r}.split(".") for part in str(error).replace("'", ".").split(".")):
        raise
    is_there = False
sys.exit(0 if is_there else {not_seen})
"""


@dataclass(frozen=True)
class Proof:
    """Code that passes once the failure is repaired."""

    code: str
    is_known_to_fail: bool = False  # in the image as it is, so that no run has to show that
    # The rest is for step 2.
    provider: str | None = None  # only this package can bring the name
    asker: str | None = None  # a release of it that stops asking cures the job, and still fails the proof
    is_decisive: bool = True  # if it does not see the name, then the job will not either

    def can_judge(self, package: str) -> bool:
        """Return whether it can tell the releases of a package that help from those that do not."""
        return self.provider is None or (package == self.provider and self.is_decisive)


def of_failure(failure: Failure, blame: Blame, module_index: ModuleIndex) -> Proof | None:
    """Follow the steps at the top of this file. Return None if only the job itself can show the failure."""
    request = blame.request
    holders = confirmation.holders(blame, module_index)
    is_lacking = bool(
        request and confirmation.has_request(module_index.reader, request, holders) is Answer.NO
    )
    earlier = _earlier_imports(failure.last, module_index)
    for raised in reversed(failure.chain):
        failing = _users_imports(raised, blame, module_index) or _loading_module(raised, module_index)
        if failing:
            return Proof("\n".join(unique([*earlier, *failing])), is_known_to_fail=is_lacking)

    if request is None or not (blame.provider or blame.missing_module):
        return None
    look = _look_for(request, blame, holders)
    if look is None:
        return None
    test, wanted = look
    code = "\n".join([*earlier, _LOOKING.format(test=test, wanted=wanted, not_seen=NOT_SEEN)])
    # An object may have more than its class, and a decorator may take more than the signature shows.
    return Proof(code, is_lacking, blame.provider or "", blame.requirer, is_decisive=bool(request.module))


def _look_for(request: Request, blame: Blame, holders: list[str]) -> tuple[str, str] | None:
    """Return an expression that is true if the name is there, and the dotted name."""
    if request.kind is RequestKind.MODULE and all(map(str.isidentifier, request.module.split("."))):
        return f"importlib.import_module({request.module!r})", request.module
    if not request.name or blame.is_override:
        return None
    if request.kind is RequestKind.SIGNATURE and holders:
        return f"{request.name!r} in inspect.signature(found({holders[0]!r})).parameters", holders[0]
    is_method = blame.asked_at is not None and f"{request.name}(" in blame.asked_at.source
    if request.kind is RequestKind.NAME and (request.module or (holders and is_method)):
        wanted = f"{request.module or holders[0]}.{request.name}"
        return f"[found({wanted!r})]", wanted
    return None


def _users_frames(raised: Raised, module_index: ModuleIndex) -> list[Frame]:
    return [frame for frame in raised.frames if module_index.is_users(frame.file)]


def _earlier_imports(raised: Raised, module_index: ModuleIndex) -> list[str]:
    """Step 3. These stand at the top level, above the failing line, so the job has got past them."""
    lines: list[str] = []
    for frame in _users_frames(raised, module_index):
        for node in statements.parse(module_index.source_of(frame.file)).body:
            if (node.end_lineno or 0) < (frame.line or 0):
                lines += _package_imports(node, "", module_index)
    return lines


def _users_imports(raised: Raised, blame: Blame, module_index: ModuleIndex) -> list[str]:
    """Return the imports of packages on the last line of the user's code that the traceback shows."""
    lines: list[str] = []
    for frame in _users_frames(raised, module_index)[-1:]:
        source = module_index.source_of(frame.file)
        line = frame.source or "".join(source.splitlines()[(frame.line or 1) - 1 :][:1])  # `-c` shows none
        nodes = [statement.node for statement in statements.statements_at(source, line)]
        # Another statement on that line may be the one that failed.
        if all(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes):
            for node in nodes:
                lines += _package_imports(node, blame.missing_module or "", module_index)
    return lines


def _package_imports(node: ast.AST, missing: str, module_index: ModuleIndex) -> Iterator[str]:
    """Yield the statement's imports, without those of the user's own modules."""

    def is_of_package(module: str) -> bool:
        return f"{module}.".startswith(f"{missing}.") or bool(module_index.provider_of(module))

    if isinstance(node, ast.Import):
        yield from (f"import {alias.name}" for alias in node.names if is_of_package(alias.name))
    elif isinstance(node, ast.ImportFrom) and not node.level and is_of_package(node.module or ""):
        yield ast.unparse(node)


def _loading_module(raised: Raised, module_index: ModuleIndex) -> list[str]:
    """Return the import of the module that was loading."""
    frames = known_frames(raised, module_index)
    # Skip the program itself and the user's code: importing those would run the job.
    start = 1
    for number, frame in enumerate(frames):
        if module_index.is_users(frame.file):
            start = number + 1
    for frame in frames[start:]:
        module = module_index.module_of(frame.file)
        if module and frame.function == "<module>" and "__main__" not in module:
            return [f"import {module}"]
    return []
