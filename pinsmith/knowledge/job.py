"""What the user's project adds to the job."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class JobImport:
    """One import of a third-party module in the user's project."""

    module: str
    names: tuple[str, ...]  # those of `from module import a, b`
    place: str  # such as "train.py:3"
    is_certain: bool  # False under `try` or `if`, and in a function that is not seen to be called
