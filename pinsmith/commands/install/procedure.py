"""What `install` does.

1. With `--venv`, create that environment. It is the image from here on.
2. Lock the image against other pinsmiths, and roll back any unfinished install.
3. Probe the image, and build the Goal (session/context.py).
4. Plan (session/plans.py), or take the plan from `--lock` (lock/lock_planner.py). Show it.
   If the project asks a library for what it lacks, plan other releases too (repair/old_code.py).
5. Stop if this is a dry run. Otherwise ask the user.
6. Apply the plan, and verify the result (installation.py). If no package changes, verify the job as it is.
7. If the verification rejects it, search for a repair (amendment.py), and take steps 5 and 6 with that.

pinsmith may live in the image that it changes. So it imports only the standard library until step 2 is done.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from pinsmith.base.errors import BadInput, OperationFailed
from pinsmith.base.progress import Progress
from pinsmith.lock import entry
from pinsmith.session.context import Context
from pinsmith.session.mutex import hold_image
from pinsmith.session.options import InstallOptions, Options
from pinsmith.transaction.state import Stacking, State

if TYPE_CHECKING:
    from pinsmith.index.session import IndexSession
    from pinsmith.planner.plan import Plan
    from pinsmith.repair.model import Repair
    from pinsmith.session.apply import Outcome


def install(
    options: Options, install_options: InstallOptions, progress: Progress, show: Callable[[Plan], None]
) -> Outcome:
    """Repair the image. `show` is given the plan before anything is asked or changed."""
    if install_options.venv:
        from pinsmith.commands.install import venv

        with venv.fresh(options, install_options, progress) as python:
            in_venv = replace(options, python=python, python_version=None)
            return install(in_venv, replace(install_options, venv=None), progress, show)

    if install_options.dry_run:
        context = entry.load(options, install_options.lock)
        return repair(context, None, install_options, progress, show)

    with hold_image(options.python, progress) as held:
        _refuse_other_python(options.python_version, held.python_version)
        context = entry.load(options, install_options.lock)
        return repair(context, held.state, install_options, progress, show)


def repair(
    context: Context,
    state: State | None,
    install_options: InstallOptions,
    progress: Progress,
    show: Callable[[Plan], None],
    with_uses: bool = False,
) -> Outcome:
    """Plan, ask and apply: steps 4 to 7. Without the `state` of a locked image, only show the plan.

    `with_uses` also repairs what the project asks of its libraries. A lock says exactly what to install.
    """
    with_uses = (with_uses or install_options.verify) and not install_options.lock and bool(context.project)
    outcome, is_judged = _plan_and_apply(context, state, install_options, progress, show, with_uses)
    if is_judged or state is None:
        return outcome

    # The uses of a package that was only just installed can be judged only now.
    context = entry.load(context.options, None)
    if not _has_broken_uses(context, progress, is_last_look=True):
        return outcome
    state.stacking = Stacking.JOIN
    second, _ = _plan_and_apply(context, state, install_options, progress, show, with_uses=True)
    return replace(
        second,
        plan=_joined(outcome.plan, second.plan),
        applied=True,
        repair_notes=(*outcome.repair_notes, *second.repair_notes),
        lines_to_keep=(*outcome.lines_to_keep, *second.lines_to_keep),
    )


def _plan_and_apply(
    context: Context,
    state: State | None,
    install_options: InstallOptions,
    progress: Progress,
    show: Callable[[Plan], None],
    with_uses: bool,
) -> tuple[Outcome, bool]:
    """Return the outcome, and whether the project's uses were judged for all the packages that it left."""
    from pinsmith.commands.install.installation import Installation
    from pinsmith.session import plans
    from pinsmith.session.apply import Outcome

    with plans.index_session(context, progress) as index_session:
        plan, uv = entry.plan(context, index_session, install_options.wheelhouse, progress)
        is_judged = not (with_uses and plan.changes)
        found = None
        is_last_look = is_judged or state is None
        if with_uses and _has_broken_uses(context, progress, is_last_look):
            found = _repair_of_uses(context, plan, index_session, progress)
        if found:
            context, plan = replace(context, case=found.case), found.plan
        show(plan)
        if state is None:
            return Outcome(plan, applied=False, report=plan.report), is_judged
        installation = Installation(context, index_session, uv, state, install_options, progress, show)
        return installation.run(plan, found), is_judged


def _has_broken_uses(context: Context, progress: Progress, is_last_look: bool) -> bool:
    """The real objects cost a round of imports. So what the source left open waits for the last look."""
    from pinsmith.checks.finding import FindingKind
    from pinsmith.session import real_objects

    def has_errors() -> bool:
        return any(error.kind is FindingKind.USE for error in context.check().errors)

    if not has_errors() and not (is_last_look and context.project and context.project.has_questions):
        return False
    real_objects.ask(context, progress)
    return has_errors()


def _repair_of_uses(context: Context, plan: Plan, session: IndexSession, progress: Progress) -> Repair | None:
    """Raise OperationFailed if there is none, and the job is sure to fail."""
    from pinsmith.repair.model import Repair
    from pinsmith.repair.old_code import OldCode

    old_code = OldCode(context, plan, session, progress)
    if not old_code.findings:
        return None
    for finding in old_code.findings:
        progress.tell(f"{finding.file}:{finding.line}: {finding.what}.")
    progress.tell("Searching for releases that the code works with.")
    found = old_code.repair()
    if isinstance(found, Repair):
        return found
    if any(not finding.may_still_run for finding in old_code.findings):
        raise OperationFailed(found.reason, found.hint)
    progress.tell(f"There is no repair: {found.reason}. The job may not reach that line.")
    return None


def _joined(first: Plan, second: Plan) -> Plan:
    """Describe two plans, which were applied one after the other, as one."""
    changes = {change.name: change for change in first.changes}
    for change in second.changes:
        earlier = changes.get(change.name, change)
        changes[change.name] = replace(change, before=earlier.before)
    kept = tuple(change for change in changes.values() if change.before != change.after)
    return replace(second, before=first.before, changes=kept, steps=(*first.steps, *second.steps))


def _refuse_other_python(stated: str | None, actual: str) -> None:
    if stated and not f"{actual}.".startswith(f"{stated}."):  # with the dots, 3.1 does not match 3.12
        message = f"--python-version is {stated}, but the image has {actual}"
        raise BadInput(message, "Drop it, or add --venv DIR.")
