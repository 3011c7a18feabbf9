"""A possible cause of a failure, and how strong the evidence for it is."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum, auto

from pinsmith.checks.finding import Finding
from pinsmith.diagnosis.blame import Blame


class Support(IntEnum):
    """What speaks for a cause, the strongest first. Causes are shown in this order."""

    INSTALLER = auto()  # pip or uv reports it, so the image has no say
    CONFIRMED_SYMPTOM = auto()  # the text is its known symptom, and the image has the fault
    GATE_AGREES = auto()  # the gate objects to the very packages that are blamed
    SYMPTOM = auto()  # the text is its known symptom, but the image cannot say
    TRACEBACK = auto()  # blame alone, which is a guess
    NEARBY = auto()  # a hint: a package that is only mentioned, or another finding of the gate
    RULED_OUT = auto()  # the text is its known symptom, but the image does not have the fault


@dataclass(frozen=True)
class Cause:
    """One answer to why a program failed."""

    finding: Finding
    confirmed: bool  # the image shows it too
    support: Support
    blame: Blame | None = None  # if the finding is a blame put into words

    @property
    def is_certain(self) -> bool:
        """Whether both the log and the gate's knowledge of this image point at it."""
        return self.support <= Support.GATE_AGREES

    @property
    def is_installers(self) -> bool:
        """Whether it is read from the report of pip or uv."""
        return self.support is Support.INSTALLER

    @property
    def is_guess(self) -> bool:
        """Whether neither a fitting symptom nor the gate stands behind it."""
        return self.support >= Support.TRACEBACK
