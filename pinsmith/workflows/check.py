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


def load(options: Options, lock: str | None) -> Context:
    if lock:
        from pinsmith.workflows import locked

        return locked.load(options, lock)
    return context.load(options)


def gate(loaded: Context, lock: str | None) -> Report:
    if lock:
        from pinsmith.workflows import locked

        return locked.check(loaded, lock)
    return loaded.check()


def run(
    options: Options,
    progress: Progress,
    paths: Sequence[str] = (),
    deep: bool = False,
    smoke: bool = False,
    lock: str | None = None,
) -> tuple[Context, Report, Report]:
    """The gate's own report, and the whole one."""
    loaded = load(options, lock)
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
