"""Results that go to a file."""

from __future__ import annotations

from pinsmith.drafts import drafted
from pinsmith.errors import OperationFailed


def save(path: str, text: str) -> None:
    try:
        with drafted(path) as draft:
            draft.write_text(text, encoding="utf-8")
    except OSError as error:
        raise OperationFailed(f"cannot write {path}: {error.strerror}", "Choose another path.") from None
