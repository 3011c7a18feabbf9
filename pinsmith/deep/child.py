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
from typing import Any


class Heartbeat:
    """An import finder that finds nothing. A slow import keeps asking it, and one that hangs does not."""

    def __init__(self, results: int, names: int) -> None:
        self.results = results
        self.names = names

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        """Write an empty line, as a sign of life. Tell precompile.py which module is next."""
        os.write(self.results, b"\n")
        os.write(self.names, name.encode(errors="replace") + b"\n")


class OwnCodeGuard:
    """An import finder that refuses the user's own modules. `own_code.py` says where they are."""

    def __init__(self, own_code: dict[str, list[str]]) -> None:
        self.folders = own_code["folders"]
        self.modules = own_code["modules"]
        standard_library = os.path.dirname(os.path.realpath(os.__file__))
        self.other_folders = [*own_code["package_folders"], standard_library, os.getcwd()]
        self.finders = list(sys.meta_path)  # those that packages add later may not like to be asked twice
        self.refused = ""  # the last file

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        """Raise ModuleNotFoundError for a module of the user's. Leave any other to the next finder."""
        is_in_package = path is not None and not any(map(self.is_own, path))
        if is_in_package and name not in self.modules:
            return
        file = self.file_of(name, path)
        if file and (name in self.modules or self.is_own(file)):
            self.refused = file
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

    def file_of(self, name: str, path: Any) -> str | None:
        """Return the file that the import would run."""
        for finder in self.finders:
            spec = finder.find_spec(name, path) if hasattr(finder, "find_spec") else None
            if spec:
                return spec.origin if spec.has_location else None
        return None

    def is_own(self, path: str) -> bool:
        """The innermost folder decides, since a project often holds its virtual environment."""
        own = depth_in(self.folders, path)
        return own > 0 and own > depth_in(self.other_folders, path)


def depth_in(folders: list[str], path: str) -> int:
    """Return the length of the longest folder that holds the path, or 0."""
    path = os.path.realpath(path) + os.sep
    return max((len(folder) for folder in folders if path.startswith(os.path.join(folder, ""))), default=0)


def guard(own_code: dict[str, list[str]]) -> OwnCodeGuard:
    """Keep the user's own modules from being imported."""
    finder = OwnCodeGuard(own_code)
    if finder.folders:
        sys.meta_path.insert(0, finder)
    return finder


def isolate(settings_path: str) -> None:
    """Give a `python -c` the folder, the variables and the guard that the steps have."""
    with open(settings_path, encoding="utf-8") as file:
        settings = json.load(file)
    os.chdir(os.path.dirname(settings_path))
    for name, value in settings["env"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    guard(settings["own_code"])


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


def main(steps_path: str, results_path: str, names_path: str) -> None:
    """Run the steps in order. A step is not run if one in its `after` did not pass."""
    faulthandler.enable(all_threads=False)
    with open(steps_path, encoding="utf-8") as file:
        settings = json.load(file)
    del sys.argv[1:]  # some packages read the arguments as they load
    own_code_guard = guard(settings["own_code"])
    results = os.open(results_path, os.O_WRONLY | os.O_APPEND)
    sys.meta_path.insert(0, Heartbeat(results, os.open(names_path, os.O_WRONLY | os.O_APPEND)))
    passed = set()
    for number, step in enumerate(settings["steps"]):
        lacks = [name for name in step["after"] if name not in passed]
        error = None
        own_code_guard.refused = ""
        if not lacks:
            error = attempt(step["code"], str(number))
            if error is None:
                passed.add(step["name"])
        row = {"error": error, "lacks": lacks, "own_code": own_code_guard.refused}
        os.write(results, json.dumps(row).encode() + b"\n")
    os._exit(0)  # unloading torch takes a second, and a stray thread could take for ever


if __name__ == "__main__":
    main(*sys.argv[1:])
