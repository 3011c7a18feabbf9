"""What a repair must never do. Each plan is compared with the base plan, which the user asked for."""

from __future__ import annotations

from pinsmith.base.text import listed
from pinsmith.checks.graph import Dependency, Graph
from pinsmith.image.snapshot import Snapshot
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner.plan import Plan


def to_plan(plan: Plan, fix: Fix, base_plan: Plan) -> str | None:
    """Say why the plan for a fix must not be tried, or return None."""
    changed = differences(plan, base_plan)
    if not changed and not fix.env:
        return "it changes nothing"
    if TORCH in changed and TORCH in base_plan.predicted.packages:
        return "it would replace torch"

    accepted = {finding.key for finding in base_plan.side_effects}
    for finding in plan.side_effects:
        if finding.key not in accepted:
            return finding.what

    to_build = [pin.name for pin in plan.pins if pin.needs_build and pin.name in changed]
    if to_build:
        return f"{listed(to_build)} would have to be built from source"
    return _new_conflict(plan.predicted, base_plan.predicted)


def differences(plan: Plan, base_plan: Plan) -> list[str]:
    """Return the names of the packages that the two plans leave in different states."""
    ours = {change.name: change.after for change in plan.changes}
    theirs = {change.name: change.after for change in base_plan.changes}
    different = set(ours.items()) ^ set(theirs.items())
    return sorted({name for name, _ in different})


def _new_conflict(after: Snapshot, before: Snapshot) -> str | None:
    """Describe what `pip check` would newly report. The planner lets some of it pass, as waived."""
    old = {(dependency.requirer, dependency.name) for dependency in _unmet(before)}
    for dependency in _unmet(after):
        if (dependency.requirer, dependency.name) not in old:
            return f"{after.packages[dependency.requirer]} requires {dependency}"
    return None


def _unmet(snapshot: Snapshot) -> list[Dependency]:
    graph = Graph(snapshot)
    unmet = []
    for name in sorted(snapshot.packages):
        unmet += [dependency for dependency in graph.dependencies(name) if not graph.is_met(dependency)]
    return unmet
