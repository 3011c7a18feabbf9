"""What a trainer's YAML adds to the job: the config in a command, and the model in a config."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput

if TYPE_CHECKING:
    from pinsmith.project.facts import Project

_SUFFIXES = (".yml", ".yaml")


def config_in(command: Sequence[str], python: str | None) -> tuple[str, ...]:
    """Return the config of a command such as `axolotl train sft.yml`, if the image has that program.

    A command with further arguments has none, since those may replace any key of the file.
    """
    words = [word.removeprefix("--config=") for word in command if word != "--config"]
    if len(words) != 3 or not words[2].lower().endswith(_SUFFIXES) or not os.path.isfile(words[2]):
        return ()
    from pinsmith.knowledge import trainers

    if not any(words[0] in trainer.programs for trainer in trainers.load()):
        return ()
    if not python or not os.path.isfile(os.path.join(os.path.dirname(python), words[0])):
        return ()
    return (words[2],)


def model_of(project: Project, is_offline: bool, notes: list[str]) -> str | None:
    """Return the model that the project's config names, if its type can be told. It adds to `notes`."""
    paths = {project.scripts[path].model: path for path in project.entries if project.scripts[path].model}
    if len(paths) != 1:
        return None
    from pinsmith.project import model_config

    ((name, path),) = paths.items()
    with suppress(BadInput, ValueError):  # the trainer may find it in a place of its own
        if not is_offline or os.path.isdir(name) or model_config.from_cache(name, "config.json"):
            model_config.find(name)
            notes.append(f"Using --model {name} from {path}.")
            return name
    notes.append(
        f"The model {shortened(name, 80)} of {path} was not checked. Name it with --model to have it checked."
    )
    return None
