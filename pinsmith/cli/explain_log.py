"""A log in, its causes out."""

from __future__ import annotations

import sys

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.base.progress import Progress
from pinsmith.checks.finding import Report
from pinsmith.explain import causes, logs
from pinsmith.explain.causes import Explanation
from pinsmith.modules.file_index import module_index_of
from pinsmith.session.context import Context, load_context
from pinsmith.session.options import Options

STANDARD_INPUT = "-"


def run(options: Options, progress: Progress, path: str) -> tuple[Context, Report, Explanation]:
    """The report is the gate's."""
    if path == STANDARD_INPUT and sys.stdin and sys.stdin.isatty():
        progress.tell("Paste the traceback, then press Ctrl-D.")
    log = _read(path)
    context = load_context(options)
    for note in context.notes:
        progress.tell(note)
    report = context.check()
    return context, report, causes.explain(log, module_index_of(context.case), report)


def _read(path: str) -> str:
    name = "standard input" if path == STANDARD_INPUT else path
    hint = "Give a log's path, or pipe it in: python train.py 2>&1 | pinsmith explain -"
    try:
        log = logs.excerpt(0 if path == STANDARD_INPUT else path)
    except OSError as error:
        raise BadInput(f"cannot read {shortened(name, 200)}: {error.strerror}", hint) from None
    if not log.strip():
        raise BadInput(f"{name} is empty", hint)
    if log[:4096].count("\ufffd") > len(log[:4096]) / 4:
        raise BadInput(f"{name} is not text", "If it is compressed, unpack it: zcat LOG | pinsmith explain -")
    return log
