"""What is behind the Python API: the command line, in a child process.

In the caller's process, pinsmith's own imports of packaging and requests would be among the loaded
modules that an install makes stale.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pinsmith.base import errors
from pinsmith.base.text import listed, normalise, printable

_START = (
    "import sys; del sys.path[0]; sys.path.append({!r}); from pinsmith.cli.main import main; sys.exit(main())"
)
_KINDS = {1: errors.Unfit, 2: errors.BadInput, 4: errors.NotRestored}


def call(command: str, words: Sequence[str], flags: Mapping[str, Any]) -> dict[str, Any]:
    start = _START.format(os.path.dirname(os.path.dirname(__file__)))
    given = {"python": None if flags.get("source") else sys.executable, **flags}
    words = [words] if isinstance(words, str) else words
    arguments = [sys.executable, "-c", start, command, "--json", *_spelled(given), *map(os.fspath, words)]
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as child:
            try:
                for line in child.stderr or ():  # a notebook shows sys.stderr, not the descriptor
                    _relay(line)
            except KeyboardInterrupt:
                child.terminate()
                child.communicate()  # it restores the image before it goes
                raise
        output.seek(0)
        text = output.read().decode()
    try:
        answer: dict[str, Any] = json.loads(text[text.index("{") :])
    except ValueError:
        raise errors.OperationFailed(
            f"pinsmith ended with code {child.returncode}", "Run it again."
        ) from None
    if "error" in answer:
        raise _KINDS.get(child.returncode, errors.OperationFailed)(**answer["error"])
    return answer


def _relay(line: str) -> None:
    """The caller's stream may be full or closed. That must not stop the child, which may be installing."""
    if sys.stderr is not None:
        with suppress(OSError, ValueError):
            print(line, end="", file=sys.stderr, flush=True)


def _spelled(flags: Mapping[str, Any]) -> Iterator[str]:
    for key, given in flags.items():
        flag = "--from" if key == "source" else "--" + key.replace("_", "-")
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                yield flag if value is True else f"{flag}={value}"


def require(requirements: Sequence[str], flags: Mapping[str, Any]) -> None:
    answer = call("_require", requirements, flags)
    if answer["errors"]:
        hint = "Pass install=True to repair it." if answer["repairable"] and not flags["install"] else ""
        raise errors.Unfit(printable("\n".join(["this image will not do:", *answer["errors"]])), hint)
    for name, value in answer["env"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    loaded = {normalise(name): module for name, module in list(sys.modules.items()) if "." not in name}
    if stale := sorted(_stale(answer, loaded)):
        raise errors.Unfit(
            f"{listed(stale)} changed on disk after this process imported {'them' if stale[1:] else 'it'}",
            "Restart the kernel (or the script) and run this again; the image itself is in order.",
        )


def _stale(answer: dict[str, Any], loaded: Mapping[str, object]) -> Iterator[str]:
    yield from loaded.keys() & set(answer["replaced"])
    for name in loaded.keys() & answer["job"].keys() - set(answer["replaced"]):
        installed, info = answer["job"][name]
        running = getattr(loaded[name], "__version__", None)
        # Some packages' __version__ never matches their metadata, so the change must also be recent.
        is_other = isinstance(running, str) and running.partition("+")[0] != installed.partition("+")[0]
        if is_other and os.stat(info).st_ctime >= _started():
            yield name


def _started() -> float:
    """When this process began; 0 where the system does not say."""
    with suppress(OSError, AttributeError), open("/proc/self/stat", encoding="utf-8") as file:
        ticks = int(file.read().rpartition(")")[2].split()[19])
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")
    return 0
