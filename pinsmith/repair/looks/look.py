"""A look: one question about the source of a release."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from pinsmith.index.contents import Contents

Test = Callable[[Contents], bool]


class LookKind(Enum):
    """What a release has to show to fit."""

    OFFERS = auto()  # it has the module, name or keyword that was missing
    STOPS_ASKING = auto()  # it does not ask for that name, or asks only under a guard
    LACKS_STATEMENT = auto()  # it lacks the very statement that failed
    OTHER_PATH = auto()  # it lacks some statement of the traceback
    OTHER_DEFINITION = auto()  # it has another definition of a name that the failing line uses


@dataclass(frozen=True, eq=False)
class Look:
    """A test of a package's releases. The installed release fails it, so one that passes may help."""

    package: str
    kind: LookKind
    test: Test
    reads_all: bool = False  # it reads every source file, and not only a few

    @property
    def is_about_request(self) -> bool:
        """Whether it tests for the very name in the error. The other kinds only show that code changed."""
        return self.kind in (LookKind.OFFERS, LookKind.STOPS_ASKING)
