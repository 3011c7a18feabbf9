"""The whole job as pins, for the formats from which a platform builds a fresh environment."""

from __future__ import annotations

from dataclasses import dataclass

from pinsmith.base import versions
from pinsmith.base.credentials import with_references
from pinsmith.export.model import Export
from pinsmith.index.pins import Pin
from pinsmith.knowledge.torch import is_official


@dataclass(frozen=True)
class StackPin:
    name: str
    requirement: str
    reason: str
    index: str | None


def entries(export: Export) -> list[StackPin]:
    """What the plan installs, and what the job needs of the packages that it keeps."""
    planned = {pin.name: pin for pin in export.plan.pins}
    reasons = {change.name: change.reason for change in export.plan.changes}
    table = export.case.knowledge.torch
    found = []
    for name, package in export.plan.predicted.packages.items():
        if pin := planned.get(name):
            found.append(
                StackPin(
                    name, with_references(str(pin)), reasons[name], pin.index and with_references(pin.index)
                )
            )
        elif name in export.after.closure and (package.url or versions.version(package.version)):
            label = package.version.partition("+")[2]
            is_pinned = label and name in table.family and is_official(package) and not package.url
            index = table.index.replace("{build}", label) if is_pinned else None
            kept = Pin(name, package.version, package.url)
            found.append(StackPin(name, with_references(str(kept)), "as the image has it", index))
    return found


def overruled(export: Export) -> list[str]:
    """Packages whose declared requirements the plan leaves unmet on purpose. A resolver must be told."""
    after = export.after
    return sorted(
        {dependency.name for dependency in after.job_dependencies if not after.graph.is_met(dependency)}
    )
