"""The front matter of a Hugging Face Space's README."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pinsmith.base import versions
from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput
from pinsmith.requirements import argument
from pinsmith.requirements.model import RequirementSet
from pinsmith.requirements.place import Place

_KEYS = ("sdk", "sdk_version", "python_version", "suggested_hardware")
_NOT_PACKAGES = ("docker", "static")  # every other SDK is the package of that name
_SETTING = re.compile(r"""(\s*)["']?([\w-]+)["']?\s*:(.*)""")


@dataclass(frozen=True)
class Space:
    settings: dict[str, tuple[str, Place]]


def parse(text: str, path: str) -> Space | None:
    """None for an ordinary README. Values stay text, so Python 3.10 is not the number 3.1."""
    rows = [row.rstrip() for row in text.split("\n")]
    fences = [number for number, row in enumerate(rows) if row.strip() == "---"]
    if not fences:
        return None
    settings: dict[str, tuple[str, Place]] = {}
    margin = None
    for number in range(fences[0] + 1, (*fences, len(rows))[1]):
        if not (match := _SETTING.fullmatch(rows[number])):
            continue
        margin = len(match[1]) if margin is None else min(margin, len(match[1]))
        key, place = match[2].lower(), Place(path, number + 1)
        value = re.sub(r"(?:^|\s)#.*", "", match[3]).strip().strip("'\"").strip().lower()
        is_wanted = key in _KEYS and value and len(match[1]) == margin
        if is_wanted and settings.setdefault(key, (value, place))[0] != value:
            raise BadInput(f"{place}: {key} is set twice", "Keep one of the two lines.")
    if "sdk" not in settings and "sdk_version" not in settings:
        return None
    opening = Place(path, fences[0] + 1)
    if any(row.strip() for row in rows[: fences[0]]):
        if any(row.lstrip().startswith(("```", "~~~")) for row in rows[: fences[0]]):
            return None  # an example in the documentation
        raise BadInput(f"{opening}: there is text above the front matter", "Start the file with its `---`.")
    if len(fences) < 2:
        raise BadInput(f"{opening}: the front matter is not closed", "End it with a line of `---`.")
    if "sdk" not in settings:
        raise BadInput(f"{settings['sdk_version'][1]}: sdk_version is given without sdk", "Add: sdk: gradio")
    return Space(settings)


def add_requirements(space: Space | None, into: RequirementSet) -> None:
    if space is None or space.settings["sdk"][0] in _NOT_PACKAGES:
        return  # such a Space ignores the versions
    sdk, place = space.settings["sdk"]
    pin = ""
    if "sdk_version" in space.settings:
        version, place = _version(space, "sdk_version")
        pin = f"=={version}"
    argument.add(sdk + pin, place, into)
    if "python_version" in space.settings:
        version, place = _version(space, "python_version")
        into.pythons.append((f"=={'.'.join(version.split('.')[:2])}.*", place))


def _version(space: Space, key: str) -> tuple[str, Place]:
    value, place = space.settings[key]
    if versions.version(value) is None:
        raise BadInput(
            f"{place}: {key} is {shortened(value, 80)!r}, which is not a version", "Write it like 3.10."
        )
    return value, place
