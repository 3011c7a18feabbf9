"""The whole job as pins, for the formats from which a platform builds a fresh environment."""

from __future__ import annotations

from dataclasses import dataclass

from pinsmith.base.credentials import with_references
from pinsmith.commands.export.model import Export
from pinsmith.image.snapshot import Package
from pinsmith.index.pins import Pin
from pinsmith.knowledge.torch import TorchTable, is_official


@dataclass(frozen=True)
class StackPin:
    """One package of the job. Its URLs name variables in place of tokens."""

    name: str
    requirement: str
    reason: str
    index: str | None  # the pinned index that serves it


def pins(export: Export) -> list[StackPin]:
    """Return what the plan installs, and the packages that it keeps and the job needs."""
    planned = {pin.name: pin for pin in export.plan.pins}
    reasons = {change.name: change.reason for change in export.plan.changes}
    stack = []
    for name, package in export.plan.predicted.packages.items():
        if name in planned:
            pin = planned[name]
            index = with_references(pin.index) if pin.index else None
            stack.append(StackPin(name, with_references(str(pin)), reasons[name], index))
        elif name in export.after.closure and (package.url or package.parsed_version):
            pin = Pin(name, package.version, package.url)
            index = _index_of(package, export.case.knowledge.torch)
            stack.append(StackPin(name, with_references(str(pin)), "as the image has it", index))
    return stack


def overruled(export: Export) -> list[str]:
    """Name the packages whose declared requirements the plan leaves unmet. A resolver must be told."""
    after = export.after
    unmet = {dependency.name for dependency in after.job_dependencies if not after.graph.is_met(dependency)}
    return sorted(unmet)


def _index_of(package: Package, table: TorchTable) -> str | None:
    """PyTorch's index, for an official build with a label. The default index has no such version."""
    if package.label and package.name in table.family and is_official(package) and not package.url:
        return table.index.replace("{build}", package.label)
    return None
