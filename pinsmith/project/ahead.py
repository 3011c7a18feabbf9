"""Parse a large project's scripts on every core. Parsing is most of the time that checking one takes."""

from __future__ import annotations

import os
from collections.abc import Sequence

from pinsmith.base.errors import BadInput
from pinsmith.project import code
from pinsmith.project.script import Script
from pinsmith.requirements import kinds

_WORTH_A_POOL = 50


def scripts(paths: Sequence[str]) -> dict[str, Script]:
    """The plain ones. The caller reads those with requirements in them, and meets any errors."""
    sources = [path for path in paths if kinds.kind_of(path) == kinds.SCRIPT]
    cores = min(len(os.sched_getaffinity(0)), 8) if hasattr(os, "sched_getaffinity") else 1
    if len(sources) < _WORTH_A_POOL or cores < 2:
        return {}
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    try:
        with ProcessPoolExecutor(cores, get_context("fork")) as pool:
            return {script.path: script for script in pool.map(_read, sources, chunksize=10) if script}
    except (OSError, BrokenExecutor):  # some containers have no /dev/shm for the pool's locks
        return {}


def _read(path: str) -> Script | None:
    try:
        text = kinds.read(path)
        return None if "/// script" in text else code.read(text, path)
    except BadInput:
        return None
