"""The environments that are measured."""

from __future__ import annotations

import json
import re
import shutil
from pathlib import Path

from uv import find_uv_bin

from pinsmith.base.text import normalise
from tools.bench.measure import once

ROOT = Path(__file__).parents[2]
UV = find_uv_bin()
L4 = ("--profile=unsloth-l4", "--gpu=L4", "--driver=555.42.06")
_NAMING = re.compile(r"^((?:Name|Requires-Dist): *)([\w.-]+)", re.MULTILINE)
_OMITTED = re.compile(r"^Requires-Dist: xformers.*\n", re.MULTILINE)  # by the profile


def site(image: Path) -> Path:
    return next(image.glob("lib/python*/site-packages"))


def versions(image: Path) -> dict[str, str]:
    stems = (path.stem.partition("-") for path in site(image).glob("*.dist-info"))
    return {normalise(name): version for name, _, version in stems}


def venv(folder: Path, *packages: str | Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    once([UV, "venv", "--python=3.11", folder])
    once([UV, "pip", "install", f"--python={folder}", "--compile-bytecode", *packages])
    return folder


def released_pinsmith(folder: Path) -> Path:
    """From a wheel, as users have it."""
    return venv(folder, "--reinstall-package=pinsmith", ROOT) / "bin" / "pinsmith"


def broken(folder: Path) -> Path:
    """The incident's image, and the newest pip."""
    packages = json.loads((ROOT / "examples" / "space-l4-broken.json").read_text())["packages"]
    pins = [f"{name}=={row['version']}" for name, row in packages.items()]
    once([UV, "pip", "install", f"--python={venv(folder, 'pip')}", "--no-deps", *pins])
    return folder


def grow(image: Path, count: int) -> None:
    """Bring it to `count` packages with renamed copies of its own metadata.

    Whole sets of copies require one another, so that no two share a requirement line. The few that are
    left over require the originals.
    """
    for copy in site(image).glob("*_copy*.dist-info"):
        shutil.rmtree(copy)
    originals = sorted(site(image).glob("*.dist-info"))
    for number in range(len(originals), count):
        turn, index = divmod(number, len(originals))
        name, _, rest = originals[index].name.partition("-")
        copy = site(image) / f"{name}_copy{turn}-{rest}"
        copy.mkdir()
        text = _OMITTED.sub("", (originals[index] / "METADATA").read_text(encoding="utf-8"))
        is_whole = turn < count // len(originals)
        text = _NAMING.sub(rf"\1\2-copy{turn}", text, count=0 if is_whole else 1)
        (copy / "METADATA").write_text(text, encoding="utf-8")
        for file in ("WHEEL", "INSTALLER"):
            shutil.copy(originals[index] / file, copy)
