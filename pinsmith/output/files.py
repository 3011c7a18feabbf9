"""Results that go to a file."""

from __future__ import annotations

import os

from pinsmith.base.atomic_write import atomic_write
from pinsmith.base.errors import OperationFailed

_STDOUT = 1


def is_folder(path: str) -> bool:
    """Say whether the path names a folder. One that ends in a slash need not exist yet."""
    return os.path.isdir(path) or path.endswith(os.sep)


def is_standard_output(path: str) -> bool:
    """Say whether what is saved to the path would mix with what is printed, as with /dev/stdout."""
    try:
        is_same = os.path.samestat(os.stat(path), os.fstat(_STDOUT))
        return is_same and not os.path.samefile(path, os.devnull)
    except OSError:
        return False


def save(path: str, text: str) -> None:
    """Write the file whole, or leave the old one as it was."""
    try:
        with atomic_write(path) as draft:
            draft.write_text(text, encoding="utf-8")
    except OSError as error:
        raise OperationFailed(f"cannot write {path}: {error.strerror}", "Choose another path.") from None
