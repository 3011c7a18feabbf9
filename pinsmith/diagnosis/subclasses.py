"""Blame across inheritance, where the class at fault is often in no frame.

A base class calls `self.step(a, b)`. The subclass, of another package, still defines `step(a)`.
The traceback then shows only the base's package. The subclass's package is the requirer all the same,
since it relies on what the base used to do.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from pinsmith.diagnosis import clues
from pinsmith.diagnosis.blame import Blame
from pinsmith.diagnosis.clues import unique
from pinsmith.source.module_index import ModuleIndex

_CLASS_NAME = re.compile(r"\b[A-Z]\w*[a-z]\w*")
_MOST_CLASS_NAMES = 200


def as_override(blame: Blame, subclass_owner: str | None, base_owner: str) -> Blame:
    """Return the blame of a subclass against its base. With no owner, the subclass is the user's."""
    by_user = subclass_owner is None
    return replace(blame, requirer=subclass_owner, provider=base_owner, by_user=by_user, is_override=True)


def by_override(blame: Blame, definition: str, module_index: ModuleIndex) -> Blame | None:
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


def by_abstract_class(blame: Blame, class_name: str, module_index: ModuleIndex) -> Blame | None:
    """Blame a class that lacks a method which its base has made abstract."""
    suspects = [*blame.callers, *clues.imported_nearby(blame.raised, module_index)]
    for owner in module_index.holding(rf"class {re.escape(class_name)}\b", suspects):
        base_owners = module_index.base_owners(class_name, owner)
        if base_owners:
            return as_override(blame, owner, base_owners[0])
    return None


def by_super(blame: Blame, module_index: ModuleIndex) -> Blame | None:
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
    owners = instance_owners(blame, module_index)
    if not owners:
        return None
    return replace(as_override(blame, owners[0], blame.requirer), others=owners[1:])


def instance_owners(blame: Blame, module_index: ModuleIndex) -> tuple[str, ...]:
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
