"""Writing a file whole or not at all, so that a failure keeps the old one and two writers cannot mix."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def drafted(path: str | Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` if the block ends well."""
    folder = os.path.dirname(os.path.abspath(path))
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".pinsmith-") as scratch:
        yield Path(scratch, "draft")
        os.replace(Path(scratch, "draft"), path)
