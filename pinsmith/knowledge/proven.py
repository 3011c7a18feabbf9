"""Proven sets: the exact versions with which a profile's job passed. docs/profiles.md has the format.

The sets of `NAME.toml` lie beside it, as `proven/NAME.START.toml`. Only the planner and `profiles` read them.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import date

from pinsmith.base import versions
from pinsmith.base.text import normalise
from pinsmith.knowledge import toml
from pinsmith.knowledge.profiles import Profile
from pinsmith.knowledge.torch import TORCH

EMPTY = "empty"  # the start of a set that was built in an empty image
_FOLDER = "proven"
_KEYS = (
    *("format", "day", "python", "device", "torch_stands_in_for", "fingerprint"),
    *("loaded", "jobs", "skipped", "torch", "packages"),
)
_WRITE_AGAIN = "Delete the file, and write it again with `pinsmith profiles certify`."


@dataclass(frozen=True)
class ProvenSet:
    """The versions of one run that passed, and what that run was."""

    profile: str
    start: str  # the image that it was built in: EMPTY, or the name of a package list
    day: date
    python: str
    device: str  # "CPU", or the name of the GPU
    packages: dict[str, str]  # the job's packages, without those in `torch`
    torch: dict[str, str]  # torch and the libraries that it pins, which follow the image's torch
    loaded: tuple[str, ...] = ()  # the packages whose imports or operators passed
    jobs: tuple[str, ...] = ()  # the real steps that passed: smoke steps, and a team's own command
    skipped: tuple[tuple[str, str], ...] = ()  # each step that did not run, with the reason
    torch_stands_in_for: str = ""  # the build that was wanted, if only another could be had
    fingerprint: str = ""  # of all that the run depended on, so that the same run is not repeated

    def __str__(self) -> str:
        return f"the set that {self.profile} was proven with on {self.day}"

    def has_python(self, version: str | None) -> bool:
        """Whether it was proven on the same X.Y release of Python."""
        return versions.numbers(self.python)[:2] == versions.numbers(version or "")[:2]

    def has_torch(self, version: str | None) -> bool:
        """Whether it was proven on the same X.Y release of torch."""
        return versions.numbers(self.torch.get(TORCH, ""))[:2] == versions.numbers(version or "")[:2]


def path_of(profile: Profile, start: str) -> str:
    """Return where the profile's set for this start belongs."""
    return os.path.join(os.path.dirname(profile.files[0]), _FOLDER, f"{profile.name}.{start}.toml")


def own_sets(profile: Profile) -> list[ProvenSet]:
    """Read the sets that were proven for this very profile. The one from an empty image comes first."""
    return _beside(profile.files[0])


def usable_sets(profile: Profile) -> list[ProvenSet]:
    """Read the profile's own sets or, if it has none, those of the nearest profile that it extends."""
    for path in profile.files:
        sets = _beside(path)
        if sets:
            return sets
    return []


def neighbours(profile: Profile) -> list[ProvenSet]:
    """Read the sets of the other profiles in the same folder."""
    return [load(path) for path in _files_beside(profile.files[0]) if _names_in(path)[0] != profile.name]


def _files_beside(profile_path: str) -> list[str]:
    folder = os.path.join(os.path.dirname(profile_path), _FOLDER)
    return toml.files_in(folder) if os.path.isdir(folder) else []


def _beside(profile_path: str) -> list[ProvenSet]:
    name = os.path.splitext(os.path.basename(profile_path))[0]
    sets = [load(path) for path in _files_beside(profile_path) if _names_in(path)[0] == name]
    return sorted(sets, key=lambda proven: proven.start != EMPTY)


def _names_in(path: str) -> tuple[str, str]:
    """Return the profile and the start that a file's name gives."""
    profile, _, start = os.path.basename(path).removesuffix(".toml").rpartition(".")
    return profile, start


def load(path: str) -> ProvenSet:
    """Read one set. A fault raises `BadInput`."""
    table = toml.load(path)
    table.allow(*_KEYS)
    for key in ("day", "python", "device", "packages"):
        if key not in table.data:
            table.fail(key, "is missing", _WRITE_AGAIN)
    profile, start = _names_in(path)
    skipped = table.table("skipped")
    day = table.get("day", date, date.min)
    return ProvenSet(
        profile=profile,
        start=start,
        day=date(day.year, day.month, day.day),  # TOML's date with a time is a date too
        python=table.text("python"),
        device=table.text("device"),
        packages=_versions(table.table("packages")),
        torch=_versions(table.table("torch")),
        loaded=table.texts("loaded"),
        jobs=table.texts("jobs"),
        skipped=tuple((name, skipped.text(name)) for name in skipped.data),
        torch_stands_in_for=table.text("torch_stands_in_for"),
        fingerprint=table.text("fingerprint"),
    )


def _versions(table: toml.Table) -> dict[str, str]:
    for name in table.data:
        version = table.text(name)
        if versions.version(version) is None or versions.name_in(name) != normalise(name):
            table.fail(name, f'"{version}" is not a version of a package', _WRITE_AGAIN)
    return {normalise(name): table.text(name) for name in table.data}
