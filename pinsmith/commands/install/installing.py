"""What `install` does.

1. With `--venv`, create that environment. It is the image from here on.
2. Lock the image against other pinsmiths, and roll back any unfinished install.
3. Probe the image, and build the Goal (session/context.py).
4. Plan (session/planning.py), or take the plan from `--lock` (lock/lock_planner.py). Show it.
5. Stop if this is a dry run. Otherwise ask the user.
6. Apply the plan, and verify the result (applying.py). If no package changes, verify the job as it is.
7. If the verification rejects it, search for a repair (repairing.py), and take steps 5 and 6 with that.

pinsmith may live in the image that it changes. So it imports only the standard library until step 2 is done.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from pinsmith.base.errors import BadInput
from pinsmith.base.progress import Progress
from pinsmith.lock import entry
from pinsmith.session.context import Context
from pinsmith.session.holding import hold_image
from pinsmith.session.options import InstallOptions, Options
from pinsmith.transaction.state import State

if TYPE_CHECKING:
    from pinsmith.planner.plan import Plan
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
) -> Outcome:
    """Plan, ask and apply: steps 4 to 7. Without the `state` of a locked image, only show the plan."""
    from pinsmith.commands.install.applying import Installation
    from pinsmith.session import planning
    from pinsmith.session.apply import Outcome

    with planning.index_session(context, progress) as index_session:
        plan, uv = entry.plan(context, index_session, install_options.wheelhouse, progress)
        show(plan)
        if state is None:
            return Outcome(plan, applied=False, report=plan.report)
        return Installation(context, index_session, uv, state, install_options, progress, show).run(plan)


def _refuse_other_python(stated: str | None, actual: str) -> None:
    if stated and not f"{actual}.".startswith(f"{stated}."):  # with the dots, 3.1 does not match 3.12
        message = f"--python-version is {stated}, but the image has {actual}"
        raise BadInput(message, "Drop it, or add --venv DIR.")
