import os
import pty
import subprocess
from contextlib import suppress

from tests.support.images import PINSMITH


def at_terminal(*arguments, env=None):
    """All that pinsmith prints on a real pseudo-terminal of 80 columns."""
    ours, theirs = pty.openpty()
    kept = {k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "JPY_PARENT_PID", "MPLBACKEND")}
    environment = {**kept, "TERM": "xterm", "COLUMNS": "80", **(env or {})}
    command = list(map(str, (*PINSMITH, *arguments)))
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while block := os.read(ours, 4096):
                shown += block
    os.close(ours)
    return shown.decode().replace("\r\n", "\n")
