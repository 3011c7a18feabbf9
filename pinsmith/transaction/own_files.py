"""The files that pinsmith keeps in an image. They go in and out with the transaction."""

from __future__ import annotations

import json
from dataclasses import replace

from pinsmith.base.credentials import is_secret
from pinsmith.image import serial
from pinsmith.image.collector import CHOICES
from pinsmith.image.snapshot import Choices
from pinsmith.transaction.journal import VARIABLES


def differing(now: Choices, wanted: Choices) -> dict[str, str]:
    """Return the files that must be written to get from `now` to `wanted`, as path -> text."""
    files = {}
    wanted = replace(wanted, persisted_env=_storable(wanted.persisted_env, now.persisted_env))
    if wanted != now:
        files[CHOICES] = json.dumps(serial.to_json(wanted), indent=2) + "\n"
    if wanted.persisted_env != now.persisted_env:
        files[VARIABLES] = _pth_file(wanted.persisted_env)
    return files


def _pth_file(variables: dict[str, str | None]) -> str:
    """Python runs a line of a .pth file that starts with `import`, at every start."""
    statements = ["import os"]
    for name, value in variables.items():
        if value is None:
            statements.append(f"os.environ.pop({name!a}, None)")
        else:
            statements.append(f"os.environ[{name!a}] = {value!a}")
    return "# Written by `pinsmith install --persist-env`.\n" + "; ".join(statements) + "\n"


def _storable(wanted: dict[str, str | None], stored: dict[str, str | None]) -> dict[str, str | None]:
    """Every user of the image can read these files, so no secret is added.

    One that an older release stored stays until the next --persist-env, since the job may need it.
    """
    return {
        name: value
        for name, value in wanted.items()
        if not is_secret(name, value) or stored.get(name) == value
    }
