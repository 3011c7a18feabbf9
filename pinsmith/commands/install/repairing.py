"""Repair what the verification of an install found, and say what was held back.

1. The install has been rolled back. Search for a change on top of its plan, in a copy of the image.
2. If there is none, fail with the cause.
3. Otherwise return one plan with both the install and the repair, and a note for each package that differs.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.errors import OperationFailed
from pinsmith.base.progress import Progress
from pinsmith.base.text import counted, listed
from pinsmith.deep import deep_check
from pinsmith.deep.faults import Fault
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.rules import Fix
from pinsmith.planner.plan import Plan
from pinsmith.repair import objections
from pinsmith.repair.import_repair import ImportRepair, repair_imports
from pinsmith.repair.moves import Attempt
from pinsmith.repair.trial import Budget
from pinsmith.session.context import Context
from pinsmith.session.verifying import Rejected

_BUDGET = Budget(timeout=300, trials=30, seconds=900)


@dataclass(frozen=True)
class Repair:
    """A change that makes the failed steps pass."""

    plan: Plan  # it takes the place of the install's own plan
    fix: Fix
    notes: tuple[str, ...]  # how it differs from that plan, and why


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
    result = repair_imports(context, index_session, code, context.options.allow, _BUDGET, progress, plan)
    if not result.reproduced:
        raise rejected
    if result.attempt is None:
        raise _no_repair(first, result)
    return _described(result.attempt, plan, first)


def _no_repair(fault: Fault, result: ImportRepair) -> OperationFailed:
    searched = "No repair was found"
    if result.spent:
        searched += f" within {result.spent}"
    elif result.trials:
        searched += f" in {counted(len(result.trials), 'trial')}"
    message = f"{fault.summary}. {fault.finding.what}. {searched}. The image is as it was."
    return OperationFailed(message, _ways_out(fault, result))


def _ways_out(fault: Fault, result: ImportRepair) -> Prose:
    ways = [f"{edit.rstrip('.')}." for edit in result.edits]
    if fault.unknown_module:
        ways.append(f"If you know the package that has {fault.unknown_module}, pass --allow NAME.")
    waiver = ":".join(fault.finding.key)
    ways.append(f"To install anyway, pass --ignore {waiver} or --no-verify; `")
    return advice(" ".join(ways), Command("fix"), "` can then search for longer.")


def _described(solution: Attempt, base_plan: Plan, fault: Fault) -> Repair:
    """Give each package that the repair names its reason, in the plan's changes and in a note."""
    plan = solution.trial.plan
    different = objections.differences(plan, base_plan)
    reasons = {}
    for move in solution.moves:
        reason = fault.summary
        if move is not solution.moves[0] and move.before.blame:  # the first fault hid this one
            reason = f"the imports fail with {move.before.blame.raised}"
        for requirement in (*move.fix.install, *move.fix.remove):
            reasons[versions.name_in(requirement)] = reason

    notes = []
    changes = {change.name: change for change in plan.changes}
    for name in different:
        if name in reasons:
            action, condition = _action_and_condition(name, plan, base_plan)
            notes.append(f"{action}: {condition}, {reasons[name]}.")
            if name in changes:
                changes[name] = replace(changes[name], reason=f"{condition}, {reasons[name]}")
    followers = [name for name in different if name not in reasons]
    if followers:
        notes.append(f"The repair also changes what the plan does with {listed(followers)}.")
    if solution.trial.fix.env:
        notes.append(f"{Fix(env=solution.trial.fix.env)}: without that, {fault.summary}.")

    all_notes = tuple(dict.fromkeys((*base_plan.notes, *plan.notes, *notes)))
    plan = replace(plan, changes=tuple(changes.values()), notes=all_notes)
    return Repair(plan, solution.trial.fix, tuple(notes))


def _action_and_condition(name: str, plan: Plan, base_plan: Plan) -> tuple[str, str]:
    """Say what the repair does with a package, and in which state of it the steps fail."""
    failing = base_plan.predicted.packages.get(name)
    passing = plan.predicted.packages.get(name)
    if failing is None:
        return f"Adding {passing}", f"without {name}"
    condition = f"with {failing}"
    if passing is None:
        return f"Leaving out {name}", condition
    if passing.parsed_version and failing.parsed_version and passing.parsed_version > failing.parsed_version:
        return f"Upgrading {name} to {passing.version}", condition
    return f"Holding back {name} at {passing.version}", condition
