"""Runs in the image's interpreter. It runs each step of a JSON file, and writes a line of JSON for each.

Standard library of Python 3.8 only.
"""

from __future__ import annotations

import sys

if __name__ == "__main__" and not getattr(sys.flags, "safe_path", False):
    del sys.path[0]  # this file's own folder

import faulthandler
import json
import os
import traceback


class Heartbeat:
    """An import finder that finds nothing. A slow import keeps asking it, and one that hangs does not."""

    def __init__(self, results: int) -> None:
        self.results = results

    def find_spec(self, *_: object, **__: object) -> None:
        """Write an empty line, as a sign of life."""
        os.write(self.results, b"\n")


def attempt(code: str, name: str) -> str | None:
    """Run a step's code. Return the traceback if it fails, else None."""
    # The code goes into a file, because Triton reads the source of its kernels.
    path = os.path.abspath(f"step_{name}.py")
    with open(path, "w", encoding="utf-8") as file:
        file.write(code)
    try:
        exec(compile(code, path, "exec", dont_inherit=True), {"__name__": "__main__", "__file__": path})
    except BaseException as error:
        frames = error.__traceback__
        if frames:
            frames = frames.tb_next  # skip this function's own frame
        return "".join(traceback.format_exception(type(error), error, frames))
    return None


def main(steps_path: str, results_path: str) -> None:
    """Run the steps in order. A step is not run if one in its `after` did not pass."""
    faulthandler.enable(all_threads=False)
    with open(steps_path, encoding="utf-8") as file:
        steps = json.load(file)
    results = os.open(results_path, os.O_WRONLY | os.O_APPEND)
    sys.meta_path.insert(0, Heartbeat(results))
    passed = set()
    for number, step in enumerate(steps):
        lacks = [name for name in step["after"] if name not in passed]
        error = None
        if not lacks:
            error = attempt(step["code"], str(number))
            if error is None:
                passed.add(step["name"])
        os.write(results, json.dumps({"error": error, "lacks": lacks}).encode() + b"\n")
    os._exit(0)  # unloading torch takes a second, and a stray thread could take for ever


if __name__ == "__main__":
    main(*sys.argv[1:])
