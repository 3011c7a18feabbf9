"""One requirement, as it is written on pip's command line."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from pinsmith.base import credentials, versions
from pinsmith.base.place import Place
from pinsmith.knowledge.requirement import Origin, Requirement
from pinsmith.requirements.model import RequirementSet

if TYPE_CHECKING:
    from pinsmith.requirements.locations import Location

_LOCATION = re.compile(r"[\w+]+://|[.~/]|file:|[^\s@;]*/|[^@;]*\.(?:whl|zip|tar\.gz|tgz)\b", re.IGNORECASE)
_PYPI = re.compile(r"https://pypi\.(?:python\.)?org/")
_TORCH_INDEX = re.compile(r"/whl/(?:nightly/|test/)?(cu\d+|cpu|xpu|rocm[\d.]+)\b")


def add(
    text: str,
    where: Origin | Place,
    into: RequirementSet,
    editable: bool = False,
    hashes: tuple[str, ...] = (),
) -> None:
    """Add one requirement: a name with a range, a URL, or a path."""
    if isinstance(where, Place):
        origin, folder = Origin.at(where, hashes), os.path.dirname(where.file)
    else:
        origin, folder = where, ""
    text = credentials.remember(text.strip())
    if editable or is_location(text):
        from pinsmith.requirements import locations  # here, since the gate seldom needs it

        location = locations.parse(text, str(origin), folder)
        if editable:
            into.editable.add(location.url)
        if not versions.name_in(location.name):
            _add_unnamed(location, origin, into)
            return
        text = str(location)
    if versions.requirement(text) is None:
        text = credentials.redact_all(text)  # the error below quotes it
    into.required.append(Requirement(text, origin))


def is_location(text: str) -> bool:
    """Return whether a requirement names a URL or a path."""
    return bool(_LOCATION.match(text)) or "@" in text


def _add_unnamed(location: Location, origin: Origin, into: RequirementSet) -> None:
    if location.name or location.marker:
        into.skip(
            origin.place or origin,
            "an extra or a marker on a URL that has no name; write it as `name[extra] @ URL`",
        )
    if not location.marker:
        into.unnamed.append((location.url, origin))


def add_index(url: str, place: Place, into: RequirementSet) -> None:
    """Add an index that serves some of a project's packages. The planner chooses torch's index itself."""
    build, option = torch_build(url), ("extra-index-url", credentials.remember(url))
    if build:
        into.torch_indexes.setdefault(build, url)
        if all(build != known for known, _ in into.torch_builds):
            into.torch_builds.append((build, place))
    elif "://" in url and not _PYPI.match(url) and option not in into.index_origins:
        into.index_options.append(option)
        into.index_origins[option] = str(place)


def torch_build(url: str) -> str | None:
    """Return a label such as `cu121` if the URL is the index of that torch build, or a mirror of it."""
    match = _TORCH_INDEX.search(url)
    if match is None:
        return None
    return match[1]
