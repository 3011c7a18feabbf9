"""A project's `[tool.pinsmith]` table."""

from __future__ import annotations

import os
from typing import NamedTuple

from pinsmith.base.folders import nearest_pyproject
from pinsmith.base.text import read_text
from pinsmith.image.snapshot import Choices
from pinsmith.knowledge import profiles, toml


class ToolSettings(NamedTuple):
    """What `[tool.pinsmith]` says. All paths are absolute."""

    path: str  # of the pyproject.toml
    choices: Choices
    rules: tuple[str, ...]  # the paths of rule files


def find(folder: str) -> ToolSettings | None:
    """Read the table in the nearest pyproject.toml, from this folder up.

    Paths in the table are relative to that file.
    """
    path = nearest_pyproject(os.path.abspath(folder))
    if path is None:
        return None
    text = read_text(path)
    if "pinsmith" not in text:  # so that the gate need not import a TOML parser
        return None
    table = toml.root(text, path).table("tool").table("pinsmith")
    table.allow("profile", "rules", "requirements", "override", "omit", "ignore")

    project_folder = os.path.dirname(path)
    profile = table.text("profile")
    if profiles.is_path(profile):
        profile = os.path.join(project_folder, profile)
    choices = Choices(
        profile=profile or None,
        requirements=table.requirements("requirements"),
        overrides=table.requirements("override"),
        omits=table.requirements("omit"),
        ignores=table.texts("ignore"),
    )
    rule_files = tuple(os.path.join(project_folder, name) for name in table.texts("rules"))
    return ToolSettings(path, choices, rule_files)
