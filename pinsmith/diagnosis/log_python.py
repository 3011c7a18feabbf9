"""Tell from a log's paths which Python wrote it. It may be another one than the image's."""

from __future__ import annotations

import re
from collections import Counter

from pinsmith.base import versions
from pinsmith.checks.case import Case

_PYTHON_3 = re.compile(
    r"/(?:lib|lib64|include)/python3\.(\d{1,2})t?[/\s]"  # Linux and macOS
    r"|[\\/]Python3(\d{1,2})[\\/]"  # Windows
    r"|[-.]cpython-3(\d{1,2})\b"  # a compiled module, or a folder of its build
    r"|\bFROM (?:[\w./]{1,60}/)?python:3\.(\d{1,2})\b"  # a Docker build
)


def pythons_in(log: str) -> list[str]:
    """Return each Python that the log names, such as "3.13". The most frequent one comes first."""
    minors = Counter("".join(groups) for groups in _PYTHON_3.findall(log))
    return [f"3.{minor}" for minor, _ in minors.most_common()]


def other_python(log: str, case: Case) -> str | None:
    """Return the log's Python, unless the log names none or names the image's too."""
    named = pythons_in(log)
    own = versions.numbers(case.snapshot.python.version or "")[:2]
    if not named or own in map(versions.numbers, named):
        return None
    return named[0]
