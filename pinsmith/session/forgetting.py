"""Forget a recorded requirement whose line was deleted from its file.

A file that is gone, as after `docker build`, or that cannot be read, keeps its lines.
"""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cache

from pinsmith.base import versions
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.errors import BadInput
from pinsmith.image.snapshot import Choices
from pinsmith.requirements import reader
from pinsmith.requirements.model import ALL, RequirementSet
from pinsmith.session import tool_settings


def without_deleted_lines(recorded: Choices) -> Choices:
    """Return the choices without the requirements that none of their files asks for any more."""
    read = cache(_read)
    kept = []
    for text in recorded.requirements:
        files = recorded.origins.get(text)
        if not files or any(_may_hold(read(path), text) for path in files):
            kept.append(text)
    return replace(recorded, requirements=tuple(kept))


def _read(path: str) -> tuple[set[str], bool] | None:
    """A file's requirements, and whether it has a line that cannot be compared. None if it is not known."""
    if not os.path.isfile(path):
        return None
    asked = RequirementSet(extras=(ALL,), groups=(ALL,))
    try:
        reader.read_file(path, asked)
        texts = {strip_credentials(requirement.text) for requirement in asked.required}
        if os.path.basename(path) == "pyproject.toml":
            settings = tool_settings.find(os.path.dirname(path))
            texts.update(map(strip_credentials, settings.choices.requirements if settings else ()))
    except BadInput:
        return None
    return texts, bool(asked.unnamed)


def _may_hold(content: tuple[set[str], bool] | None, text: str) -> bool:
    if content is None:
        return True
    texts, has_unnamed = content
    if text in texts:
        return True
    if not _is_url(text):
        return False
    # A path may be spelled from another working folder, and a bare URL got its name from a build.
    name = versions.name_in(text)
    return has_unnamed or any(_is_url(other) and versions.name_in(other) == name for other in texts)


def _is_url(text: str) -> bool:
    parsed = versions.requirement(text)
    return bool(parsed and parsed.url)
