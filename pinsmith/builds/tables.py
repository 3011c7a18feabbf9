"""The tables in profiles/tables/bases.toml and builds.toml."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, NamedTuple

from pinsmith.base import versions
from pinsmith.builds.model import EVERYTHING, Base
from pinsmith.image.snapshot import Package
from pinsmith.knowledge import toml, torch
from pinsmith.knowledge.torch import TORCH

_REGISTRY = re.compile(r"^((index\.)?docker\.io/|public\.ecr\.aws/docker/|mirror\.gcr\.io/)?(library/)?")
_LONGEST_IMAGE = 300


@cache
def builds() -> toml.Table:
    """Return the table of platforms, commands, tools and source builds."""
    return toml.table_named("builds")


@cache
def _bases() -> toml.Table:
    return toml.table_named("bases")


def likely_pythons(wanted: Iterable[str] = ()) -> tuple[str, ...]:
    """Return the Pythons that a project may get if it chooses none. They are within the `wanted` ranges."""
    own = "{}.{}".format(*sys.version_info)
    usual = tuple(dict.fromkeys([own, *_bases().texts("usual_pythons")]))
    wanted = [each for each in wanted if each]
    for candidates in (usual, tuple(f"3.{minor}" for minor in range(20, 5, -1))):
        fitting = tuple(python for python in candidates if all(allows(each, python) for each in wanted))
        if fitting:
            return fitting
    return usual


def allows(wanted: str, python: str) -> bool:
    """Return whether a range holds this Python. For `3.11`, any of its patch releases will do."""
    if python.count(".") > 1:
        return versions.within(python, wanted)
    return any(versions.within(f"{python}.{patch}", wanted) for patch in range(30))


def base_of(image: str) -> Base:
    """Return what a Docker image is known to hold. Of one that the table lacks, nothing is known."""
    name = _REGISTRY.sub("", image[:_LONGEST_IMAGE].partition("@")[0].lower())
    if ":" not in name.rpartition("/")[2]:
        name += ":latest"
    facts: dict[str, Any] = {}
    for row in _bases().rows("base"):
        match = re.fullmatch(row.required("image"), name)
        if match:
            facts |= {key: _filled(value, match) for key, value in row.data.items() if key != "image"}
    packages = [*map(_package, facts.get("packages", ())), *_torch_family(facts.get("torch", ""))]
    return Base(
        title=image.partition("@")[0],
        pythons=tuple(facts.get("pythons", ())) or likely_pythons(),
        packages=tuple(packages),
        is_complete=facts.get("complete", False),
        may_hold=frozenset(facts.get("may_hold", [EVERYTHING])),
        lacks=frozenset(facts.get("lacks", ())),
        glibc=facts.get("glibc", ""),
        is_managed=facts.get("managed", False),
        is_image=True,
        platform=facts.get("platform", ""),
        env=tuple(facts.get("env", {}).items()),
    )


def _filled(value: object, match: re.Match[str]) -> object:
    if isinstance(value, list):
        return [_filled(item, match) for item in value]
    return value.format(**match.groupdict()) if isinstance(value, str) else value


def _package(text: str) -> Package:
    name, _, version = text.partition("==")
    return Package(name, version)


def _torch_family(version: str) -> list[Package]:
    """torch, and the companions that are released with it."""
    if not version:
        return []
    table, label = torch.load(), versions.split_label(version)[1]
    packages = [Package(TORCH, version)]
    for name in sorted(table.family - {TORCH}):
        paired = re.fullmatch(r"==([\d.]+)", table.pairing(name, version) or "")
        packages.append(Package(name, f"{paired[1]}+{label}" if paired else ""))
    return packages


def tools_brought_by(system_packages: Iterable[str]) -> set[str]:
    """Return the tools that these packages of apt, or of another such installer, may bring."""
    names = list(system_packages)
    brought = set()
    for tool, row in builds().table("tools").tables():
        if any(fnmatchcase(name, pattern) for name in names for pattern in row.texts("brought_by")):
            brought.add(tool)
    return brought


class ImportNeed(NamedTuple):
    """Packages that need a tool when they are imported."""

    packages: tuple[str, ...]
    unless: tuple[str, ...]  # with one of these installed, they do not
    tool: str
    instead: str  # the package to suggest, with `{name}` for the one that is installed


class BuildNeed(NamedTuple):
    """Packages whose build needs a tool."""

    packages: tuple[str, ...]
    tool: str
    unless_set: tuple[str, ...]  # variables


def import_needs() -> list[ImportNeed]:
    """Return the tools that packages need when they are imported."""
    return [
        ImportNeed(row.texts("packages"), row.texts("unless"), row.required("tool"), row.required("instead"))
        for row in builds().rows("import_needs")
    ]


def build_needs() -> list[BuildNeed]:
    """Return the tools that packages need when they are built."""
    return [
        BuildNeed(row.texts("packages"), row.required("tool"), row.texts("unless_set"))
        for row in builds().rows("build_needs")
    ]


def setup_imports() -> dict[str, str]:
    """Return the modules that a setup.py often imports, each with the requirement that has it."""
    return _texts_by_key(builds().table("setup_imports"))


def dropped_modules() -> dict[str, str]:
    """Return the modules that a package has dropped, each with the releases that still have it."""
    return _texts_by_key(builds().table("dropped_modules"))


def _texts_by_key(table: toml.Table) -> dict[str, str]:
    return {key: table.text(key) for key in table.data}


def tool_title(tool: str) -> str:
    """Return what a message calls a tool."""
    return builds().table("tools").table(tool).required("title")


def tool_fix(tool: str) -> str:
    """Return how to get a tool into an image."""
    packages = builds().table("tools").table(tool).text("install")
    if not packages:
        return f"start from an image that has {tool_title(tool)}, such as a `-devel` one"
    return f"first run `apt-get update && apt-get install -y {packages}`"
