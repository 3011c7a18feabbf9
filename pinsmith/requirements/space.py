"""The front matter of a Hugging Face Space's README."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place
from pinsmith.requirements import argument
from pinsmith.requirements.model import RequirementSet

_KEYS = (
    "sdk",
    "sdk_version",
    "python_version",
    "suggested_hardware",
    "app_file",
    "colorfrom",
    "colorto",
    "short_description",
)
NOT_PACKAGES = ("docker", "static")  # every other SDK is the package of that name
_SETTING = re.compile(r"""(\s*)["']?([\w-]+)["']?\s*:(.*)""")
_QUOTED = re.compile(r""":\s*["']""")
_COMMENT = re.compile(r"(?:^|\s)#.*")


class SpaceSetting(NamedTuple):
    """One value of the front matter. It stays text, so Python 3.10 is not the number 3.1."""

    value: str
    place: Place


@dataclass(frozen=True)
class Space:
    """The settings of a Space that pinsmith checks, by key. `sdk` is always there."""

    settings: dict[str, SpaceSetting]
    unquoted: frozenset[str] = frozenset()  # the keys whose values YAML may take for numbers

    def value(self, key: str) -> str:
        """Return a setting's value, which is empty if it is not set."""
        return self.settings[key].value if key in self.settings else ""


def parse(text: str, path: str) -> Space | None:
    """Read a README's front matter. Return None for a README that is not a Space's."""
    rows = [row.rstrip() for row in text.split("\n")]
    fences = [number for number, row in enumerate(rows) if row.strip() == "---"]
    if not fences:
        return None
    is_closed = len(fences) > 1
    start = fences[0]
    end = fences[1] if is_closed else len(rows)
    settings = _settings(rows, range(start + 1, end), path)
    if settings.keys().isdisjoint(["sdk", "sdk_version"]) or _has_code_block(rows[:start]):
        return None  # after a code block's start, it is an example in the documentation
    opening = Place(path, start + 1)
    if any(rows[:start]):
        raise BadInput(f"{opening}: there is text above the front matter", "Start the file with its `---`.")
    if not is_closed:
        raise BadInput(f"{opening}: the front matter is not closed", "End it with a line of `---`.")
    if "sdk" not in settings:
        place = settings["sdk_version"].place
        raise BadInput(f"{place}: sdk_version is given without sdk", "Add: sdk: gradio")
    unquoted = [key for key, setting in settings.items() if not _QUOTED.search(rows[setting.place.line - 1])]
    return Space(settings, frozenset(unquoted))


def add_requirements(space: Space | None, into: RequirementSet) -> None:
    """Add the SDK and the Python version that a Space asks for."""
    if space is None or space.settings["sdk"].value in NOT_PACKAGES:
        return  # such a Space ignores the versions
    requirement, place = space.settings["sdk"]
    if "sdk_version" in space.settings:
        version, place = version_of(space, "sdk_version")
        requirement += f"=={version}"
    argument.add(requirement, place, into)
    if "python_version" in space.settings:
        version, place = version_of(space, "python_version")
        minor = versions.minor(version)
        into.pythons.append((f"=={minor}.*", place))


def _has_code_block(rows: list[str]) -> bool:
    return any(row.lstrip().startswith(("```", "~~~")) for row in rows)


def _settings(rows: list[str], numbers: range, path: str) -> dict[str, SpaceSetting]:
    settings: dict[str, SpaceSetting] = {}
    margin = None  # the smallest indent so far; a key with more belongs to a nested table
    for number in numbers:
        match = _SETTING.fullmatch(rows[number])
        if match is None:
            continue
        indent = len(match[1])
        if margin is not None and indent > margin:
            continue
        margin = indent
        key = match[2].lower()
        value = _COMMENT.sub("", match[3]).strip().strip("'\"").strip()
        if key not in _KEYS or not value:
            continue
        if key != "app_file":  # the letter case of a path matters
            value = value.lower()
        place = Place(path, number + 1)
        if settings.setdefault(key, SpaceSetting(value, place)).value != value:
            raise BadInput(f"{place}: {key} is set twice", "Keep one of the two lines.")
    return settings


def version_of(space: Space, key: str) -> SpaceSetting:
    """Return a setting that must be a version."""
    setting = space.settings[key]
    if versions.version(setting.value) is None:
        message = f"{setting.place}: {key} is {shortened(setting.value, 80)!r}, which is not a version"
        raise BadInput(message, 'Write it like "3.10", with the quotes.')
    return setting
