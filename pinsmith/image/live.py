"""A Snapshot of a live interpreter."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pinsmith.base.credentials import as_recorded, expand, like, strip_credentials
from pinsmith.base.text import normalise, read_text
from pinsmith.image import builds, host, serial
from pinsmith.image.snapshot import Choices, Hardware, Interpreter, Package, Snapshot


def snapshot_of(collected: dict[str, Any], hardware: Hardware, build_files: Mapping[str, str]) -> Snapshot:
    """`build_files` names, for each compiled package, the file in it that tells its build."""
    recorded = collected["choices"]
    choices = serial.from_json(Choices, read_text(recorded), recorded) if recorded else Choices()
    written = _urls_as_written(choices)
    packages: dict[str, Package] = {}
    hidden = []
    for row in collected["packages"]:
        package = _package(row, written)
        if packages.setdefault(package.name, package) is not package:
            hidden.append(package)
    for name in build_files.keys() & packages.keys():
        packages[name] = replace(packages[name], build=builds.from_file(packages[name], build_files[name]))
    python = collected["python"]
    return Snapshot(
        python=Interpreter(
            **{**python, "path": tuple(python["path"]), "removable": tuple(python["removable"])}
        ),
        packages=dict(sorted(packages.items())),
        hidden=tuple(hidden),
        hardware=hardware,
        host=host.examine(collected["python_h"]),
        choices=choices,
        open_journal=collected["open_journal"],
    )


def variables(names: Iterable[str], persisted: Mapping[str, str | None]) -> dict[str, str | None]:
    """The named variables as a program in the image would see them. Of a secret, only that it is set."""
    environment = {**os.environ, **persisted}
    return {name: as_recorded(name, environment.get(name)) for name in sorted(names)}


def _urls_as_written(choices: Choices) -> dict[str, str]:
    """Package -> its URL, for each recorded requirement whose URL refers to a variable."""
    written = {}
    for text in (*choices.requirements, *choices.overrides):
        if "${" in text and "@" in text:
            expand(text)  # so that the token is known if uv prints it
            name, _, url = text.partition("@")
            written[normalise(name.partition("[")[0].strip())] = url.strip().partition(" ")[0]
    return written


def _package(row: dict[str, Any], written: Mapping[str, str]) -> Package:
    fields = {**row, "name": normalise(row["name"])}
    if "requires" in row:
        fields["requires"] = tuple(
            strip_credentials(line) if "@" in line else line for line in row["requires"]
        )
    if "url" in row:
        fields["url"] = like(written.get(fields["name"], ""), strip_credentials(row["url"]))
    return Package(**fields)
