"""Load, check and plan an image: by a lock if one is given, and by the Goal alone if not.

The gate imports this file. So the rest of this folder is imported only when there is a lock.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pinsmith.session.context import Context, load_context
from pinsmith.session.options import Options

if TYPE_CHECKING:
    from pinsmith.base.progress import Progress
    from pinsmith.checks.finding import Report
    from pinsmith.index.session import IndexSession
    from pinsmith.index.uv import Uv
    from pinsmith.lock.model import Lock
    from pinsmith.planner.plan import Plan


def read_lock(path: str | None, options: Options) -> Lock | None:
    """Read the file that `--lock` names, if any. What `--omit` or `--override` names is left out."""
    if not path:
        return None
    from pinsmith.base import versions
    from pinsmith.lock import pylock

    unlocked = {versions.name_in(text) for text in (*options.omits, *options.overrides)}
    return pylock.load(path).without(unlocked)


def load(options: Options, lock_path: str | None) -> Context:
    """Read the lock and load the image, for a command that looks at the image once."""
    return load_with(options, read_lock(lock_path, options))


def load_with(options: Options, lock: Lock | None) -> Context:
    """Load the image. With a lock, the Context carries it to `gate` and `plan`."""
    if lock is None:
        return load_context(options)
    from pinsmith.lock import drift

    return drift.load_locked(options, lock)


def gate(context: Context) -> Report:
    """Check the image against its Goal and its lock. A URL with no known name is listed as skipped."""
    report = context.check()
    if not context.requested.unnamed:
        return report
    from pinsmith.checks.finding import Skipped
    from pinsmith.requirements.setup_files import why_skipped

    skipped = []
    for url, origin in context.requested.unnamed:
        skipped.append(Skipped("project-requirements", why_skipped(url, str(origin))))
    return report.extended(skipped)


def plan(
    context: Context, index_session: IndexSession, wheelhouse: str | None, progress: Progress
) -> tuple[Plan, Uv]:
    """Return the plan to install, and the uv that can fetch its files."""
    from pinsmith.lock import lock_planner
    from pinsmith.lock.drift import LockContext
    from pinsmith.session import plans

    if not isinstance(context, LockContext):
        return plans.make(context, index_session, progress), index_session.resolver.uv
    with progress.working(f"Comparing the image with {context.lock.path}"):
        return lock_planner.plan(context, index_session, wheelhouse)
