"""The gate, and the deeper checks that can be added to it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pinsmith.workflows import context
from pinsmith.workflows.context import Context
from pinsmith.workflows.options import Options
from pinsmith.workflows.progress import Progress

if TYPE_CHECKING:
    from pinsmith.checks.finding import Report


def run(
    options: Options,
    progress: Progress,
    paths: Sequence[str] = (),
    deep: bool = False,
    smoke: bool = False,
    lock: str | None = None,
) -> tuple[Context, Report]:
    if lock:
        from pinsmith.workflows import locked

        loaded, report = locked.check(options, lock)
    else:
        loaded = context.load(options)
        report = loaded.check()
    for remark in loaded.remarks:
        progress.tell(remark)
    ignores = loaded.case.goal.ignores
    if paths or options.model:
        from pinsmith.workflows import project

        report = report.extended(project.examine(loaded, paths), ignores)
    if deep or smoke:
        from pinsmith.workflows import deep as trials

        report = trials.examine(loaded, report, smoke, progress)
    return loaded, report
