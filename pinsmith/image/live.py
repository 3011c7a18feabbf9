"""A Snapshot of a live interpreter."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pinsmith.image import builds, host, serial
from pinsmith.image.snapshot import Choices, Hardware, Interpreter, Package, Snapshot
from pinsmith.text import SECRET_NAME, normalise, read_text, strip_credentials


def snapshot_of(collected: dict[str, Any], hardware: Hardware, build_files: Mapping[str, str]) -> Snapshot:
    """`build_files` names, for each compiled package, the file in it that tells its build."""
    packages: dict[str, Package] = {}
    hidden = []
    for package in map(_package, collected["packages"]):
        if packages.setdefault(package.name, package) is not package:
            hidden.append(package)
    for name in build_files.keys() & packages.keys():
        packages[name] = replace(packages[name], build=builds.from_file(packages[name], build_files[name]))
    python = collected["python"]
    recorded = collected["choices"]
    return Snapshot(
        python=Interpreter(
            **{**python, "path": tuple(python["path"]), "removable": tuple(python["removable"])}
        ),
        packages=dict(sorted(packages.items())),
        hidden=tuple(hidden),
        hardware=hardware,
        host=host.examine(collected["python_h"]),
        choices=serial.from_json(Choices, read_text(recorded), recorded) if recorded else Choices(),
        open_journal=collected["open_journal"],
    )


def variables(names: Iterable[str], persisted: Mapping[str, str | None]) -> dict[str, str | None]:
    """The named variables as a program in the image would see them. Of a secret, only that it is set."""
    environment = {**os.environ, **persisted}
    found = {name: environment.get(name) for name in sorted(names)}
    return {
        name: value and ("(set)" if SECRET_NAME.search(name) else strip_credentials(value))
        for name, value in found.items()
    }


def _package(row: dict[str, Any]) -> Package:
    fields = {**row, "name": normalise(row["name"])}
    if "requires" in row:
        fields["requires"] = tuple(
            strip_credentials(line) if "@" in line else line for line in row["requires"]
        )
    if "url" in row:
        fields["url"] = strip_credentials(row["url"])
    return Package(**fields)
