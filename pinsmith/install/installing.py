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
from pinsmith.session.image_lock import lock_image
from pinsmith.session.options import InstallOptions, Options

if TYPE_CHECKING:
    from pinsmith.planner.plan import Plan
    from pinsmith.session.apply import Outcome


def install(
    options: Options, install_options: InstallOptions, progress: Progress, show: Callable[[Plan], None]
) -> Outcome:
    """`show` is given the plan before anything is asked or changed."""
    if install_options.venv:
        from pinsmith.install import venv

        with venv.fresh(options, install_options, progress) as python:
            return install(
                replace(options, python=python, python_version=None),
                replace(install_options, venv=None),
                progress,
                show,
            )
    if install_options.dry_run:
        return repair(entry.load(options, install_options.lock), None, install_options, progress, show)
    with lock_image(options.python, progress) as image_lock:
        if options.python_version and not f"{image_lock.python_version}.".startswith(
            f"{options.python_version}."
        ):
            message = (
                f"--python-version is {options.python_version}, but the image has {image_lock.python_version}"
            )
            raise BadInput(message, "Drop it, or add --venv DIR.")
        return repair(
            entry.load(options, install_options.lock), image_lock.state, install_options, progress, show
        )


def repair(
    context: Context,
    state: State | None,
    install_options: InstallOptions,
    progress: Progress,
    show: Callable[[Plan], None],
) -> Outcome:
    """With no `state`, the plan is only shown."""
    from pinsmith.session import goals, planning
    from pinsmith.session.apply import Outcome, apply, refuse_if_protected

    snapshot = context.snapshot
    with planning.index_session(context, progress) as index_session:
        if install_options.lock:
            from pinsmith.lock import lock_context

            made, uv = lock_context.plan(
                context, index_session, install_options.lock, install_options.wheelhouse, progress
            )
        else:
            made, uv = planning.make(context, index_session, progress), index_session.resolver.uv
        show(made)
        persisted = (
            without_secrets(made.env) if install_options.persist_env else snapshot.choices.persisted_env
        )
        choices = goals.choices_of(context.case.goal, persisted)
        is_needed = made.changes or persisted != snapshot.choices.persisted_env
        # Remembering is a courtesy: an image that is healthy and protected is left alone.
        can_remember = snapshot.python.writable and not snapshot.python.externally_managed
        if state is None or not (is_needed or (can_remember and choices != snapshot.choices)):
            return Outcome(made, False, made.report)
        refuse_if_protected(snapshot, install_options)
        if install_options.ask and made.changes and not progress.confirm("Apply this plan?"):
            raise Unfit("nothing was changed", "Pass --yes to apply the plan without being asked.")
        return apply(context, made, uv, state, install_options, choices, progress)
