"""Stubs: wheels with only metadata. Through them uv sees what is installed, even if no index lists it."""

from __future__ import annotations

import os
import re
import zipfile

from pinsmith.base import versions
from pinsmith.image.snapshot import Package

_WHEEL = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_EXTRA = re.compile(r"""extra\s*==\s*["']([\w.-]+)["']""")
_CLAUSE = r"(?:[<>]=?|[~!=]=)\s*\d+(?:\.\d+)*"
# Nearly every line looks like this, and parsing all of an image's 15,000 would take seconds.
_PLAIN = re.compile(rf"""[\w.-]+\s*(?:{_CLAUSE}(?:,\s*{_CLAUSE})*)?\s*(?:;\s*extra == ["'][\w.-]+["'])?""")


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


def _metadata(package: Package) -> str:
    headers = ["Metadata-Version: 2.1", f"Name: {package.name}", f"Version: {package.version}"]
    extras: set[str] = set()
    for line in package.requires or ():
        requirement = _for_uv(line)
        if requirement:
            headers.append(f"Requires-Dist: {requirement}")
            extras.update(_EXTRA.findall(requirement))
    headers += [f"Provides-Extra: {extra}" for extra in sorted(extras)]
    return "\n".join(headers) + "\n"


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
