"""Repair a failing import by trials in a copy of the image. None of the user's own code runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pinsmith.base.progress import Progress
from pinsmith.checks.case import Case
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.rules import Fix
from pinsmith.planner.plan import Plan
from pinsmith.repair.moves import Attempt
from pinsmith.repair.sandbox import Sandbox
from pinsmith.repair.search import Search
from pinsmith.repair.trial import Budget, Trial
from pinsmith.session.context import Context


@dataclass(frozen=True)
class ImportRepair:
    """What the search for a repair of some imports found."""

    reproduced: bool  # the code fails at the starting point
    attempt: Attempt | None = None  # the smallest solution
    refusals: tuple[tuple[Fix, str], ...] = ()  # changes that were not tried, and why
    edits: tuple[str, ...] = ()  # what the user would have to change in their own pin, lock or torch
    trials: tuple[Trial, ...] = ()
    spent: str = ""  # the budget that ran out
    case: Case | None = None  # what the plans were made for; verify the solution against it


def repair_imports(
    context: Context,
    index_session: IndexSession,
    code: str,
    allowed: Sequence[str],
    budget: Budget,
    progress: Progress,
    base_plan: Plan | None = None,
) -> ImportRepair:
    """Search for the smallest change with which the Python `code` runs. The image is not changed.

    With `base_plan`, the search starts from the image with that plan laid over it.
    The solution's plan is then complete: apply it in the place of `base_plan`.
    """
    words = (context.snapshot.python.executable or "python", "-c", code)
    sandbox = Sandbox(context, index_session, words, budget, progress, base_plan=base_plan)
    with progress.working("Running the imports in a copy of the image"):
        first_run = sandbox.first_run()
    if first_run.passed:
        return ImportRepair(reproduced=False)

    search = Search(sandbox, allowed)
    solution = search.run(search.diagnose(first_run))
    return ImportRepair(
        reproduced=True,
        attempt=solution,
        refusals=tuple(sandbox.refusals.items()),
        edits=tuple(search.edits),
        trials=tuple(sandbox.trials),
        spent=search.spent,
        case=sandbox.case,
    )
