"""A folder that uv or Poetry manages."""

from __future__ import annotations

import os
import re

from pinsmith.base.text import MEGABYTE, read_text
from pinsmith.builds import tables
from pinsmith.builds.lines import Collector

UV_LOCK = "uv.lock"
_PYTHON_FILES = (".python-version", "runtime.txt")


def collect(folder: str, collector: Collector, extras: tuple[str, ...] = ()) -> None:
    """Add the project's dependencies. Beside a pyproject.toml, a lock only says which versions they get."""
    pyproject, lock = (os.path.normpath(os.path.join(folder, name)) for name in ("pyproject.toml", UV_LOCK))
    if os.path.isfile(pyproject):
        collector.add_project_file(pyproject, extras)
    if not os.path.isfile(lock):
        return
    start = len(collector.lines)
    collector.add_project_file(lock)
    if start:
        collector.preferred += collector.lines[start:]
        del collector.lines[start:]


def pythons(folder: str, collector: Collector, at_hand: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Return the Pythons that a project may get: the one that it names, or else those that it accepts."""
    for name in _PYTHON_FILES:
        path = os.path.join(folder, name)
        stated = re.search(r"\b3\.\d+\b", read_text(path, MEGABYTE)) if os.path.isfile(path) else None
        if stated:
            return (stated[0],)
    wanted = [each for each, _ in collector.pythons]
    fitting = tuple(python for python in at_hand if all(tables.allows(each, python) for each in wanted))
    return fitting or tables.likely_pythons(wanted)
