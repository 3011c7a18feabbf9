"""The environments that are measured."""

from __future__ import annotations

import json
import re
import shutil
from pathlib import Path

from uv import find_uv_bin

from pinsmith.text import normalise
from tools.bench.measure import once

ROOT = Path(__file__).parents[2]
UV = find_uv_bin()
L4 = ("--profile=unsloth-l4", "--gpu=L4", "--driver=555.42.06")
_NAMING = re.compile(r"^((?:Name|Requires-Dist): *)([\w.-]+)", re.MULTILINE)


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
    """Add renamed copies of the image's own metadata, so that no two packages share a requirement line."""
    originals = sorted(path for path in site(image).glob("*.dist-info") if "_copy" not in path.name)
    for number in range(len(versions(image)) // len(originals), -(-count // len(originals))):
        suffix = f"copy{number}"
        for info in originals:
            name, _, rest = info.name.partition("-")
            copy = info.with_name(f"{name}_{suffix}-{rest}")
            copy.mkdir()
            text = (info / "METADATA").read_text(encoding="utf-8")
            text = re.sub(
                r"^Requires-Dist: xformers.*\n", "", text, flags=re.MULTILINE
            )  # the profile omits it
            (copy / "METADATA").write_text(_NAMING.sub(rf"\1\2-{suffix}", text), encoding="utf-8")
            for file in ("WHEEL", "INSTALLER"):
                shutil.copy(info / file, copy)
