"""The kinds of file that pinsmith reads, and how each is recognised and decoded.

To add a format, give it a name and a suffix here, and a reader in `reader.py`. Nothing else needs to change.
"""

from __future__ import annotations

import os

from pinsmith.base.errors import BadInput
from pinsmith.base.text import MEGABYTE, read_bytes, read_requirements, read_text

PIP = "requirements file"
PYPROJECT = "pyproject.toml"
SCRIPT = "script"
NOTEBOOK = "notebook"
DOCKERFILE = "Dockerfile"
SHELL = "shell script"
README = "README"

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
    """Return a file's kind, by its name. Any other name is in pip's format, as for `pip install -r`."""
    stem, suffix = os.path.splitext(os.path.basename(path).lower())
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
    return read_text(path, MEGABYTE)


def _read_script(path: str) -> str:
    from importlib.util import decode_source

    try:
        return decode_source(read_bytes(path, MEGABYTE))
    except (SyntaxError, UnicodeError, LookupError) as error:
        hint = "Save it as UTF-8, or name its encoding in a first line such as `# coding: latin-1`."
        raise BadInput(f"Python cannot decode {path}: {error}", hint) from None
