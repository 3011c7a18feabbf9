"""The Python API runs the command line in a child process. Standard library only.

In the caller's process, pinsmith would import packaging and requests. An install may then replace them,
and the caller would be left with stale modules.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pinsmith.base import errors
from pinsmith.base.text import listed, normalise, printable

# The child must not import from the working folder, and must find this very copy of pinsmith.
_START = (
    "import sys; del sys.path[0]; sys.path.append({!r}); from pinsmith.cli.main import main; sys.exit(main())"
)
_ERROR_BY_EXIT_CODE = {1: errors.Unfit, 2: errors.BadInput, 4: errors.NotRestored}
_START_TIME_FIELD = 19  # in /proc/self/stat, counted from the field after the program's name


def call(command: str, words: Sequence[str], flags: Mapping[str, Any]) -> dict[str, Any]:
    """Run a command with `--json`, and return what it prints. A failure raises `PinsmithError`."""
    if isinstance(words, str):
        words = [words]
    if not flags.get("source"):
        flags = {"python": sys.executable, **flags}
    exit_code, output = _run_child([command, "--json", *_as_arguments(flags), *map(os.fspath, words)])
    try:
        start = output.index("{")  # a `.pth` file in the image may print something first
        answer: dict[str, Any] = json.loads(output[start:])
    except ValueError:
        raise errors.OperationFailed(f"pinsmith ended with code {exit_code}", "Run it again.") from None
    if "error" in answer:
        error_class = _ERROR_BY_EXIT_CODE.get(exit_code, errors.OperationFailed)
        raise error_class(answer["error"]["message"], answer["error"]["hint"])
    return answer


def _as_arguments(flags: Mapping[str, Any]) -> list[str]:
    """Spell keywords as flags: `omit=["a", "b"]` becomes `--omit=a --omit=b`."""
    arguments = []
    for keyword, given in flags.items():
        flag = "--from" if keyword == "source" else "--" + keyword.replace("_", "-")
        values = given if isinstance(given, list | tuple) else [given]
        for value in values:
            if value is True:
                arguments.append(flag)
            elif value is not None and value is not False:
                arguments.append(f"{flag}={value}")
    return arguments


def _run_child(arguments: list[str]) -> tuple[int, str]:
    """Run pinsmith, and return its exit code and its standard output."""
    start = _START.format(os.path.dirname(os.path.dirname(__file__)))
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            [sys.executable, "-c", start, *arguments],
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
                child.communicate()  # it restores the image before it exits
                raise
        output.seek(0)
        return child.returncode, output.read().decode()


def _relay(line: str) -> None:
    """The caller's stream may be full or closed. That must not stop the child, which may be installing."""
    if sys.stderr is not None:
        with suppress(OSError, ValueError):
            print(line, end="", file=sys.stderr, flush=True)


def require(requirements: Sequence[str], flags: Mapping[str, Any]) -> None:
    """Pass the gate, set the variables in this process, and refuse to go on with stale modules."""
    answer = call("_require", requirements, flags)
    if answer["errors"]:
        message = "\n".join(["this image will not do:", *answer["errors"]])
        hint = ""
        if answer["repairable"] and not flags["install"]:
            hint = "Pass install=True to repair it."
        raise errors.Unfit(printable(message), hint)
    for name, value in answer["env"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    stale = _stale_packages(answer["replaced"], answer["job"])
    if stale:
        pronoun = "it" if len(stale) == 1 else "them"
        raise errors.Unfit(
            f"{listed(stale)} changed on disk after this process imported {pronoun}",
            "Restart the kernel (or the script) and run this again; the image itself is in order.",
        )


def _stale_packages(replaced: Sequence[str], job: Mapping[str, Mapping[str, str]]) -> list[str]:
    """Find the packages that this process imported, and that have changed on disk since."""
    stale = set()
    for module_name, module in list(sys.modules.items()):
        if "." in module_name:
            continue
        name = normalise(module_name)
        if name in replaced or (name in job and _changed_since_import(module, job[name])):
            stale.add(name)
    return sorted(stale)


def _changed_since_import(module: object, installed: Mapping[str, str]) -> bool:
    running = getattr(module, "__version__", None)
    if not isinstance(running, str):
        return False
    public_version = running.partition("+")[0]  # not `versions.split_label`, which would import packaging
    if public_version == installed["version"]:
        return False
    # The `__version__` of some packages never matches their metadata, so the change must also be recent.
    return os.stat(installed["metadata"]).st_ctime >= _process_start_time()


def _process_start_time() -> float:
    """Return when this process began, or 0 if the system does not say."""
    with suppress(OSError, AttributeError), open("/proc/self/stat", encoding="utf-8") as file:
        fields = file.read().rpartition(")")[2].split()
        seconds_after_boot = int(fields[_START_TIME_FIELD]) / os.sysconf("SC_CLK_TCK")
        boot_time = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        return boot_time + seconds_after_boot
    return 0
