"""One requirement, as it is written on pip's command line."""

from __future__ import annotations

import os
import re

from pinsmith.base import credentials, versions
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.requirements.model import RequirementSet
from pinsmith.requirements.place import Place

_LOCATION = re.compile(r"[\w+]+://|[.~/]|file:|[^\s@;]*/|[^@;]*\.(?:whl|zip|tar\.gz|tgz)\b", re.IGNORECASE)
_TORCH_INDEX = re.compile(r"/whl/(?:nightly/|test/)?(cu\d+|cpu|xpu|rocm[\d.]+)\b")


def add(text: str, origin: Origin | Place, into: RequirementSet, editable: bool = False) -> None:
    """One requirement, as on pip's command line: a name with a range, a URL, or a path."""
    source = Origin(OriginKind.FILE, str(origin)) if isinstance(origin, Place) else origin
    text = credentials.remember(text.strip())
    if editable or _LOCATION.match(text) or "@" in text:
        from pinsmith.requirements import locations

        folder = os.path.dirname(origin.file) if isinstance(origin, Place) else ""
        name, url, marker = locations.parse(text, str(origin), folder)
        if editable:
            into.editable.add(url)
        if not versions.name_in(name):
            if name or marker:
                reason = "an extra or a marker on a URL that has no name; write it as `name[extra] @ URL`"
                into.skipped.append((str(origin), reason))
            if not marker:
                into.unnamed.append((url, source))
            return
        text = f"{name} @ {url}" + (f" ; {marker}" if marker else "")
    requirement = Requirement(text if versions.requirement(text) else credentials.redact_all(text), source)
    into.required.append(requirement)
    if isinstance(origin, Place):
        into.places[requirement] = origin


def torch_build(url: str) -> str | None:
    """`cu121`, for the address of that build's index or of a mirror of it."""
    return match[1] if (match := _TORCH_INDEX.search(url)) else None
