"""Results that go to a file."""

from __future__ import annotations

from pinsmith.base.atomic_write import atomic_write
from pinsmith.base.errors import OperationFailed


def save(path: str, text: str) -> None:
    try:
        with atomic_write(path) as draft:
            draft.write_text(text, encoding="utf-8")
    except OSError as error:
        raise OperationFailed(f"cannot write {path}: {error.strerror}", "Choose another path.") from None
