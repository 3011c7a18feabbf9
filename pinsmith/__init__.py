"""Find and repair the version fights in a GPU image, keeping its torch.

Three words recur. The *image* is the Python environment that is examined, with its machine. The *job* is
what must run in it: a profile, requirements, and what the user's code imports. The *gate* is the quick,
offline check of an image against a job.

These functions and `PinsmithError` are the whole Python API. Their keywords mean what the
command line's flags do, and `probe`, `check`, `preflight` and `plan` return what `--json` prints.
"""

from __future__ import annotations

from pinsmith.base.errors import PinsmithError

TYPE_CHECKING = False  # not from `typing`, which is slow to import
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

__all__ = ["PinsmithError", "check", "explain", "plan", "preflight", "probe", "require"]
__version__ = "0.1.0"


def probe(**flags: Any) -> dict[str, Any]:
    """Return the image's snapshot, with its findings. Use the keyword `source` for `--from`."""
    from pinsmith import _api

    return _api.call("probe", (), flags)


def check(profile: str | None = None, *paths: str, **flags: Any) -> dict[str, Any]:
    """Check the image, and return the report. Errors in the image do not raise: look at its `ok`."""
    from pinsmith import _api

    return _api.call("check", paths, {"profile": profile, **flags})


def preflight(*paths: str, **flags: Any) -> dict[str, Any]:
    """Say whether a project will build and start. Its errors do not raise: look at the answer's `ok`."""
    from pinsmith import _api

    return _api.call("preflight", paths, {"python": None, **flags})  # it looks at no live image


def plan(profile: str | None = None, requirements: Sequence[str] = (), **flags: Any) -> dict[str, Any]:
    """Return the plan that would repair the image. Nothing is changed."""
    from pinsmith import _api

    return _api.call("plan", requirements, {"profile": profile, **flags})


def require(
    profile: str | None = None,
    requirements: Sequence[str] = (),
    *,
    install: bool = False,
    fix: bool = False,
    **flags: Any,
) -> None:
    """Make sure that the image suits the job. Call this first in a training script or notebook.

    It sets the profile's variables in this process. It raises `PinsmithError` if the image has errors, or
    if the job would use code that was imported before it changed on disk. With `install=True` it repairs
    the image first. With `fix=True` it starts this script again, under `pinsmith run --fix`.
    In a notebook, `fix=True` repairs the image now, and again when a later cell dies of a version fight.
    """
    from pinsmith import _api

    _api.require(requirements, {"profile": profile, "install": install, **flags}, fix)


def explain(error: BaseException | None = None, *, fix: bool = False, **flags: Any) -> None:
    """Show the cause of an error, and the repair. Call it with no argument after a notebook's cell fails.

    With `fix=True` it proves the repair, makes it, and says whether the kernel needs a restart.
    With `project="my.ipynb"` too, it repairs for that whole notebook at once.
    """
    from pinsmith import _api

    _api.explain(error, flags, fix)
