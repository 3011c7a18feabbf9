"""`pinsmith.explain()`: say why the last cell failed."""

from __future__ import annotations

import os
import sys
import tempfile
import traceback
from collections.abc import Mapping
from typing import Any

from pinsmith._api import child
from pinsmith._api.child import Display
from pinsmith.base.errors import BadInput

_ANSWERED = (0, 1)  # the exit codes with a cause, and without one


def explain(error: BaseException | None, flags: Mapping[str, Any]) -> None:
    """Show the cause of an error. By default it is the one being handled, or the last one not caught."""
    error = error or sys.exc_info()[1] or getattr(sys, "last_value", None)
    if error is None:
        raise BadInput("there is no error to explain", "Call pinsmith.explain() after a cell has failed.")
    display = Display()
    with tempfile.TemporaryDirectory(prefix="pinsmith-") as folder:
        log = os.path.join(folder, "traceback.txt")
        with open(log, "w", encoding="utf-8", errors="replace") as file:
            traceback.print_exception(error, file=file)
        exit_code, text = child.run(child.command_line("explain", [log], flags), display, is_prose=True)
    if exit_code not in _ANSWERED:
        child.fail(exit_code, "the error could not be explained", "See the message above.")
    display.add(text)
