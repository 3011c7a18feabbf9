"""Load and check an image: by a lock if one is given. The rest of this folder loads only then."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pinsmith.session.context import Context, load_context
from pinsmith.session.options import Options

if TYPE_CHECKING:
    from pinsmith.checks.finding import Report


def load(options: Options, lock: str | None) -> Context:
    if lock:
        from pinsmith.lock import lock_context

        return lock_context.load(options, lock)
    return load_context(options)


def gate(context: Context, lock: str | None) -> Report:
    """Check the image against its goal and its lock. A line with no known name is listed as skipped."""
    if lock:
        from pinsmith.lock import lock_context

        report = lock_context.check(context, lock)
    else:
        report = context.check()
    if not context.requested.unnamed:
        return report
    from pinsmith.checks.finding import Skipped
    from pinsmith.requirements.static_name import why_skipped

    reasons = (why_skipped(url, str(origin)) for url, origin in context.requested.unnamed)
    return report.extended(Skipped("project-requirements", reason) for reason in reasons)
