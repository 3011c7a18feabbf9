"""Plan, ask, apply. Only the standard library is imported until an unfinished install is recovered."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from pinsmith.base.credentials import without_secrets
from pinsmith.base.errors import BadInput, Unfit
from pinsmith.base.progress import Progress
from pinsmith.installer.state import State
from pinsmith.lock import entry
from pinsmith.session.context import Context
from pinsmith.session.image_lock import exclusive
from pinsmith.session.options import Manner, Options

if TYPE_CHECKING:
    from pinsmith.planner.plan import Plan
    from pinsmith.session.apply import Outcome


def install(options: Options, manner: Manner, progress: Progress, show: Callable[[Plan], None]) -> Outcome:
    """`show` is given the plan before anything is asked or changed."""
    if manner.venv:
        from pinsmith.install import venv

        with venv.fresh(options, manner, progress) as python:
            return install(
                replace(options, python=python, python_version=None),
                replace(manner, venv=None),
                progress,
                show,
            )
    if manner.dry_run:
        return repair(entry.load(options, manner.lock), None, manner, progress, show)
    with exclusive(options.python, progress) as hold:
        if options.python_version and not f"{hold.python_version}.".startswith(f"{options.python_version}."):
            message = f"--python-version is {options.python_version}, but the image has {hold.python_version}"
            raise BadInput(message, "Drop it, or add --venv DIR.")
        return repair(entry.load(options, manner.lock), hold.state, manner, progress, show)


def repair(
    loaded: Context, state: State | None, manner: Manner, progress: Progress, show: Callable[[Plan], None]
) -> Outcome:
    """With no `state`, the plan is only shown."""
    from pinsmith.session import goals, planning
    from pinsmith.session.apply import Outcome, apply, refuse_if_protected

    snapshot = loaded.snapshot
    with planning.sources(loaded, progress) as sources:
        if manner.lock:
            from pinsmith.lock import lock_context

            made, uv = lock_context.plan(loaded, sources, manner.lock, manner.wheelhouse, progress)
        else:
            made, uv = planning.make(loaded, sources, progress), sources.resolver.uv
        show(made)
        persisted = without_secrets(made.env) if manner.persist_env else snapshot.choices.persisted_env
        choices = goals.choices_of(loaded.case.goal, persisted)
        is_needed = made.changes or persisted != snapshot.choices.persisted_env
        # Remembering is a courtesy: an image that is healthy and protected is left alone.
        can_remember = snapshot.python.writable and not snapshot.python.externally_managed
        if state is None or not (is_needed or (can_remember and choices != snapshot.choices)):
            return Outcome(made, False, made.report)
        refuse_if_protected(snapshot, manner)
        if manner.ask and made.changes and not progress.confirm("Apply this plan?"):
            raise Unfit("nothing was changed", "Pass --yes to apply the plan without being asked.")
        return apply(loaded, made, uv, state, manner, choices, progress)
