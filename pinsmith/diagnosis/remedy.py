"""Say what to do about a blame: which package to move, and which way."""

from __future__ import annotations

import shlex

from pinsmith.diagnosis.blame import PYTHON, Blame, BlameKind
from pinsmith.diagnosis.way import Direction, Way
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
from pinsmith.source.module_index import ModuleIndex

_A_VERSION = {Direction.OLDER: "an older", Direction.NEWER: "a newer"}


def fixes(blame: Blame, module_index: ModuleIndex) -> tuple[Fix, ...]:
    """Return the change that the error or the source states, if there is one."""
    way = blame.way
    if (
        blame.instead
        or way is None
        or not way.is_sure
        or not way.specifier
        or _moves_torch(blame, module_index)
    ):
        return ()
    return (Fix(install=(f"{blame.provider}{way.specifier}",)),)


def in_words(blame: Blame, module_index: ModuleIndex) -> str:
    """Return the advice for a blame that adds no package."""
    if blame.kind is BlameKind.MISSING_MODULE and not blame.provider:
        return f"install the package that provides {blame.request}"
    if blame.instead:
        return blame.instead
    if blame.requirer == blame.provider:
        return f"restart Python if {blame.requirer} was changed while it ran; else reinstall it"
    change = _along(blame.way, blame, module_index) if blame.way else _any_other_version(blame, module_index)
    if blame.kind is BlameKind.MENTIONED:
        return f"if the same code used to work, {change}"
    if blame.by_user:
        return f"update your code, or {change}"
    return change


def _along(way: Way, blame: Blame, module_index: ModuleIndex) -> str:
    move = f"{_A_VERSION[way.direction]} {blame.provider}"
    if way.specifier:
        move = shlex.quote(f"{blame.provider}{way.specifier}")
    if blame.provider in module_index.case.knowledge.torch.family - {TORCH}:
        move += " with the torch that it was built for"
    moves = [move]
    if blame.requirer in module_index.packages and way.requirer_can_move:
        moves.append(f"{_A_VERSION[way.direction.opposite]} {blame.requirer}")
    if _moves_torch(blame, module_index):  # the image's torch should stay
        moves.reverse()
    verb = "install" if way.is_sure else "try"
    return f"{verb} {', or '.join(moves)}"


def _any_other_version(blame: Blame, module_index: ModuleIndex) -> str:
    names = [name for name in reversed(blame.names) if name != PYTHON]
    if not names:
        return "use another Python"
    # For a log of another image, a name may be only a module's. Anybody can publish under such a name.
    known = [name for name in names if module_index.is_known(name)]
    if not known:
        return "name the image that the log is of, with --python or --from"
    return f"install another version of {' or of '.join(known)}"


def _moves_torch(blame: Blame, module_index: ModuleIndex) -> bool:
    return blame.provider in module_index.case.knowledge.torch.family
