"""What a compiled package was built against, read without importing it."""

from __future__ import annotations

import json
import os
import re

from pinsmith.base.text import read
from pinsmith.image.snapshot import Build, Package

_ASSIGNMENT = re.compile(r"^(\w+)\s*(?::[^=\n]+)?=\s*(?:['\"]([^'\"\n]*)['\"]|None)", re.MULTILINE)
_WHEEL_LABEL = re.compile(r"-\d[^-/+]*\+([^-/]+)-[^/]*\.whl")


def from_label(label: str | None) -> Build | None:
    """Read `cu128`, `cpu`, `rocm6.4` or `cu12torch2.8cxx11abiTRUE`."""
    if not label:
        return None
    cuda = re.match(r"cu(\d\d)(\d)?", label)
    hip = re.match(r"rocm([\d.]*\d)", label)
    torch = re.search(r"torch(\d+\.\d+)", label)
    return Build(
        label="cpu" if label.startswith("cpu") else label,
        cuda=".".join(filter(None, cuda.groups())) if cuda else None,
        hip=hip[1] if hip else None,
        torch=torch[1] if torch else None,
    )


def from_name(package: Package) -> Build | None:
    """The build that a package's version, or the wheel that it came from, spells out."""
    wheel = _WHEEL_LABEL.search((package.url or "").replace("%2B", "+"))
    return from_label(package.version.partition("+")[2] or (wheel[1] if wheel else None))


def from_file(package: Package, relative: str) -> Build | None:
    """PyPI's wheels carry no `+cu128` in their metadata, but a file inside them tells."""
    text = read(os.path.join(package.location or "", relative))
    if text is None:
        return None
    return _from_json(text) if relative.endswith(".json") else _from_module(text)


def wheel_build_tag(package: Package) -> str | None:
    """The `3` of `torch-2.10.0-3-cp312-...whl`, which the installed WHEEL file keeps."""
    text = read(os.path.join(package.location or "", package.info or "", "WHEEL")) or ""
    match = re.search(r"^Build: *(\S+)", text, re.MULTILINE)
    return match[1] if match else None


def _from_module(text: str) -> Build | None:
    values = dict(_ASSIGNMENT.findall(text))
    labelled = from_label(values.get("__version__", "").partition("+")[2])
    if "cuda" not in values:  # only torch states it; its companions have just the label
        return labelled or Build()  # PyPI's have one, so this is conda's or somebody's own
    label = labelled.label if labelled else "xpu" if values.get("xpu") else None
    return Build(label, values["cuda"] or None, values.get("hip") or None)


def _from_json(text: str) -> Build | None:
    try:
        version = json.loads(text)["version"]
        torch = ".".join(version["torch"].split(".")[:2])
        if not version["cuda"]:
            return Build(torch=torch)
        cuda = "{}.{}".format(*divmod(version["cuda"], 100))
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    return Build("cu" + cuda.replace(".", ""), cuda, torch=torch)
