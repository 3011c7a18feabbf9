"""The tables in profiles/tables/bases.toml and builds.toml."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.builds.model import EVERYTHING, Base
from pinsmith.image.snapshot import Package
from pinsmith.knowledge import toml, torch
from pinsmith.knowledge.torch import TORCH

_REGISTRY = re.compile(r"^((index\.)?docker\.io/|public\.ecr\.aws/docker/|mirror\.gcr\.io/)?(library/)?")
_LONGEST_IMAGE = 300


class Commands(NamedTuple):
    """What commands can reach. builds.toml explains each key."""

    harmless: tuple[str, ...]
    change_files: tuple[str, ...]
    add_files: tuple[str, ...]
    add_packages: tuple[str, ...]
    system_installers: tuple[str, ...]
    condas: tuple[str, ...]
    installers: tuple[str, ...]
    harmless_scripts: str
    python_libraries: str
    conda_leftover: str


class Sdk(NamedTuple):
    """What a Space installs for its SDK."""

    beside: tuple[str, ...]
    beside_versions: dict[str, tuple[str, ...]]  # a range of the SDK -> more lines
    extras: str = ""


class SpaceRecipe(NamedTuple):
    """How Hugging Face builds a Space."""

    image: str
    pythons: tuple[str, ...]
    system_packages: tuple[str, ...]
    first: tuple[str, ...]
    zerogpu_flavour: str
    zerogpu: tuple[str, ...]
    zerogpu_torch: tuple[str, ...]
    colours: tuple[str, ...]
    longest_description: int
    sdks: dict[str, Sdk]


class ModalRecipe(NamedTuple):
    """What Modal's default image holds."""

    image: str
    system_packages: tuple[str, ...]
    packages: tuple[str, ...]
    modules: tuple[str, ...]


@cache
def _builds() -> toml.Table:
    return toml.table_named("builds")


@cache
def _bases() -> toml.Table:
    return toml.table_named("bases")


@cache
def commands() -> Commands:
    """Return the table of commands."""
    return _builds().record(Commands)


@cache
def space() -> SpaceRecipe:
    """Return the recipe of a Space."""
    table = _builds().table("space")
    return table.record(
        SpaceRecipe, sdks={name: row.record(Sdk) for name, row in table.table("sdks").tables()}
    )


def modal() -> ModalRecipe:
    """Return the recipe of Modal's default image."""
    return _builds().table("modal").record(ModalRecipe)


def likely_pythons(wanted: Iterable[str] = ()) -> tuple[str, ...]:
    """Return the Pythons that a project may get if it chooses none. They are within the `wanted` ranges."""
    own = "{}.{}".format(*sys.version_info)
    usual = tuple(dict.fromkeys([own, *_bases().texts("usual_pythons")]))
    wanted = [each for each in wanted if each]
    for candidates in (usual, tuple(f"3.{minor}" for minor in range(20, 5, -1))):
        fitting = pythons_within(wanted, candidates)
        if fitting:
            return fitting
    return usual


def pythons_within(wanted: Sequence[str], pythons: Iterable[str]) -> tuple[str, ...]:
    """Return those of the Pythons that all the ranges hold."""
    return tuple(python for python in pythons if all(versions.holds_python(each, python) for each in wanted))


def base_of(image: str) -> Base:
    """Return what a Docker image is known to hold. Of one that the table lacks, nothing is known."""
    name = _REGISTRY.sub("", image[:_LONGEST_IMAGE].partition("@")[0].lower())
    if ":" not in name.rpartition("/")[2]:
        name += ":latest"
    row = toml.Table({}, "bases.toml")
    for each in _bases().rows("base"):
        match = re.fullmatch(each.required("image"), name)
        if match:
            row.data |= {key: _filled(value, match) for key, value in each.data.items() if key != "image"}
            name = row.data.pop("like", name)
    packages = [*map(_package, row.texts("packages")), *_torch_family(row.text("torch"))]
    env = row.text_by_key("env")
    return Base(
        title=image.partition("@")[0],
        pythons=row.texts("pythons") or likely_pythons(),
        packages=tuple(package for package in packages if package.name not in row.texts("without")),
        is_complete=row.flag("complete"),
        may_hold=frozenset(row.get("may_hold", list, [EVERYTHING])),
        lacks=frozenset(row.texts("lacks")),
        glibc=row.text("glibc"),
        is_managed=row.flag("managed"),
        is_image=True,
        platform=row.text("platform"),
        env=tuple(env.items()),
        folder=row.text("folder") or "/",
        has_python=not row.flag("bare"),
        has_new_pip=row.flag("new_pip"),
        has_unknown_settings="lacks" not in row.data,  # only the rows that know an image say what it lacks
        pins_file=env.get("PIP_CONSTRAINT", ""),
        pinned=frozenset(row.texts("pinned")),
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
        if "dev" in version:  # a nightly has companions of its own
            paired = None
        packages.append(Package(name, f"{paired[1]}+{label}" if paired else ""))
    return packages


def recommended_by(system_packages: Iterable[str]) -> list[str]:
    """Return the system packages that apt installs beside these, unless it is told not to."""
    table = _builds().table("recommends")
    return [table.text(name) for name in system_packages if name in table.data]


def tools_brought_by(system_packages: Iterable[str]) -> set[str]:
    """Return the tools that these packages of apt, or of another such installer, may bring."""
    names = list(system_packages)
    brought = set()
    for tool, row in _builds().table("tools").tables():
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
    return [row.record(ImportNeed) for row in _builds().rows("import_needs")]


def build_needs() -> list[BuildNeed]:
    """Return the tools that packages need when they are built."""
    return [row.record(BuildNeed) for row in _builds().rows("build_needs")]


def setup_imports() -> dict[str, str]:
    """Return the modules that a setup.py often imports, each with the requirement that has it."""
    return _builds().text_by_key("setup_imports")


def dropped_modules() -> dict[str, str]:
    """Return the modules that a package has dropped, each with the releases that still have it."""
    return _builds().text_by_key("dropped_modules")


def conda_systems() -> dict[str, str]:
    """Return the packages that conda has only for another system than Linux, each with that system."""
    return _builds().table("conda_systems").inverted()


def tool_title(tool: str) -> str:
    """Return what a message calls a tool."""
    return _builds().table("tools").table(tool).required("title")


def tool_fix(tool: str) -> str:
    """Return how to get a tool into an image."""
    packages = _builds().table("tools").table(tool).text("install")
    if not packages:
        return f"start from an image that has {tool_title(tool)}, such as a `-devel` one"
    return f"first run `apt-get update && apt-get install -y {packages}`"
