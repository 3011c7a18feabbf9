"""Flags whose value is a number."""

from __future__ import annotations

from argparse import ArgumentTypeError

from pinsmith.base.credentials import shortened

_MOST_DIGITS = 9  # a longer time overflows the system's timers


def positive(text: str) -> int:
    """Read a whole number above 0."""
    if not text.isdecimal() or len(text) > _MOST_DIGITS or int(text) == 0:
        raise ArgumentTypeError(f"{shortened(text, 40)!r} is not a whole number above 0")
    return int(text)
