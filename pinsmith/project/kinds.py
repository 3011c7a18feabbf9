"""What kind of file a name stands for, and how large one of that kind may be."""

from __future__ import annotations

import os

from pinsmith.text import MEGABYTE, read_text

PIP, PYPROJECT, SCRIPT, NOTEBOOK, DOCKERFILE, SHELL, README = (
    "requirements file",
    "pyproject.toml",
    "script",
    "notebook",
    "Dockerfile",
    "shell script",
    "README",
)
_BY_SUFFIX = {
    ".toml": PYPROJECT,
    ".py": SCRIPT,
    ".ipynb": NOTEBOOK,
    ".dockerfile": DOCKERFILE,
    ".sh": SHELL,
    ".bash": SHELL,
    ".sbatch": SHELL,
    ".slurm": SHELL,
    ".md": README,
}


def kind_of(path: str) -> str:
    """Anything unfamiliar is in pip's format, as it is for `pip install -r`."""
    stem, suffix = os.path.splitext(os.path.basename(path).lower())
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    is_docker = stem.startswith(("dockerfile", "containerfile")) and suffix != ".dockerignore"
    return DOCKERFILE if is_docker else PIP


def read(path: str) -> str:
    """A notebook may be larger, since it holds its outputs."""
    return read_text(path, 64 * MEGABYTE if kind_of(path) == NOTEBOOK else MEGABYTE)
