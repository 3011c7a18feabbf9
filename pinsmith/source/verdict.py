"""One verdict on a use: from a release's source, and from the table of changes where that is unsure."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from pinsmith.knowledge import libraries
from pinsmith.knowledge.job import Use, UseKind
from pinsmith.source.reader import Answer, Lookup, SourceReader

YES, UNSURE = Lookup(Answer.YES), Lookup(Answer.UNSURE)


def judge(use: Use, reader: SourceReader, versions: Mapping[str, str]) -> Lookup:
    """Tell whether a use works. `versions` are those of the packages that the reader reads.

    For "no", `missing` is the name that is not there. It is empty if the name is there, and refuses the call.
    """
    lookup = _from_source(use, reader)
    if lookup.answer is Answer.UNSURE and libraries.load().change_for(use, versions):
        return Lookup(Answer.NO, use.name if use.kind in (UseKind.NAME, UseKind.MODULE) else "")
    return lookup


def may_ask_objects(use: Use, reader: SourceReader) -> bool:
    """Tell whether the real objects may know more about an unsure use than the source does."""
    if use.kind is UseKind.KEYWORD:
        signature = reader.signature(use.name)
        return signature is None or signature.is_hidden
    return use.kind in (UseKind.MODULE, UseKind.NAME)


def refused_argument(use: Use, reader: SourceReader) -> str:
    """Describe what the library passes to an override, and the override does not take. It may be nothing."""
    owner, _, method = use.name.rpartition(".")
    for call in reader.calls_of(owner, method, use.replaced) or ():
        for keyword in call.keywords:
            if keyword.arg and keyword.arg not in use.parameters and "**" not in use.parameters:
                return f"{keyword.arg}="
        count = sum(not isinstance(argument, ast.Starred) for argument in call.args)
        if count > use.positional and "*" not in use.parameters:
            return f"{count} arguments"
    return ""


def _from_source(use: Use, reader: SourceReader) -> Lookup:
    if use.kind is UseKind.MODULE:
        return reader.look_up_module(use.name)
    if use.kind is UseKind.OVERRIDE:
        if reader.has_name(use.name) is not Answer.YES:  # it is a method of the project's own
            return UNSURE
        return Lookup(Answer.NO) if refused_argument(use, reader) else YES

    lookup = reader.look_up(use.name)
    if use.kind is UseKind.NAME or lookup.answer is Answer.NO:
        return lookup
    if use.kind is UseKind.KEYWORD:
        return Lookup(reader.takes(use.name, use.word))
    signature = reader.signature(use.name) if use.kind is UseKind.POSITIONAL else None
    if signature is None or signature.positional is None:
        return UNSURE
    return YES if use.positional <= signature.positional else Lookup(Answer.NO)
