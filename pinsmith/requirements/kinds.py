"""The kinds of file that pinsmith reads, and how each is recognised and decoded.

To add a format, give it a name here, and a reader in `reader.py`. Then `-r` takes it. For `check` to find it
in a folder, add it to `project/files.py`; for `preflight`, to `commands/preflight/discovery.py`.
"""

from __future__ import annotations

import os
import re

from pinsmith.base.errors import BadInput
from pinsmith.base.text import MEGABYTE, read_bytes, read_requirements, read_text

PIP = "requirements file"
PYPROJECT = "pyproject.toml"
SCRIPT = "script"
NOTEBOOK = "notebook"
DOCKERFILE = "Dockerfile"
SHELL = "shell script"
README = "README"
UV_LOCK = "uv.lock"
POETRY_LOCK = "poetry.lock"
CONDA = "conda environment"
YAML = "YAML file"  # only its content tells whether it is conda's, a trainer's or neither

LOCKS = (UV_LOCK, POETRY_LOCK)
LISTS = (PIP, PYPROJECT, CONDA, *LOCKS)  # they say what the image should hold, and run no command
COMMANDS = (DOCKERFILE, SHELL, NOTEBOOK)

_CONDA_NAME = re.compile(r"(.*[-_.])?(environment|conda)([-_.].*)?")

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
    ".yml": YAML,
    ".yaml": YAML,
}


def kind_of(path: str) -> str:
    """Return a file's kind, by its name. Any other name is in pip's format, as for `pip install -r`."""
    stem, suffix = os.path.splitext(os.path.basename(path).lower())
    if stem + suffix in LOCKS:
        return stem + suffix
    if _BY_SUFFIX.get(suffix) == YAML and _CONDA_NAME.fullmatch(stem):
        return CONDA
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if stem.startswith(("dockerfile", "containerfile")) and suffix != ".dockerignore":
        return DOCKERFILE
    return PIP


def read(path: str) -> str:
    """Read a project's file as the program that it is meant for does."""
    kind = kind_of(path)
    if kind == SCRIPT:
        return _read_script(path)
    if kind == PIP:
        return read_requirements(path, MEGABYTE)
    if kind == NOTEBOOK:
        return read_text(path, 64 * MEGABYTE)  # it holds its outputs too
    if kind in LOCKS:
        return read_text(path, 16 * MEGABYTE)
    return read_text(path, MEGABYTE)


def _read_script(path: str) -> str:
    from importlib.util import decode_source

    try:
        return decode_source(read_bytes(path, MEGABYTE))
    except (SyntaxError, UnicodeError, LookupError) as error:
        hint = "Save it as UTF-8, or name its encoding in a first line such as `# coding: latin-1`."
        raise BadInput(f"Python cannot decode {path}: {error}", hint) from None
