"""Profiles: stacks that are known to work. docs/profiles.md describes the format."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from typing import Any, NamedTuple

from pinsmith.base import versions
from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput, suggest
from pinsmith.base.text import normalise
from pinsmith.knowledge import rules, toml
from pinsmith.knowledge.rules import Rule

_KEYS = (
    *("format", "extends", "description", "resolved", "trained", "gpu", "python", "imports", "auto"),
    *("gpu_optional", "torch", "packages", "env", "rule"),
)
_NOT_INHERITED = ("extends", "auto", "resolved", "trained", "rule")
_WINDOW_FLAGS = ("no_deps", "omit", "only_if_installed", "first")


@dataclass(frozen=True)
class Window:
    """The versions of one package that a profile accepts."""

    name: str
    versions: str = ""
    tested: str = ""  # never installed beyond this; a warning if the image is
    reason: str = ""
    extras: tuple[str, ...] = ()
    no_deps: bool = False  # goes in last
    omit: bool = False
    only_if_installed: bool = False
    first: bool = False  # goes in ahead of any other change; its absence alone is no fault

    @property
    def required(self) -> bool:
        """Whether the image is at fault if it lacks the package."""
        return not (self.omit or self.only_if_installed or self.first)


class Auto(NamedTuple):
    """When `--profile auto` chooses a profile."""

    gpu: str = ""  # a range of compute capabilities, or "none"
    when: tuple[str, ...] = ()  # requirements that installed packages match
    priority: int = 0
    uses: tuple[str, ...] = ()  # packages that the project, if there is one, must use


@dataclass(frozen=True)
class Profile:
    """A stack that is known to work, with its parents merged in."""

    name: str
    reference: str  # what --profile takes to load it again: its name, or an absolute path
    description: str = ""
    resolved: date | None = None
    trained: str = "no"  # "cpu" or "gpu": where a training step was run
    gpu: str | None = None  # planned for when none is visible; None where no GPU is needed
    gpu_optional: bool = False  # the job also runs on a CPU, so a missing GPU is no fault
    python: str = ""
    imports: tuple[str, ...] = ()  # "module" or "module:name", in order
    torch: Window | None = None
    torch_install: str | None = None  # "2.10.0+cu128"
    windows: dict[str, Window] = field(default_factory=dict)
    env: dict[str, str | None] = field(default_factory=dict)  # None unsets
    rules: tuple[Rule, ...] = ()
    auto: Auto | None = None
    files: tuple[str, ...] = ()  # the absolute path of its file, then its parent's, and so on

    def __str__(self) -> str:
        if self.resolved:
            return f"profile {self.name} (of {self.resolved})"
        return f"profile {self.name}"


@cache
def shipped_names() -> tuple[str, ...]:
    """Return the names of the shipped profiles, without reading them."""
    return tuple(os.path.basename(path).removesuffix(".toml") for path in toml.files_in(toml.SHIPPED))


@cache
def shipped() -> tuple[Profile, ...]:
    """Read every shipped profile. Code that has a Case uses `knowledge.shipped_profiles`."""
    return tuple(map(load, shipped_names()))


def required_by_any(profiles: Iterable[Profile]) -> frozenset[str]:
    """Return torch, and every package that one of these profiles requires."""
    names = {"torch"}
    for profile in profiles:
        names.update(window.name for window in profile.windows.values() if window.required)
    return frozenset(names)


def omissions(profiles: Iterable[Profile]) -> dict[str, set[str]]:
    """Map each package that a profile omits to that profile's packages, which are known to do without it."""
    do_without: dict[str, set[str]] = {}
    for profile in profiles:
        for window in profile.windows.values():
            if window.omit:
                do_without.setdefault(window.name, {"torch"}).update(profile.windows)
    return do_without


def is_path(reference: str) -> bool:
    """Return whether a value of --profile is a path, and not a name."""
    return reference.lower().endswith(".toml") or os.sep in reference


def load(reference: str) -> Profile:
    """Read a shipped profile by its name, or any profile by its path."""
    path = _locate(reference, "")
    merged: dict[str, Any] = {}
    rule_rows = {}
    chain = _chain(path)
    for table in reversed(chain):  # the oldest ancestor first, so that a child replaces its keys
        _validate(table)
        inherited = {key: value for key, value in merged.items() if key not in _NOT_INHERITED}
        packages = {normalise(name): row for name, row in table.table("packages").data.items()}
        merged = _merge(inherited, {**table.data, "packages": packages})
        for row in table.rows("rule"):
            rule_rows[row.data["id"]] = row.data
    merged["rule"] = list(rule_rows.values())

    name = os.path.splitext(os.path.basename(path))[0]
    lasting_reference = os.path.abspath(path) if is_path(reference) else name
    files = tuple(os.path.abspath(table.source) for table in chain)
    return replace(_profile(toml.Table(merged, path), name, lasting_reference), files=files)


def _validate(table: toml.Table) -> None:
    """Read one file by itself, so that a mistake is reported in the file that has it."""
    _profile(table, name="", reference="")


def _locate(reference: str, folder: str) -> str:
    if is_path(reference):
        return os.path.normpath(os.path.join(folder, os.path.expanduser(reference)))
    name = normalise(reference)
    sibling = os.path.join(folder, f"{reference}.toml")
    if folder and os.path.isfile(sibling):
        return sibling
    if name not in shipped_names():
        hint = advice(suggest(name, shipped_names()), " `", Command("profiles"), "` lists them.")
        raise BadInput(f"there is no profile named {reference!r}", hint)
    return os.path.join(toml.SHIPPED, f"{name}.toml")


_load_shipped = cache(toml.load)  # many shipped profiles extend the same one


def _chain(path: str) -> list[toml.Table]:
    """Return the profile's file, then its parent's, and so on."""
    chain: list[toml.Table] = []
    while True:
        table = _load_shipped(path) if path.startswith(toml.SHIPPED) else toml.load(path)
        chain.append(table)
        parent = table.text("extends")
        if not parent:
            return chain
        # By name, a shipped profile comes first, so that ./unsloth.toml can extend "unsloth".
        folder = "" if parent in shipped_names() else os.path.dirname(os.path.abspath(path))
        try:
            path = _locate(parent, folder)
        except BadInput as error:
            table.fail("extends", error.message, error.advice)
        if any(os.path.realpath(seen.source) == os.path.realpath(path) for seen in chain):
            table.fail("extends", f"{parent} leads back to this file", "Remove one `extends`.")


def _merge(parent: dict[str, Any], child: dict[str, Any]) -> dict[str, Any]:
    merged = dict(parent)
    for key, value in child.items():
        if isinstance(value, dict) and isinstance(parent.get(key), dict):
            merged[key] = _merge(parent[key], value)
        else:
            merged[key] = value
    return merged


def _profile(table: toml.Table, name: str, reference: str) -> Profile:
    table.allow(*_KEYS)
    torch = table.table("torch")
    torch.allow("accept", "install", "reason")
    install = torch.text("install")
    if install and versions.version(install) is None:
        torch.fail("install", f'"{install}" is not a version', 'Write it like "2.10.0+cu128".')
    gpu = table.text("gpu")
    return Profile(
        name=name,
        reference=reference,
        description=table.text("description"),
        resolved=table.get("resolved", date, date.min) if "resolved" in table.data else None,
        trained=table.choice("trained", ("no", "cpu", "gpu"), "no"),
        gpu=None if gpu.lower() in ("", "none") else gpu,
        gpu_optional=table.flag("gpu_optional"),
        python=table.range("python"),
        imports=_imports(table),
        torch=Window("torch", torch.range("accept"), reason=torch.text("reason")) if torch.data else None,
        torch_install=install or None,
        windows=_windows(table.table("packages")),
        env=table.table("env").variables(),
        rules=rules.read(table),
        auto=_auto(table.table("auto")),
    )


def _imports(table: toml.Table) -> tuple[str, ...]:
    entries = table.texts("imports")
    for entry in entries:
        if not re.fullmatch(r"\w+(\.\w+)*(:\w+)?", entry):
            table.fail("imports", f'"{entry}" is not an import', 'Write "trl" or "trl:GRPOTrainer".')
    return entries


def _windows(packages: toml.Table) -> dict[str, Window]:
    windows = {}
    for key, row in packages.tables():
        name = normalise(key)
        if not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name):
            packages.fail(key, "is not the name of a package", "Put its range in `versions`.")
        if name == "torch":
            packages.fail(key, "torch has a table of its own", 'Write [torch] with accept = "..." instead.')
        if name in windows:
            packages.fail(key, "is there twice, in two spellings", "Keep one.")
        row.allow("versions", "tested", "reason", "extras", *_WINDOW_FLAGS)
        for extra in row.texts("extras"):
            row.check_requirement("extras", f"{name}[{extra}]")
        flags = {flag: row.flag(flag) for flag in _WINDOW_FLAGS}
        accepted, tested = row.range("versions"), row.range("tested")
        windows[name] = Window(name, accepted, tested, row.text("reason"), row.texts("extras"), **flags)
    return windows


def _auto(table: toml.Table) -> Auto | None:
    if not table.data:
        return None
    table.allow("gpu", "when", "priority", "uses")
    gpu = "none" if table.text("gpu") == "none" else table.range("gpu")
    return Auto(gpu, table.texts("when"), table.get("priority", int, 0), table.texts("uses"))
