"""Repair what a notebook's cell died of. No cell is run, so only a proven repair is made.

1. Search for a repair of the failure. If it is proven in a copy of the image, apply it.
2. If a version was to blame, also repair what the gate finds in the rest of the notebook.
   Then one restart of the kernel is enough for all of it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from pinsmith.base.errors import NotRestored, PinsmithError
from pinsmith.base.progress import Progress
from pinsmith.base.text import listed
from pinsmith.checks.finding import Report
from pinsmith.commands.install import startup
from pinsmith.commands.install.startup import Verdict
from pinsmith.diagnosis.failure import Failure
from pinsmith.repair import kept_lines
from pinsmith.repair.model import Budget, Evidence, NoRepair, Repair
from pinsmith.repair.repair import apply_repair, cause_of, find_repair
from pinsmith.session import plans
from pinsmith.session.context import load_context
from pinsmith.session.mutex import hold_image
from pinsmith.session.options import InstallOptions, Options

_BUDGET = Budget(timeout=120, trials=20, seconds=600)  # the kernel is busy meanwhile


@dataclass(frozen=True)
class CellRepair:
    """What was done about one failure."""

    verdict: Verdict  # of the image as it is now, with every change that was made
    is_repaired: bool = False
    lines: tuple[str, ...] = ()  # what was repaired, or why not; none if nothing points at a version


def repair_cell(
    options: Options, install_options: InstallOptions, failure: Failure, script: str, progress: Progress
) -> CellRepair:
    """Follow the steps at the top of this file. `script` is the code that the cell ran."""
    options = replace(options, has_upgraded=True)
    context = load_context(options)
    has_cause = cause_of(failure, context.case, script) is not None
    not_a_fight = CellRepair(Verdict(context, {}, Report()))
    if not has_cause and not any(raised.subject for raised in failure.chain):
        return not_a_fight  # most errors of a notebook are of this kind, and must cost no search
    with plans.index_session(context, progress) as index_session:
        found = find_repair(context, index_session, Evidence(failure, script), _BUDGET, progress)
        applied = found if isinstance(found, Repair) and found.is_proven else None
        if applied:
            with hold_image(options.python, progress) as held:
                apply_repair(context, index_session, applied, held.state, install_options, progress)

    if not has_cause and isinstance(found, NoRepair) and not found.trials and not found.edits:
        return not_a_fight

    verdict = _with_the_rest_repaired(options, install_options, progress)
    moved = [f"{change.name} {change.after or 'removed'}" for change in verdict.changes]
    lines = _what_was_found(found) if applied or not moved else []
    if moved:
        lines.append(f"pinsmith: the notebook's code needs other versions. Repaired with {listed(moved, 6)}.")
    if applied:
        changes = (*applied.plan.changes, *verdict.changes)
        verdict = replace(verdict, env=verdict.env | dict(applied.fix.env), changes=changes)
    return CellRepair(verdict, bool(applied or moved), tuple(lines))


def _with_the_rest_repaired(options: Options, install_options: InstallOptions, progress: Progress) -> Verdict:
    """Step 2. If it fails, the repair of the cell still stands."""
    try:
        if options.project:
            unverified = replace(install_options, verify=False)  # a cell may import what only it fetches
            return startup.judge_or_repair(options, unverified, progress, lambda _: None)
    except NotRestored:
        raise
    except PinsmithError as error:
        progress.tell(f"The rest of the notebook was not repaired: {error.message}")
    return startup.judge(options, install_options.lock)


def _what_was_found(found: Repair | NoRepair) -> list[str]:
    if isinstance(found, NoRepair):
        ways = [str(edit) for edit in found.edits] or ["see pinsmith.explain()"]
        return [f"pinsmith: {found.reason}. Next, {'; or '.join(ways)}."]
    lines = kept_lines.lines_to_keep(found.plan, found.fix)
    if not found.is_proven:
        way = f"pinsmith.require(requirements={lines}, install=True)" if lines else str(found.fix)
        guess = f"pinsmith: {found.cause}. Only running the cell can show whether {found.description} helps."
        return [guess, f"To try that: {way}"]
    repaired = [f"pinsmith: {found.cause}. Repaired with {found.description}."]
    if lines:
        repaired.append(f"To have that from the start on a new machine, pass require() requirements={lines}")
    return repaired
