"""Repair what the verification of an install found, and say what differs from its plan.

1. The install has been rolled back. Search for a change on top of its plan, in a copy of the image.
2. If there is none, fail with the cause.
3. Otherwise return one plan with both the install and the repair, and a note for each package that differs.
"""

from __future__ import annotations

from dataclasses import replace

from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import OperationFailed
from pinsmith.base.progress import Progress
from pinsmith.base.text import listed
from pinsmith.deep import deep_check
from pinsmith.deep.faults import Fault
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.rules import Fix
from pinsmith.planner.plan import Plan
from pinsmith.repair.repair import Budget, Evidence, NoRepair, Repair, find_repair
from pinsmith.repair.trials import differences
from pinsmith.session.apply import Rejected
from pinsmith.session.context import Context

_BUDGET = Budget(timeout=300, trials=30, seconds=900)


def find(
    context: Context, plan: Plan, rejected: Rejected, index_session: IndexSession, progress: Progress
) -> Repair:
    """Return a repair for the steps that rejected `plan`, or raise an error that gives the cause."""
    first = rejected.faults[0]
    if any(fault.of_host or fault.needs_gpu for fault in rejected.faults):
        raise rejected  # the trials do not judge the machine or its GPU

    progress.tell(f"{first.summary}. Searching for a repair.")
    code = deep_check.script_for_repair(
        rejected.verification, rejected.faults, index_session.resolver.scratch
    )
    found = find_repair(context, index_session, Evidence(code=code, base_plan=plan), _BUDGET, progress)
    if isinstance(found, Repair):
        return _described(found, plan, first)
    if found.passes:
        raise rejected
    raise _no_repair(first, found)


def _no_repair(fault: Fault, found: NoRepair) -> OperationFailed:
    message = f"{fault.finding.what}. There is no repair: {found.reason}. The image is as it was."
    waiver = ":".join(fault.finding.key)
    anyway = f"To install anyway, pass --ignore {waiver} or --no-verify; `"
    ways = f"{found.hint} " if found.edits or fault.unknown_module else ""
    return OperationFailed(message, advice(ways, anyway, Command("fix"), "` can then search for longer."))


def _described(repair: Repair, base_plan: Plan, fault: Fault) -> Repair:
    """Give each package that the repair names its reason, in the plan's changes and in a note."""
    plan, reasons = repair.plan, repair.reasons
    different = differences(plan, base_plan)
    notes = []
    changes = {change.name: change for change in plan.changes}
    for name in different:
        if name in reasons:
            notes.append(f"{_action(name, plan, base_plan)}: {reasons[name]}.")
            if name in changes:
                changes[name] = replace(changes[name], reason=reasons[name])
    followers = [name for name in different if name not in reasons]
    if followers:
        notes.append(f"The repair also changes what the plan does with {listed(followers)}.")
    if repair.fix.env:
        notes.append(f"{Fix(env=repair.fix.env)}: without that, {fault.summary}.")

    all_notes = tuple(dict.fromkeys((*base_plan.notes, *plan.notes, *notes)))
    plan = replace(plan, changes=tuple(changes.values()), notes=all_notes)
    return replace(repair, plan=plan, note="\n".join(notes))


def _action(name: str, plan: Plan, base_plan: Plan) -> str:
    """Say what the repair does with a package."""
    failing = base_plan.predicted.packages.get(name)
    passing = plan.predicted.packages.get(name)
    if failing is None:
        return f"Adding {passing}"
    if passing is None:
        return f"Leaving out {name}"
    return f"Taking {passing} in place of {failing.version}"
