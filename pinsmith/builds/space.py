"""A Hugging Face Space with an SDK, built by the platform's recipe in builds.toml."""

from __future__ import annotations

import os
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.credentials import shortened
from pinsmith.base.errors import suggest
from pinsmith.base.text import MEGABYTE, read_text
from pinsmith.builds import faults, installs, tables
from pinsmith.builds.files import Files
from pinsmith.builds.lines import Collector
from pinsmith.builds.machine import SYSTEM, Machine
from pinsmith.builds.model import Base, Build, Install, Line, LineKind
from pinsmith.checks.finding import WARNING, Finding
from pinsmith.knowledge.torch import TORCH
from pinsmith.requirements import kinds
from pinsmith.requirements.space import Space, version_of

PLATFORM, ZEROGPU = "spaces", "zerogpu"
_REQUIREMENTS = "requirements.txt"


def build_of(space: Space, folder: str, base: Base | None, gpu: str) -> Build:
    """Return the Build of a Space. `base` and `gpu` are what the user has stated."""
    recipe = tables.builds().table("space")
    sdk, place = space.settings["sdk"]
    flavour = gpu or (
        space.settings["suggested_hardware"].value if "suggested_hardware" in space.settings else ""
    )
    is_zerogpu = flavour.lower() == recipe.text("zerogpu_flavour")
    machine = Machine.on(_base(space, base, is_zerogpu), Files.mounted(folder))
    machine.add_system_packages([*recipe.texts("system_packages"), *_system_packages(machine.files)])

    first = tuple(Line(text, place, LineKind.PLATFORM) for text in recipe.texts("first"))
    machine.add_install(SYSTEM, Install(place, first, upgraded=frozenset(["pip"])), Collector(machine.files))
    _install_file(machine, space, "pre-requirements.txt", [])
    _install_file(machine, space, _REQUIREMENTS, _sdk_lines(space, is_zerogpu))
    machine.start.imports.append((sdk, place))
    _add_app(space, machine, is_zerogpu)

    build = machine.builds(place.file)[0]
    build.python_place = space.settings.get("python_version", space.settings["sdk"]).place
    build.python_edit = f'set `python_version: "{{python}}"` in {place.file}'
    build.outcomes += _check_python(space)
    return build


def check_sdk(space: Space) -> Finding | None:
    """Return an error if the Hub has no such SDK."""
    sdk, place = space.settings["sdk"]
    known = [*tables.builds().table("space").table("sdks").data, "docker", "static"]
    if sdk in known:
        return None
    what = f"{shortened(sdk, 40)!r} is not an SDK of Spaces"
    return faults.error(faults.SPACE_SETTING, "sdk", place, what, suggest(sdk, known), "The Hub refuses it.")


def _base(space: Space, stated: Base | None, is_zerogpu: bool) -> Base:
    recipe = tables.builds().table("space")
    pythons = (stated.pythons if stated else ()) or recipe.texts("pythons")
    if "python_version" in space.settings:
        python = version_of(space, "python_version").value
        pythons = (python,) if python.count(".") else pythons
    base = stated or tables.base_of(recipe.text("image").format(python=pythons[0]))
    return replace(base, pythons=pythons, platform=ZEROGPU if is_zerogpu else PLATFORM, is_image=False)


def _system_packages(files: Files) -> list[str]:
    path = files.find("packages.txt")
    return read_text(path, MEGABYTE).split() if path and os.path.isfile(path) else []


def _sdk_lines(space: Space, is_zerogpu: bool) -> list[Line]:
    recipe = tables.builds().table("space")
    sdk, place = space.settings["sdk"]
    row = recipe.table("sdks").table(sdk)
    beside = [*row.texts("beside"), *(recipe.texts("zerogpu") if is_zerogpu else ())]
    own = Line(sdk + row.text("extras"), place, LineKind.SDK)
    if "sdk_version" in space.settings:
        version, version_place = version_of(space, "sdk_version")
        own = Line(f"{own.text}=={version}", version_place, LineKind.SDK)
        for wanted in row.table("beside_versions").data:
            if versions.within(version, wanted):
                beside += row.table("beside_versions").texts(wanted)
    return [own, *(Line(text, place, LineKind.PLATFORM) for text in beside)]


def _install_file(machine: Machine, space: Space, name: str, beside: list[Line]) -> None:
    place, collector = space.settings["sdk"].place, Collector(machine.files)
    if machine.files.find(name):
        collector.add_file(name, place, collector.lines)
    elif not beside:
        return
    collector.outcomes += _uses_other_files(collector)
    collector.lines += beside
    path = os.path.normpath(os.path.join(machine.files.context, name))
    machine.add_install(SYSTEM, replace(installs.of(collector, place), file=path), collector)


def _uses_other_files(collector: Collector) -> list[Finding]:
    """The platform installs before it copies the project. That is reported, not documented."""
    for line in collector.lines:
        if (line.parsed.url or "").startswith("file:") or line.place.file != collector.paths[0]:
            what = f"{line.name} comes from another file of the Space"
            why = "A Space installs its requirements before it has the other files, so pip may not find it."
            fix = "use a URL, or list the packages in requirements.txt itself"
            finding = faults.error(faults.MISSING_FILE, line.name, line.place, what, fix, why)
            return [replace(finding, severity=WARNING)]
    return []


def _add_app(space: Space, machine: Machine, is_zerogpu: bool) -> None:
    name, place = space.settings.get("app_file", ("app.py", space.settings["sdk"].place))
    path = machine.files.find(name)
    if path is None or not os.path.isfile(path):
        what, fix = (
            f"the Space has no {shortened(name, 200)}",
            "set `app_file` to the script that starts the app",
        )
        machine.outcomes.append(
            faults.error(faults.MISSING_FILE, "app_file", place, what, fix, "It cannot start.")
        )
        return
    machine.start.scripts.append(path)
    if not is_zerogpu and "spaces" in kinds.read(path):  # it may be on ZeroGPU, which has torch
        machine.start.possible_modules.add(TORCH)


def _check_python(space: Space) -> list[Finding]:
    if "python_version" not in space.unquoted:
        return []
    python, place = space.settings["python_version"]
    if python.count(".") != 1 or not python.endswith("0"):
        return []
    what = f"YAML reads {python} without quotes as the number {python.rstrip('0')}"
    fix = f'write `python_version: "{python}"`'
    return [faults.error(faults.SPACE_SETTING, "python", place, what, fix, "The build finds no such Python.")]
