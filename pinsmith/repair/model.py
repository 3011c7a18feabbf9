"""What a search for a repair is given, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass, field

from pinsmith.base.advice import Prose
from pinsmith.base.edit import Edit
from pinsmith.checks.case import Case
from pinsmith.diagnosis.failure import Failure
from pinsmith.knowledge.rules import Fix, Rule
from pinsmith.planner.plan import Plan
from pinsmith.repair.trial import Trial


@dataclass(frozen=True)
class Evidence:
    """What shows that the image needs a repair. Give a failure, code, or a command."""

    failure: Failure | None = None  # how the job died
    script: str = ""  # the text of `python -c`, or of a notebook's cell, which no file holds
    code: str = ""  # Python that only imports and inspects, and must pass
    first_choice: Fix | None = None  # versions to try before any other
    base_plan: Plan | None = None  # start from the image with this plan; the repair's plan replaces it
    command: tuple[str, ...] = ()  # the user's command, which may be run again and again
    fail_on: tuple[str, ...] = ()  # a run of the command that prints one of these has failed
    tried: tuple[Refuted, ...] = ()


@dataclass(frozen=True)
class Repair:
    """A change of the image, and what it is for."""

    plan: Plan
    fix: Fix  # the packages and variables that it is about; the plan has those that must follow too
    case: Case  # what the plan was made for
    cause: str  # one sentence, with no full stop
    description: str  # such as "werkzeug 2.3.8"
    is_proven: bool  # it passed in a copy of the image. If not, only a start of the job can prove it.
    reasons: dict[str, str] = field(default_factory=dict)  # the failure that each named package moves for
    rules: tuple[Rule, ...] = ()  # what a command's trials have taught
    trials: tuple[Trial, ...] = ()
    refusals: tuple[tuple[Fix, str], ...] = ()  # the changes that were not tried, and why
    note: str = ""


@dataclass(frozen=True)
class Refuted:
    """A repair with which the job was started, and did not get past the line that had failed."""

    repair: Repair
    failure: Failure | None  # what that start died of; None for an exit or a signal with no exception


@dataclass(frozen=True)
class NoRepair:
    """Why there is no repair, and what the user can do."""

    reason: str  # one line, with no full stop
    hint: Prose = ""  # what to type next; it has the edits in words
    edits: tuple[Edit, ...] = ()  # to the user's own pins, which stand in the way
    passes: bool = False  # the code or the command does not fail, so nothing needs a repair
    trials: tuple[Trial, ...] = ()
    refusals: tuple[tuple[Fix, str], ...] = ()
