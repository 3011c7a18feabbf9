"""`install --venv DIR`: a fresh environment instead of the image's."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pinsmith import uv
from pinsmith.errors import BadInput, OperationFailed
from pinsmith.knowledge import versions
from pinsmith.workflows import context
from pinsmith.workflows.options import Manner, Options
from pinsmith.workflows.progress import Progress


@contextmanager
def fresh(options: Options, manner: Manner, progress: Progress) -> Iterator[str]:
    """The environment's folder. One that exists is reused; one made here goes again if the install fails."""
    folder = os.path.abspath(manner.venv or "")
    if os.path.isfile(os.path.join(folder, "pyvenv.cfg")):
        yield folder
        return
    existed = os.path.lexists(folder)
    if existed and (not os.path.isdir(folder) or os.listdir(folder)):
        raise BadInput(
            f"{folder} exists, and is not a virtual environment", "Give --venv a new or empty folder."
        )
    python = _python(options)
    if manner.dry_run:
        folder, existed = tempfile.mkdtemp(prefix="pinsmith-"), False
    is_kept = False
    try:
        with progress.working(f"Making a virtual environment with {python}"):
            try:
                cache = ["--no-cache"] * options.no_cache
                uv.Uv(uv.without(["UV_PYTHON"])).run(
                    ["venv", "--no-project", *cache, f"--python={python}", folder]
                )
            except OperationFailed as error:
                raise OperationFailed(
                    error.message, "Install that Python, and name it with --python."
                ) from None
        yield folder
        is_kept = not manner.dry_run
    finally:
        if not is_kept:
            shutil.rmtree(folder, ignore_errors=True)
            if existed:
                os.makedirs(folder, exist_ok=True)


def _python(options: Options) -> str:
    """The image's own, unless it is too old for the profile; uv then finds or fetches another."""
    case = context.load(replace(options, requirements=(), requirement_files=())).case
    if options.python_version:
        return options.python_version
    profile, python = case.goal.profile, case.snapshot.python
    if profile is None or versions.within(python.version or "", profile.python):
        return python.executable or ""
    release = case.knowledge.torch.release(profile.torch_install or "")
    return ",".join(filter(None, [profile.python, release.python if release else ""]))
