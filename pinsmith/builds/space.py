"""A Hugging Face Space with an SDK, built by the platform's recipe in builds.toml."""

from __future__ import annotations

import os
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.credentials import shortened
from pinsmith.base.errors import suggest
from pinsmith.base.place import Place
from pinsmith.base.text import listed
from pinsmith.builds import faults, tables
from pinsmith.builds.files import Files
from pinsmith.builds.installs import Collector
from pinsmith.builds.machine import SYSTEM, Machine
from pinsmith.builds.model import Base, Build, Install, Line, LineKind
from pinsmith.checks.finding import Finding
from pinsmith.knowledge import machines
from pinsmith.knowledge.requirement import Origin
from pinsmith.knowledge.torch import TORCH
from pinsmith.requirements import kinds
from pinsmith.requirements.space import NOT_PACKAGES, Space, version_of

PLATFORM, ZEROGPU = "spaces", "zerogpu"
_REFUSED = "The Hub refuses it."


def build_of(space: Space, folder: str, base: Base | None, gpu: str) -> Build:
    """Return the Build of a Space. `base` and `gpu` are what the user has stated."""
    recipe = tables.space()
    sdk, place = space.settings["sdk"]
    flavour = gpu or space.value("suggested_hardware")
    is_zerogpu = flavour.lower() == recipe.zerogpu_flavour
    machine = Machine.on(_base(space, base, is_zerogpu), Files.local(folder))
    packages = machine.files.look("packages.txt")
    machine.add_system_packages(recipe.system_packages)
    machine.add_system_packages(packages.text().split() if packages.is_readable else [])

    first = tuple(Line(text, Origin.at(place), LineKind.PLATFORM) for text in recipe.first)
    machine.add_install(SYSTEM, Install(place, first, upgraded=frozenset(["pip"])))
    _install_file(machine, place, "pre-requirements.txt", [])
    _install_file(machine, place, "requirements.txt", _sdk_lines(space, is_zerogpu))
    machine.start.imports.append((sdk, place))
    app = _add_app(space, machine)
    if not is_zerogpu and "spaces" in app:  # it may be on ZeroGPU, which has torch
        machine.start.possible_modules.add(TORCH)

    build = machine.builds(place.file)[0]
    build.python_place = space.settings.get("python_version", space.settings["sdk"]).place
    build.python_edit = f'set `python_version: "{{python}}"` in {place.file}'
    build.outcomes += _check_python(space)
    if is_zerogpu:
        build.outcomes += _check_zerogpu_torch(build)
    elif not gpu and "spaces.GPU" in app:
        reason = "That is so if it runs on ZeroGPU, as `spaces.GPU` suggests; --gpu says which you have."
        build.outcomes += [faults.unsure(finding, reason) for finding in _check_zerogpu_torch(build)]
    return build


def has_known_sdk(space: Space) -> bool:
    """Return whether the Hub has the Space's SDK."""
    return space.value("sdk") in (*tables.space().sdks, *NOT_PACKAGES)


def check_settings(space: Space) -> list[Finding]:
    """Return what the Hub refuses in the front matter."""
    recipe, findings = tables.space(), []
    if not has_known_sdk(space):
        sdk = space.value("sdk")
        fix = suggest(sdk, [*recipe.sdks, *NOT_PACKAGES])
        findings.append(_refused(space, "sdk", f"{shortened(sdk, 40)!r} is not an SDK of Spaces", fix))
    for key in ("colorfrom", "colorto"):
        if space.value(key) not in ("", *recipe.colours):
            what = f"{shortened(space.value(key), 40)!r} is not a colour of the Hub"
            findings.append(_refused(space, key, what, f"write one of {', '.join(recipe.colours)}"))
    if len(space.value("short_description")) > recipe.longest_description:
        what = f"short_description is longer than {recipe.longest_description} characters"
        findings.append(_refused(space, "short_description", what, "shorten it"))
    return findings


def _refused(space: Space, key: str, what: str, fix: str) -> Finding:
    return faults.error(faults.SPACE_SETTING, key, space.settings[key].place, what, fix, _REFUSED)


def _base(space: Space, stated: Base | None, is_zerogpu: bool) -> Base:
    recipe, platform = tables.space(), machines.load().platform(ZEROGPU if is_zerogpu else PLATFORM)
    pythons = recipe.pythons
    if stated and stated.pythons:
        pythons = stated.pythons
    elif platform and platform.pythons:
        pythons = platform.pythons
    if "." in space.value("python_version"):
        pythons = (version_of(space, "python_version").value,)
    elif space.value("python_version"):
        version_of(space, "python_version")  # this refuses what is no version
    base = stated or tables.base_of(recipe.image.format(python=pythons[0]))
    return replace(base, pythons=pythons, platform=ZEROGPU if is_zerogpu else PLATFORM, is_image=False)


def _sdk_lines(space: Space, is_zerogpu: bool) -> list[Line]:
    recipe = tables.space()
    name, place = space.settings["sdk"]
    sdk = recipe.sdks[name]
    beside = list(sdk.beside)
    if is_zerogpu:
        beside += recipe.zerogpu
    own = Line(name + sdk.extras, Origin.at(place), LineKind.SDK)
    if "sdk_version" in space.settings:
        version, version_place = version_of(space, "sdk_version")
        own = Line(f"{own.text}=={version}", Origin.at(version_place), LineKind.SDK)
        for wanted, more in sdk.beside_versions.items():
            if versions.within(version, wanted):
                beside += more
    return [own, *(Line(text, Origin.at(place), LineKind.PLATFORM) for text in beside)]


def _install_file(machine: Machine, place: Place, name: str, beside: list[Line]) -> None:
    collector = Collector(machine, SYSTEM, place, {})
    if machine.files.find(name):
        collector.add_file(name, place, collector.lines)
    elif not beside:
        return
    collector.findings += _uses_other_files(collector)
    collector.lines += beside
    collector.finish(file=os.path.normpath(os.path.join(machine.files.context, name)))


def _uses_other_files(collector: Collector) -> list[Finding]:
    """The platform installs before it copies the project. That is reported, not documented."""
    for line in collector.lines:
        if (line.parsed.url or "").startswith("file:") or line.place.file != collector.paths[0]:
            what = f"{line.name} comes from another file of the Space"
            why = "A Space installs its requirements before it has the other files, so pip may not find it."
            fix = "use a URL, or list the packages in requirements.txt itself"
            return [
                faults.unsure(faults.error(faults.MISSING_FILE, line.name, line.place, what, fix, ""), why)
            ]
    return []


def _add_app(space: Space, machine: Machine) -> str:
    """Add the app to what is started, and return its text."""
    name, place = space.settings.get("app_file", ("app.py", space.settings["sdk"].place))
    file = machine.files.look(name)
    if file.is_readable:
        machine.start.scripts.append(file.here)
        return kinds.read(file.here)
    what, fix = f"the Space has no {shortened(name, 200)}", "set `app_file` to the script that starts the app"
    machine.outcomes.append(
        faults.error(faults.MISSING_FILE, "app_file", place, what, fix, "It cannot start.")
    )
    return ""


def _check_python(space: Space) -> list[Finding]:
    if "python_version" not in space.unquoted:
        return []
    python, place = space.settings["python_version"]
    if python.count(".") != 1 or not python.endswith("0"):
        return []
    what = f"YAML reads {python} without quotes as the number {python.rstrip('0')}"
    fix = f'write `python_version: "{python}"`'
    return [faults.error(faults.SPACE_SETTING, "python", place, what, fix, "The build finds no such Python.")]


def _check_zerogpu_torch(build: Build) -> list[Finding]:
    taken, findings = tables.space().zerogpu_torch, []
    for line in build.lines:
        clauses = [clause.version for clause in line.parsed.specifier if clause.operator == "=="]
        if line.name != TORCH or not clauses or line.parsed.marker:
            continue
        wanted = f"=={versions.split_label(clauses[0])[0]}"
        if any(versions.within(release, wanted) for release in taken):
            continue
        newer = [release for release in taken if versions.numbers(release) > versions.numbers(clauses[0])]
        what, why = f"ZeroGPU does not take torch {clauses[0]}", f"It takes {listed(taken)}."
        fix = f"write `torch=={newer[0] if newer else taken[-1]}`"
        findings.append(faults.error(faults.SPACE_SETTING, TORCH, line.place, what, fix, why))
    return findings
