"""Metadata-only wheels, through which uv sees what is installed, even if no index lists it."""

from __future__ import annotations

import os
import re
import zipfile

from pinsmith.base import versions
from pinsmith.image.snapshot import Package

_CLAUSE = r"(?:[<>]=?|[~!=]=)\s*\d+(?:\.\d+)*"
# Nearly every line looks like this, and parsing all of an image's 15,000 would take seconds.
_PLAIN = re.compile(rf"""[\w.-]+\s*(?:{_CLAUSE}(?:,\s*{_CLAUSE})*)?\s*(?:;\s*extra == ["'][\w.-]+["'])?""")


def write(folder: str, package: Package) -> str:
    stem = f"{package.name.replace('-', '_')}-{versions.version(package.version)}"
    path = os.path.join(folder, f"{stem}-py3-none-any.whl")
    if os.path.exists(path):
        return path
    lines = list(filter(None, map(_acceptable, package.requires or ())))
    extras = set(re.findall(r"""extra\s*==\s*["']([\w.-]+)["']""", "\n".join(lines)))
    headers = ["Metadata-Version: 2.1", f"Name: {package.name}", f"Version: {package.version}"]
    headers += [f"Requires-Dist: {line}" for line in lines] + [
        f"Provides-Extra: {each}" for each in sorted(extras)
    ]
    os.makedirs(folder, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(headers) + "\n")
        wheel.writestr(
            f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return path


def _acceptable(line: str) -> str | None:
    """uv rejects a whole wheel for one bad line, or for a requirement on a URL."""
    if _PLAIN.fullmatch(line):
        return line
    requirement = versions.requirement(line)
    if requirement and requirement.url:
        return requirement.name + (f"; {requirement.marker}" if requirement.marker else "")
    return line if requirement else None
