"""Find and repair the version fights in a GPU image, keeping its torch.

These four functions and `PinsmithError` are the whole Python API. Their keywords mean what the
command line's flags do, and `probe`, `check` and `plan` return what `--json` prints.
"""

from __future__ import annotations

from pinsmith.base.errors import PinsmithError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

__all__ = ["PinsmithError", "check", "plan", "probe", "require"]
__version__ = "0.1.0"


def probe(**flags: Any) -> dict[str, Any]:
    """The Snapshot, with its findings. Keywords: `python`, `source` (for --from), `gpu`, `driver`..."""
    from pinsmith import _api

    return _api.call("probe", (), flags)


def check(profile: str | None = None, *paths: str, **flags: Any) -> dict[str, Any]:
    """The report. Errors in the image do not raise: see its `ok`."""
    from pinsmith import _api

    return _api.call("check", paths, {"profile": profile, **flags})


def plan(profile: str | None = None, requirements: Sequence[str] = (), **flags: Any) -> dict[str, Any]:
    """The plan. Nothing is changed."""
    from pinsmith import _api

    return _api.call("plan", requirements, {"profile": profile, **flags})


def require(
    profile: str | None = None, requirements: Sequence[str] = (), *, install: bool = False, **flags: Any
) -> None:
    """Make this the first line of a training script or notebook.

    It sets the profile's variables in this process, and raises `PinsmithError` if the image has
    errors, or if a module that is already imported is no longer the installed version. With
    `install=True` it repairs the image first.
    """
    from pinsmith import _api

    _api.require(requirements, {"profile": profile, "install": install, **flags})
