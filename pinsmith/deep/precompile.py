"""Runs in the image's interpreter, beside child.py. It compiles the modules that the steps will import next.

On an image with no bytecode, half of the imports' time is compiling. A second core can take a part of that.

1. Read the name of each module that child.py starts to import.
2. Find that module's own imports, in its text. None of it is run.
3. Compile those, and follow their imports. Take the last one first, since child.py starts with the first.

Standard library of Python 3.8 only.
"""

from __future__ import annotations

import sys

if __name__ == "__main__" and not getattr(sys.flags, "safe_path", False):
    del sys.path[0]  # this file's own folder

import os
import py_compile
import re
import signal
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import cache_from_source

# Only at the start of a line: an import in a function or under a condition may never run.
_IMPORT = re.compile(r"^(?:from (\.*)([\w.]*) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)
_SITES = [folder for folder in sys.path if folder.endswith("-packages")]


def source_of(module: str) -> str | None:
    """Return the file of an installed module."""
    for site in _SITES:
        stem = os.path.join(site, *module.split("."))
        for path in (os.path.join(stem, "__init__.py"), stem + ".py"):
            if os.path.isfile(path):
                return path
    return None


def imports_of(module: str, path: str) -> Iterator[str]:
    """Step 2. A name that is taken from a package may be a module too."""
    package = module.split(".") if path.endswith("__init__.py") else module.split(".")[:-1]
    with open(path, encoding="utf-8", errors="replace") as file:
        text = file.read()
    for dots, origin, names, plain in _IMPORT.findall(text):
        above = package[: len(package) + 1 - len(dots)] if dots else []
        parent = plain or ".".join(filter(None, [*above, origin]))
        yield parent
        yield from (f"{parent}.{name}" for name in re.findall(r"\b[a-z_]\w*", names))


def main(names_path: str) -> None:
    """Work until SIGTERM. A file that is being written is finished first."""
    stop: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: stop.append(number))
    warnings.simplefilter("ignore")
    seen: set[str] = set()
    waiting: list[str] = []
    with open(names_path, encoding="utf-8", errors="replace") as started:
        while not stop:
            begun = started.read().split()
            modules = begun or waiting[-1:]
            if not begun:
                del waiting[-1:]
            for module in modules:
                path = None if module in seen else source_of(module)
                seen.add(module)
                if path and (begun or _compile(path)):
                    with suppress(OSError):
                        waiting += imports_of(module, path)
            if not modules:
                time.sleep(0.02)


def _compile(path: str) -> bool:
    """Return False if it has bytecode already, or if none can be written."""
    if os.path.exists(cache_from_source(path)):
        return False
    try:
        py_compile.compile(path, doraise=True)
    except (py_compile.PyCompileError, OSError):
        return False
    return True


if __name__ == "__main__":
    main(sys.argv[1])
