"""Stubs: wheels with only metadata. Through them uv sees what is installed, even if no index lists it."""

from __future__ import annotations

import json
import os
import re
import zipfile

from pinsmith.base import versions
from pinsmith.image.snapshot import Package

_WHEEL = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_EXTRA = re.compile(r"""extra\s*==\s*["']([\w.-]+)["']""")
_CLAUSE = r"(?:(?:[<>]=?|[!=]=)\s*\d+(?:\.\d+)*|~=\s*\d+(?:\.\d+)+|[!=]=\s*\d+(?:\.\d+)*\.\*)"
_CONDITION = r"""(?:(?:extra|sys_platform) [!=]= ["'][\w.-]+|python_version [<>]=? ["']\d\.\d+)["']"""
# Nearly every line looks like this, and parsing all of an image's 15,000 would take seconds.
_PLAIN = re.compile(
    rf"[\w.-]+(?:\[[\w-]+(?:,[\w-]+)*\])?\s*(?:{_CLAUSE}(?:,\s*{_CLAUSE})*)?\s*"
    rf"(?:;\s*{_CONDITION}(?: and {_CONDITION})*)?"
)


def write(folder: str, package: Package) -> str:
    """Write the package's stub into the folder, unless it is there already. Return its path."""
    stem = f"{package.name.replace('-', '_')}-{package.parsed_version}"
    path = os.path.join(folder, f"{stem}-py3-none-any.whl")
    if os.path.exists(path):
        return path
    os.makedirs(folder, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", _metadata(package))
        wheel.writestr(f"{stem}.dist-info/WHEEL", _WHEEL)
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return path


def as_setting(package: Package) -> str:
    """Write the setting which tells uv what a source release requires, so that uv builds nothing.

    Without a version, it holds for every release.
    """
    requires, extras = _requirements(package)
    values = {
        "name": package.name,
        "version": package.version,
        "requires-dist": requires,
        "provides-extra": extras,
    }
    lines = [f"{key} = {json.dumps(value)}" for key, value in values.items() if value != ""]
    return "\n".join(["", "[[dependency-metadata]]", *lines, ""])


def _metadata(package: Package) -> str:
    requires, extras = _requirements(package)
    headers = ["Metadata-Version: 2.1", f"Name: {package.name}", f"Version: {package.version}"]
    headers += [f"Requires-Dist: {requirement}" for requirement in requires]
    headers += [f"Provides-Extra: {extra}" for extra in extras]
    return "\n".join(headers) + "\n"


def _requirements(package: Package) -> tuple[list[str], list[str]]:
    """Return the requirements that uv can read, and the extras that they name."""
    requires = list(filter(None, map(_for_uv, package.requires or ())))
    return requires, sorted(set(_EXTRA.findall("\n".join(requires))))


def _for_uv(line: str) -> str | None:
    """Drop a line that is not valid, and the URL of any other. uv would reject the whole wheel for either."""
    if _PLAIN.fullmatch(line):
        return line
    requirement = versions.requirement(line)
    if requirement is None:
        return None
    if not requirement.url:
        return line
    if requirement.marker:
        return f"{requirement.name}; {requirement.marker}"
    return requirement.name
