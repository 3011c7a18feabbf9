"""The gate, and the deeper checks that can be added to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pinsmith.workflows import context
from pinsmith.workflows.context import Context
from pinsmith.workflows.options import Options
from pinsmith.workflows.progress import Progress

if TYPE_CHECKING:
    from pinsmith.checks.finding import Report


def load(options: Options, lock: str | None) -> Context:
    if lock:
        from pinsmith.workflows import locked

        return locked.load(options, lock)
    return context.load(options)


def gate(loaded: Context, lock: str | None) -> Report:
    """Check the image against its goal and its lock. A line with no known name is listed as skipped."""
    if lock:
        from pinsmith.workflows import locked

        report = locked.check(loaded, lock)
    else:
        report = loaded.check()
    if not loaded.requested.unnamed:
        return report
    from pinsmith.checks.finding import Skipped
    from pinsmith.project.static_name import why_skipped

    reasons = (why_skipped(url, origin) for url, origin in loaded.requested.unnamed)
    return report.extended(Skipped("project-requirements", reason) for reason in reasons)


def run(
    options: Options,
    progress: Progress,
    paths: Sequence[str] = (),
    deep: bool = False,
    smoke: bool = False,
    lock: str | None = None,
) -> tuple[Context, Report, Report]:
    """The gate's own report, and the whole one."""
    loaded = load(replace(options, offline=True), lock)
    report = foreseen = gate(loaded, lock)
    for remark in loaded.remarks:
        progress.tell(remark)
    if paths or options.model:
        from pinsmith.workflows import project

        report = project.extend(loaded, report, paths)
    if deep or smoke:
        from pinsmith.workflows import deep as trials

        report = trials.examine(loaded, report, smoke, progress)
    return loaded, foreseen, report
