"""Find and repair the version fights in a GPU image, keeping its torch.

These four functions and `PinsmithError` are the whole Python API. Their keywords mean what the
command line's flags do, and `probe`, `check` and `plan` return what `--json` prints.
"""

from __future__ import annotations

from pinsmith.base.errors import PinsmithError

TYPE_CHECKING = False  # not from `typing`, which is slow to import
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

__all__ = ["PinsmithError", "check", "plan", "probe", "require"]
__version__ = "0.1.0"


def probe(**flags: Any) -> dict[str, Any]:
    """Return the image's snapshot, with its findings. Use the keyword `source` for `--from`."""
    from pinsmith import _api

    return _api.call("probe", (), flags)


def check(profile: str | None = None, *paths: str, **flags: Any) -> dict[str, Any]:
    """Check the image, and return the report. Errors in the image do not raise: look at its `ok`."""
    from pinsmith import _api

    return _api.call("check", paths, {"profile": profile, **flags})


def plan(profile: str | None = None, requirements: Sequence[str] = (), **flags: Any) -> dict[str, Any]:
    """Return the plan that would repair the image. Nothing is changed."""
    from pinsmith import _api

    return _api.call("plan", requirements, {"profile": profile, **flags})


def require(
    profile: str | None = None, requirements: Sequence[str] = (), *, install: bool = False, **flags: Any
) -> None:
    """Make sure that the image suits the job. Call this first in a training script or notebook.

    It sets the profile's variables in this process, and raises `PinsmithError` if the image has
    errors, or if a module that is already imported is no longer the installed version. With
    `install=True` it repairs the image first.
    """
    from pinsmith import _api

    _api.require(requirements, {"profile": profile, "install": install, **flags})
