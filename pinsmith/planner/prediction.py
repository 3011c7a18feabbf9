"""The Snapshot that a set of changes should produce."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pinsmith.checks.case import Case
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.text import strip_credentials


def predict(
    case: Case, added: Sequence[Package], removed: frozenset[str], env: dict[str, str | None]
) -> Snapshot:
    snapshot = case.snapshot
    touched = removed | {package.name for package in added}
    copies = [*snapshot.packages.values(), *snapshot.hidden]
    staying = [
        p
        for p in copies
        if p.name not in touched or (p.location and p.location not in snapshot.python.removable)
    ]
    packages: dict[str, Package] = {}
    hidden = []
    for package in (*(replace(package, location=snapshot.python.target) for package in added), *staying):
        if packages.setdefault(package.name, package) is not package:
            hidden.append(package)
    recorded = (*snapshot.choices.requirements, *(strip_credentials(demand.text) for demand in case.asked))
    return replace(
        snapshot,
        packages=dict(sorted(packages.items())),
        hidden=tuple(hidden),
        env=snapshot.env | env,
        choices=replace(snapshot.choices, requirements=recorded),
    )
