"""The files that pinsmith keeps in an image. They go in and out with the transaction."""

from __future__ import annotations

import json
from dataclasses import replace

from pinsmith.base.credentials import is_secret
from pinsmith.image import serial
from pinsmith.image.collector import CHOICES
from pinsmith.image.snapshot import Choices

_VARIABLES = "pinsmith-env.pth"


def differing(now: Choices, wanted: Choices) -> dict[str, str]:
    """Path within site-packages -> text, for those that need writing."""
    files = {}
    wanted = replace(wanted, persisted_env=_storable(wanted.persisted_env, now.persisted_env))
    if wanted != now:
        files[CHOICES] = json.dumps(serial.to_json(wanted), indent=2) + "\n"
    if wanted.persisted_env != now.persisted_env:
        # Python runs a .pth line that starts with `import` at every start.
        statements = [
            f"os.environ.pop({name!a}, None)" if value is None else f"os.environ[{name!a}] = {value!a}"
            for name, value in wanted.persisted_env.items()
        ]
        files[_VARIABLES] = (
            "# Written by `pinsmith install --persist-env`.\n" + "; ".join(["import os", *statements]) + "\n"
        )
    return files


def _storable(wanted: dict[str, str | None], stored: dict[str, str | None]) -> dict[str, str | None]:
    """Every user of the image can read these files, so no secret is added.

    One that an older release stored stays until the next --persist-env, since the job may need it.
    """
    return {
        name: value
        for name, value in wanted.items()
        if not is_secret(name, value) or stored.get(name) == value
    }
