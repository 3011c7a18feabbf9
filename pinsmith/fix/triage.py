"""Decide whether a failure is worth a search, and whether an import alone would show it."""

from __future__ import annotations

from pinsmith.explain.blame import BlameKind
from pinsmith.fix.candidates import Diagnosis
from pinsmith.fix.releases import Releases


def is_version_fight(diagnosis: Diagnosis, releases: Releases | None = None) -> bool:
    """Return whether other versions of packages are likely to cure the failure."""
    blame = diagnosis.blame
    if blame is None or not diagnosis.candidates:
        return False
    if blame.kind is BlameKind.UNCLEAR:
        return len(blame.callers) > 2
    return not blame.by_user or blame.kind is BlameKind.MISSING_MODULE


def failing_import(diagnosis: Diagnosis) -> str | None:
    """Return Python code that only imports packages, and that should fail in the same way."""
    if diagnosis.run.failure is None:
        return None
    for frame in diagnosis.run.failure.last.frames[1:]:
        path = diagnosis.module_index.relative(frame.file)
        if path and frame.function == "<module>" and not path.endswith("__main__.py"):
            return "import " + path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    return None
