"""Find the packages that a class inherits from, by a search of its package's source."""

from __future__ import annotations

import re

from pinsmith.source.module_index import ModuleIndex

_MOST_CLASSES = 8  # each may cost a search of the whole package


def base_owners(class_name: str, package: str, module_index: ModuleIndex) -> tuple[str, ...]:
    """Return the other packages that hold the class's bases, the nearest first."""
    owners = []
    queue = [(class_name, "")]  # a class, and the source of the file that mentions it
    for name, near in queue:
        bases, source = _definition(name, near, package, module_index)
        for base in bases:
            owner = module_index.provider_of(_imported_from(base.partition(".")[0], source))
            if owner and owner != package:
                owners.append(owner)
            elif len(queue) < _MOST_CLASSES:
                queue.append((base.rpartition(".")[2], source))
    return tuple(dict.fromkeys(owners))


def _definition(name: str, near: str, package: str, module_index: ModuleIndex) -> tuple[list[str], str]:
    """Return the class's bases as they are written, and the source of its file."""
    pattern = rf"class {re.escape(name)}(?:\(([^)]*)\))?:"
    match = re.search(pattern, near) or next(module_index.matches(pattern, package), None)
    if match is None:
        return [], ""
    bases = re.findall(r"(?:^|,)\s*([\w.]+)\b(?![.=])", match[1] or "")
    return bases, match.string


def _imported_from(name: str, source: str) -> str:
    """Return the module from which the source imports a name. It is empty for a relative import."""
    patterns = (
        rf"from (\w[\w.]*) import (?:\([^)]*?|[^\n(]*?)\b{name}\b",
        rf"^[ \t]*import ([\w.]+) as {name}\b",
        rf"^[ \t]*import ({name})\b",
    )
    for pattern in patterns:
        match = re.search(pattern, source, re.MULTILINE)
        if match:
            return match[1]
    return ""
