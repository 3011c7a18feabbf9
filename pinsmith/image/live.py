"""A Snapshot of a live interpreter."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pinsmith.base.credentials import as_recorded, expand, like, strip_credentials
from pinsmith.base.text import normalise, read_text
from pinsmith.image import builds, host, snapshot
from pinsmith.image.snapshot import Choices, Hardware, Interpreter, Package, Snapshot


def snapshot_of(collected: dict[str, Any], hardware: Hardware, build_files: Mapping[str, str]) -> Snapshot:
    """Turn the collector's report into a Snapshot.

    `build_files` names, for each compiled package, the file in it that tells its build.
    """
    choices = _read_choices(collected["choices"])
    written_urls = _urls_as_written(choices)
    packages: dict[str, Package] = {}
    hidden = []
    for row in collected["packages"]:  # in the order of sys.path, so the first copy wins
        package = _package(row, written_urls)
        if package.name in packages:
            hidden.append(package)
        else:
            packages[package.name] = package
    for path, names in collected["sharing_files"].items():
        from pinsmith.image import records  # here, since few images have such packages

        packages |= records.overwritten(path, [packages[name] for name in set(map(normalise, names))])
    for name in build_files.keys() & packages.keys():
        build = builds.from_file(packages[name], build_files[name])
        packages[name] = replace(packages[name], build=build)
    return Snapshot(
        python=_interpreter(collected["python"]),
        packages=dict(sorted(packages.items())),
        hidden=tuple(hidden),
        hardware=hardware,
        host=host.examine(collected["python_h"]),
        choices=choices,
        open_journal=collected["open_journal"],
    )


def variables(names: Iterable[str], persisted: Mapping[str, str | None]) -> dict[str, str | None]:
    """Return the named variables as a program in the image would see them, without secret values."""
    environment = {**os.environ, **persisted}
    return {name: as_recorded(name, environment.get(name)) for name in sorted(names)}


def _urls_as_written(choices: Choices) -> dict[str, str]:
    """Map each recorded requirement whose URL refers to a variable to that URL, by package name."""
    written = {}
    for text in (*choices.requirements, *choices.overrides):
        if "${" in text and "@" in text:
            expand(text)  # so that the token is known if uv prints it
            name, _, url = text.partition("@")
            written[normalise(name.partition("[")[0].strip())] = url.strip().partition(" ")[0]
    return written


def _read_choices(path: str | None) -> Choices:
    if not path:
        return Choices()
    return snapshot.from_json(Choices, read_text(path), path)


def _interpreter(row: dict[str, Any]) -> Interpreter:
    fields = {**row, "path": tuple(row["path"]), "removable": tuple(row["removable"])}
    return Interpreter(**fields)


def _package(row: dict[str, Any], written_urls: Mapping[str, str]) -> Package:
    name = normalise(row["name"])
    fields = {**row, "name": name}
    if "requires" in row:
        # Only a line with an "@" has a URL. The test saves the gate thousands of calls.
        fields["requires"] = tuple(
            strip_credentials(line) if "@" in line else line for line in row["requires"]
        )
    if "url" in row:
        fields["url"] = like(written_urls.get(name, ""), strip_credentials(row["url"]))
    return Package(**fields)
