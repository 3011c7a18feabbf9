"""A failure, as a job's process handed it over or as a log shows it: its exceptions, and their frames."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from pinsmith.base.credentials import redact_all

CRASH = "Fatal error"  # the `kind` of a crash, which has no exception class
_LONGEST_SHOWN = 240
_RAISING = re.compile(r"(?:^|^(?:if|else|elif)\b.*: *)(?:raise|assert)\b")
_CHANGING_PARTS = re.compile(r"\S*/\S*|\b0x\w+|\b\d[\w.+]*")  # paths, addresses and numbers


@dataclass(frozen=True)
class Frame:
    """One call in a traceback."""

    file: str
    function: str = ""
    source: str = ""  # the line of code, if the log shows it
    line: int | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        """Cython may give only `_tree.pyx`. The function, `sklearn.tree._tree.load`, tells whose that is."""
        if self.file.endswith((".pyx", ".pxd", ".pxi")) and "/" not in self.file and "." in self.function:
            object.__setattr__(self, "file", f"{self.function.partition('.')[0]}/{self.file}")


@dataclass(frozen=True)
class Subject:
    """What an exception was about, read from the live objects. A log does not give this."""

    module: str  # the module that lacks the name, or that defines the class or the callee
    owner: str = ""  # the qualified name of that class or callee; empty for the module itself
    name: str = ""  # the missing attribute or imported name, or the refused keyword
    is_call: bool = False  # `owner` was called, with arguments that it does not take


@dataclass(frozen=True)
class Raised:
    """One exception, with its traceback."""

    kind: str  # the exception's class, as printed
    message: str
    frames: tuple[Frame, ...] = ()  # outermost first
    incidental: bool = False  # raised while the one before was handled, not because of it
    subject: Subject | None = None

    @property
    def first_line(self) -> str:
        """The first line of the message."""
        return self.message.strip().partition("\n")[0]

    @property
    def is_deliberate(self) -> bool:
        """Whether the failing line raises on purpose."""
        return bool(self.frames) and bool(_RAISING.search(self.frames[-1].source))

    def __str__(self) -> str:
        line = redact_all(self.first_line)
        if len(line) > _LONGEST_SHOWN:
            line = line[:_LONGEST_SHOWN] + "..."
        if self.kind and line:
            return f"{self.kind}: {line}"
        return self.kind or line


@dataclass(frozen=True)
class Failure:
    """A chain of exceptions that Python printed together."""

    chain: tuple[Raised, ...]  # the root first

    @property
    def root(self) -> Raised:
        """The exception that was raised first."""
        return self.chain[0]

    @property
    def last(self) -> Raised:
        """The exception that ended the program."""
        return self.chain[-1]

    @property
    def text(self) -> str:
        """The class and the message of every exception, without frames."""
        return "\n".join(f"{raised.kind}: {raised.message}" for raised in self.chain)

    @property
    def signature(self) -> tuple[str, ...]:
        """The words that stay the same when the failure comes again with other paths and versions."""
        lines = []
        for raised in self.chain:
            line = (raised.kind.rpartition(".")[2] + raised.first_line).partition(". Did you mean")[0]
            lines.append(_CHANGING_PARTS.sub("", line[:300]))
        return tuple(lines)
