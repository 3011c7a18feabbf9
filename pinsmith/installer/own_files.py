"""The files that pinsmith keeps in an image. They go in and out with the transaction."""

from __future__ import annotations

import json
from dataclasses import replace

from pinsmith.credentials import without_secrets
from pinsmith.image import serial
from pinsmith.image.collector import CHOICES
from pinsmith.image.snapshot import Choices

_VARIABLES = "pinsmith-env.pth"


def differing(now: Choices, wanted: Choices) -> dict[str, str]:
    """Path within site-packages -> text, for those that need writing."""
    files = {}
    # Every user of the image can read these files.
    wanted = replace(wanted, persisted_env=without_secrets(wanted.persisted_env))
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
