"""What a compiled package was built against, read without importing it."""

from __future__ import annotations

import json
import os
import re

from pinsmith.base import versions
from pinsmith.base.text import read
from pinsmith.image.snapshot import BuildFacts, Package

_ASSIGNMENT = re.compile(r"^(\w+)\s*(?::[^=\n]+)?=\s*(?:['\"]([^'\"\n]*)['\"]|None)", re.MULTILINE)
_WHEEL_LABEL = re.compile(r"-\d[^-/+]*\+([^-/]+)-[^/]*\.whl")


def from_label(label: str | None) -> BuildFacts | None:
    """Read a build label, such as `cu128`, `cpu`, `rocm6.4` or `cu12torch2.8cxx11abiTRUE`."""
    if not label:
        return None
    hip = re.match(r"rocm([\d.]*\d)", label)
    torch = re.search(r"torch(\d+\.\d+)", label)
    return BuildFacts(
        label="cpu" if label.startswith("cpu") else label,
        cuda=_cuda_in(label),
        hip=hip[1] if hip else None,
        torch=torch[1] if torch else None,
    )


def _cuda_in(label: str) -> str | None:
    match = re.match(r"cu(\d\d)(\d)?", label)
    if match is None:
        return None
    major, minor = match.groups()
    return f"{major}.{minor}" if minor else major


def from_name(package: Package) -> BuildFacts | None:
    """Return the build that a package's version names, or else the wheel that it came from."""
    if package.label:
        return from_label(package.label)
    wheel = _WHEEL_LABEL.search((package.url or "").replace("%2B", "+"))
    return from_label(wheel[1]) if wheel else None


def from_file(package: Package, relative: str) -> BuildFacts | None:
    """Read the build from a file inside the package. PyPI's wheels have no `+cu128` in their metadata."""
    text = read(os.path.join(package.location or "", relative))
    if text is None:
        return None
    if relative.endswith(".json"):
        return _from_json(text)
    return _from_module(text)


def wheel_build_tag(package: Package) -> str | None:
    """Return the `3` of `torch-2.10.0-3-cp312-...whl`, which the installed WHEEL file keeps."""
    text = read(os.path.join(package.location or "", package.info or "", "WHEEL")) or ""
    match = re.search(r"^Build: *(\S+)", text, re.MULTILINE)
    return match[1] if match else None


def _from_module(text: str) -> BuildFacts | None:
    """Read a version.py, such as torch's, which sets `__version__`, `cuda` and `hip`."""
    values = dict(_ASSIGNMENT.findall(text))
    _, version_label = versions.split_label(values.get("__version__", ""))
    labelled = from_label(version_label)
    if "cuda" not in values:  # only torch states it; its companions have just the label
        return labelled or BuildFacts()  # PyPI's have one, so this is conda's or somebody's own
    label = None
    if labelled:
        label = labelled.label
    elif values.get("xpu"):
        label = "xpu"
    return BuildFacts(label, cuda=values["cuda"] or None, hip=values.get("hip") or None)


def _from_json(text: str) -> BuildFacts | None:
    try:
        version = json.loads(text)["version"]
        torch = versions.minor(version["torch"])
        if not version["cuda"]:
            return BuildFacts(torch=torch)
        major, minor = divmod(version["cuda"], 100)  # 1208 is CUDA 12.8
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    return BuildFacts(f"cu{major}{minor}", f"{major}.{minor}", torch=torch)
