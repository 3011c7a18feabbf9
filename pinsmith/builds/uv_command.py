"""Take a `uv run ...` command apart, and find the members of a workspace. Standard library only."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pinsmith.base import confinement
from pinsmith.base.text import read

# The options of `uv run` that take a value. Any other option is a switch.
_WITH_VALUE = """
    --allow-insecure-host --cache-dir --color --config-file --config-setting --config-settings
    --config-settings-package --default-index --directory --env-file --exclude-newer --exclude-newer-package
    --extra --extra-index-url --find-links --fork-strategy --group --index --index-strategy --index-url
    --keyring-provider --link-mode --no-binary-package --no-build-isolation-package --no-build-package
    --no-editable-package --no-extra --no-group --no-sources-package --only-group --package --prerelease
    --prerelease-package --preview-features --project --python --python-platform --python-preference
    --refresh-package --reinstall-package --resolution --trusted-host --upgrade-group --upgrade-package
    --with --with-editable --with-requirements -C -P -f -i -p -w
"""
_SHORT_SWITCHES = re.compile(r"-[Umnqsv]+")  # as in `-qm`
_KINDS_OF_PROGRAM = ("-m", "--module", "-s", "--script", "--gui-script")


@dataclass(frozen=True)
class UvRun:
    """The parts of `uv run OPTIONS PROGRAM`."""

    uv: str
    options: tuple[tuple[str, str | None], ...]  # a switch has no value
    program: tuple[str, ...]

    def has(self, *names: str) -> bool:
        """Return whether one of these options is given."""
        return any(name in names for name, _ in self.options)

    def value(self, name: str) -> str | None:
        """Return the value of an option, if it is given."""
        return dict(self.options).get(name)

    @property
    def working_folder(self) -> str:
        """The folder that uv changes to before it does anything else."""
        return self.value("--directory") or os.environ.get("UV_WORKING_DIR") or "."

    def has_own_environment(self) -> bool:
        """Return whether uv makes an environment for this run, as for a script that lists its needs."""
        if self.has("--isolated"):
            return True
        if not self.program:
            return False
        script = os.path.join(self.working_folder, self.program[0])
        if not (script.endswith(".py") or self.has("-s", "--script")) or not os.path.isfile(script):
            return False
        return "# /// script" in (read(script) or "").splitlines()

    def brings_packages(self) -> bool:
        """Return whether the program can import packages that the image does not have."""
        if any(name.startswith(("--with", "-w")) for name, _ in self.options):
            return True
        return self.has_own_environment()

    def with_program(self, *program: str) -> list[str]:
        """Return the command that runs another program in the same environment."""
        words = [self.uv, "run"]
        for name, value in self.options:
            if value is not None:
                words.append(f"{name}={value}")
            elif name not in _KINDS_OF_PROGRAM:
                words.append(name)
        return [*words, *program]


def parse(command: Sequence[str]) -> UvRun | None:
    """Return the parts of a `uv run` command, or None for any other command."""
    if not command or os.path.basename(command[0]) not in ("uv", "uv.exe"):
        return None
    words = list(command[1:])
    options = _take_options(words)
    if words[:1] != ["run"]:
        return None
    del words[0]
    options += _take_options(words)
    return UvRun(command[0], tuple(options), tuple(words))


def _take_options(words: list[str]) -> list[tuple[str, str | None]]:
    """Remove the options from the start of the list, and return them."""
    options: list[tuple[str, str | None]] = []
    while words and words[0].startswith("-") and words[0] != "-":
        word = words.pop(0)
        if word == "--":
            break
        name, equals, value = word.partition("=")
        if equals and name.startswith("--"):
            options.append((name, value))
        elif word in _WITH_VALUE.split() and words:
            options.append((word, words.pop(0)))
        elif _SHORT_SWITCHES.fullmatch(word):
            options += [(f"-{letter}", None) for letter in word[1:]]
        else:
            options.append((word, None))
    return options


def workspace_members(root: Path, workspace: object) -> list[Path]:
    """Return the folders of the projects that a `[tool.uv.workspace]` takes in."""
    if not isinstance(workspace, dict):
        return []
    members = _matching(root, workspace.get("members")) - _matching(root, workspace.get("exclude"))
    return sorted(folder for folder in members if os.path.isfile(folder / "pyproject.toml"))


def _matching(root: Path, patterns: object) -> set[Path]:
    is_trusted = not confinement.is_confined()  # a stranger's `/**` would list this whole machine
    folders = set()
    for pattern in patterns if isinstance(patterns, list) else ():
        for name in glob.glob(str(pattern), root_dir=root, recursive=is_trusted):
            folders.add(Path(os.path.normpath(root / name)))
    return folders
