"""Runs in the target interpreter: each step of a JSON file, in order, with a line of JSON for each.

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
    """A finder that finds nothing. A slow import keeps asking it, and one that hangs does not."""

    def __init__(self, results: int) -> None:
        self.results = results

    def find_spec(self, *_: object, **__: object) -> None:
        os.write(self.results, b"\n")


def attempt(code: str, name: str) -> str | None:
    """The traceback, if it fails. The code is in a file because Triton reads its kernels' source."""
    path = os.path.abspath(f"step_{name}.py")
    with open(path, "w", encoding="utf-8") as file:
        file.write(code)
    try:
        exec(compile(code, path, "exec", dont_inherit=True), {"__name__": "__main__", "__file__": path})
    except BaseException as error:
        below = error.__traceback__ and error.__traceback__.tb_next
        return "".join(traceback.format_exception(type(error), error, below))
    return None


def main(steps_path: str, results_path: str) -> None:
    faulthandler.enable(all_threads=False)
    with open(steps_path, encoding="utf-8") as file:
        steps = json.load(file)
    results = os.open(results_path, os.O_WRONLY | os.O_APPEND)
    sys.meta_path.insert(0, Heartbeat(results))
    passed = set()
    for number, step in enumerate(steps):
        lacks = [name for name in step["after"] if name not in passed]
        error = None if lacks else attempt(step["code"], str(number))
        if not lacks and error is None:
            passed.add(step["name"])
        os.write(results, json.dumps({"error": error, "lacks": lacks}).encode() + b"\n")
    os._exit(0)  # unloading torch takes a second, and a stray thread could take for ever


if __name__ == "__main__":
    main(*sys.argv[1:])
