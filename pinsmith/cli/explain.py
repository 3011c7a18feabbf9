"""`pinsmith explain`: go from a log to the cause of its failure."""

from __future__ import annotations

import os
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput, PinsmithError
from pinsmith.cli import arguments, flags
from pinsmith.cli.syntax import Flag, Syntax
from pinsmith.diagnosis import dating
from pinsmith.diagnosis.blame import Blame
from pinsmith.output import console
from pinsmith.session.context import Context
from pinsmith.source.module_index import ModuleIndex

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
_MOST_SECONDS = 6


def run(args: Namespace) -> int:
    """Print the likely causes. Return 1 if none is known."""
    from pinsmith.cli.explain import with_index
    from pinsmith.diagnosis import causes, logs, view
    from pinsmith.image import saved
    from pinsmith.session.context import load_context
    from pinsmith.source.module_index import module_index_of

    log = _read_log(args.log)
    context = load_context(arguments.options(args))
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


class _TimeIsUp(BaseException):
    """It is no Exception, so that no retry on the way catches it."""


def with_index(blame: Blame, context: Context, module_index: ModuleIndex) -> Blame:
    """Return the blame with the best way that the index gives in time. Without an index, it is unchanged."""
    if not dating.needs_index(blame, module_index):
        return blame
    from pinsmith.repair.releases import Releases
    from pinsmith.session.resolving import open_index_session

    os.environ.setdefault("UV_HTTP_RETRIES", "0")  # the answer is not worth a wait for a dead index
    opened = open_index_session(context.options, context.snapshot, context.requested)
    with suppress(PinsmithError, OSError, _TimeIsUp), opened as session, _time_limit(_MOST_SECONDS):
        releases = Releases(session.resolver)
        for way in dating.better_ways(blame, releases, lambda _: None, module_index):
            blame = replace(blame, way=way)
    return blame


@contextmanager
def _time_limit(seconds: int) -> Iterator[None]:
    """Interrupt the block after some time. That also ends the uv that it is waiting for."""
    if os.name != "posix":
        yield
        return

    def interrupt(*_: object) -> None:
        raise _TimeIsUp

    earlier = signal.signal(signal.SIGALRM, interrupt)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, earlier)
