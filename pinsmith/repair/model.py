"""What a search for a repair is given, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass, field

from pinsmith.base.advice import Prose
from pinsmith.base.edit import Edit
from pinsmith.base.text import listed
from pinsmith.checks.case import Case
from pinsmith.diagnosis.failure import Failure
from pinsmith.knowledge.rules import Fix, Rule
from pinsmith.planner.plan import Plan
from pinsmith.repair.environment import TrialEnvironment
from pinsmith.repair.runner import Run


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
    is_only_told: bool = False  # the repair will not be applied, so a known one needs no trial


@dataclass(frozen=True)
class Budget:
    """The limits of a search."""

    timeout: int = 300  # seconds for one run of the command
    trials: int = 40
    seconds: int = 1800  # for the whole search


@dataclass(frozen=True)
class Trial:
    """One run of the command, or of a proof, with one change."""

    fix: Fix
    plan: Plan
    run: Run
    code: str = ""  # what was run, if not the user's command

    def has_effect_of(self, fix: Fix, plan: Plan) -> bool:
        """Return whether that change gives the same image as this one."""
        ours = {change.name: change.after for change in self.plan.changes}
        theirs = {change.name: change.after for change in plan.changes}
        return ours == theirs and dict(self.fix.env) == dict(fix.env)

    @property
    def description(self) -> str:
        """The change in a few words."""
        return describe(self.fix, self.plan)


def describe(fix: Fix, plan: Plan) -> str:
    """Return a change in a few words. The packages that the fix names come first."""
    named, others = [], []
    for change in plan.changes:
        words = f"{change.name} {change.after}" if change.after else f"no {change.name}"
        if change.name in str(fix):
            named.append(words)
        else:
            others.append(words)
    for name, value in fix.env:
        others.append(f"no {name}" if value is None else f"{name}={value}")
    return listed(named + others, 4) or "the packages that are installed"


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
    tried_in: TrialEnvironment | None = None  # it has bytecode that the image can use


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
