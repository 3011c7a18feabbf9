"""Ask the image's real objects about the project's uses, in a child. The Project keeps the answers."""

from __future__ import annotations

import tempfile

from pinsmith.base.progress import Progress
from pinsmith.checks.finding import Report
from pinsmith.deep import deep_check
from pinsmith.deep.deep_check import Questions
from pinsmith.project import project_check
from pinsmith.project.lints.review import Review
from pinsmith.project.lints.uses import Uses
from pinsmith.session.context import Context


def ask(context: Context, progress: Progress) -> None:
    """Ask about every use, unless that was done for this Context."""
    if context.project is None or context.project.was_asked:
        return
    uses = Uses(Review(context.case, context.project))
    with tempfile.TemporaryDirectory(prefix="pinsmith-") as scratch:
        questions = Questions(uses.sites, scratch)
        with progress.working("Checking the project's calls"):
            deep_check.ask(context.case, context.has_gpu_now(), context.project_root, questions.asking())
        uses.record(questions.answers())


def examine(context: Context, report: Report, smoke: bool, progress: Progress) -> Report:
    """Run the steps of `--deep`, and ask in the same child, which has done the imports by then."""
    case, has_gpu = context.case, context.has_gpu_now()
    if context.project is None:
        return deep_check.examine(case, has_gpu, report, smoke, progress)
    uses = Uses(Review(case, context.project))
    with tempfile.TemporaryDirectory(prefix="pinsmith-") as scratch:
        questions = Questions(uses.sites, scratch)
        report = deep_check.examine(
            case, has_gpu, report, smoke, progress, context.project_root, questions.asking()
        )
        uses.record(questions.answers())
    return project_check.with_answers(case, report, context.project)
