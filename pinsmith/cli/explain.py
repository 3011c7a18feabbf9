"""`pinsmith explain`: go from a log to the cause of its failure."""

from __future__ import annotations

import sys
from argparse import Namespace
from dataclasses import replace

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.cli import flags
from pinsmith.cli.flags import Flag, Syntax
from pinsmith.output import console

_STANDARD_INPUT = "-"
_SAMPLE_LENGTH = 4096  # characters that are enough to tell text from binary data

SYNTAX = Syntax(
    usage="[options] [LOG]",
    examples=(
        "pinsmith explain train.log",
        "python train.py 2>&1 | pinsmith explain -",
        "pip install -r requirements.txt 2>&1 | pinsmith explain -",
        "pinsmith explain space.log --from freeze.txt --gpu L4",
    ),
    flags=(
        Flag("log", "a log or a notebook; - is stdin", "LOG", nargs="?", default=_STANDARD_INPUT),
        flags.JSON,
        *flags.ANY_IMAGE,
        *flags.JOB,
    ),
)


def run(args: Namespace) -> int:
    """Print the likely causes. Return 1 if none is known."""
    from pinsmith.diagnosis import causes, logs, view
    from pinsmith.image import saved
    from pinsmith.repair.dates import with_index
    from pinsmith.session.context import load_context
    from pinsmith.source.module_index import module_index_of

    log = _read_log(args.log)
    context = load_context(flags.options_of(args))
    for note in context.notes:
        console.tell(note)
    title = context.snapshot.title
    other_python = logs.other_python(log, context.case)
    has_own_python = context.snapshot.python.version is not None  # a list of packages has none
    if other_python:
        snapshot = saved.with_python_version(context.snapshot, other_python)
        context = replace(context, case=replace(context.case, snapshot=snapshot))
    report = context.check()
    module_index = module_index_of(context.case)
    explanation = causes.explain(
        log, module_index, report, lambda blame: with_index(blame, context, module_index)
    )
    if other_python and has_own_python:
        explanation = explanation.of_another_image(other_python)
    if args.json:
        console.emit({"image": title, **view.as_json(explanation, report)})
    else:
        view.show(explanation, report, title)
    return 0 if explanation.causes else 1


def _read_log(path: str) -> str:
    from pinsmith.diagnosis import logs

    name = path
    source: str | int = path
    if path == _STANDARD_INPUT:
        name, source = "standard input", 0  # its file descriptor
        if sys.stdin and sys.stdin.isatty():
            console.tell("Paste the traceback, then press Ctrl-D.")
    hint = "Give a log's path, or pipe it in: python train.py 2>&1 | pinsmith explain -"
    try:
        log = logs.excerpt(source)
    except OSError as error:
        raise BadInput(f"cannot read {shortened(name, 200)}: {error.strerror}", hint) from None
    if not log.strip():
        raise BadInput(f"{name} is empty", hint)
    sample = log[:_SAMPLE_LENGTH]
    undecodable = sample.count("\ufffd")
    if undecodable > len(sample) / 4:
        raise BadInput(f"{name} is not text", "If it is compressed, unpack it: zcat LOG | pinsmith explain -")
    return log
