"""Results that go to a file."""

from __future__ import annotations

import os
import tempfile

from pinsmith.errors import OperationFailed


def save(path: str, text: str) -> None:
    """Whole or not at all, so that a failure keeps the old file and two writers cannot mix."""
    folder = os.path.dirname(os.path.abspath(path))
    try:
        os.makedirs(folder, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".pinsmith-") as scratch:
            with open(draft := os.path.join(scratch, "draft"), "w", encoding="utf-8") as file:
                file.write(text)
            os.replace(draft, path)
    except OSError as error:
        raise OperationFailed(f"cannot write {path}: {error.strerror}", "Choose another path.") from None
