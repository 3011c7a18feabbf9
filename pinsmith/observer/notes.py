"""What the observer noted about each Python process of a job, as values."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from pinsmith.diagnosis.failure import Failure

Chain = list[dict[str, Any]]  # what `inside.exceptions.describe` returns


class Note(NamedTuple):
    """One deed. `inside/effects.py` says which facts each kind has."""

    kind: str
    facts: tuple[Any, ...]


class Stream(NamedTuple):
    """An open file or pipe that a process was started with."""

    device: int
    inode: int
    size: int


@dataclass(frozen=True)
class Ending:
    """How a process ended. One that crashed or was killed has no Ending."""

    code: int
    at: float  # as time.time()
    failure: Failure | None  # the exception that was not caught, or in whose handler it exited
    paths: tuple[str, ...]  # those that the user's code held
    modules: frozenset[str]  # the top-level modules that it had loaded
    is_itself: bool  # it still has its first session and its first user
    last_line: tuple[str, int] | None = None  # the file and the line that raised, or that called `exit`


@dataclass(eq=False)
class Process:
    """One Python process. The notes fill it in as they arrive."""

    id: str  # its process id and its time of birth; a restart gets a new one
    argv: list[str]
    folder: str
    prefix: str  # its sys.prefix
    variables: dict[str, str]  # only those that hold a path
    streams: dict[int, Stream]
    is_fork: bool
    reads_program: bool  # its code came from standard input
    shown: list[tuple[Chain, float]] = field(default_factory=list)  # exceptions that it caught and formatted
    ending: Ending | None = None
    question: str = ""  # what it waits to be told: "begin", "repair" or "restart"

    @property
    def pid(self) -> int:
        """Its process id."""
        return int(self.id.partition("-")[0])

    @property
    def began(self) -> float:
        """When it started, as time.time()."""
        return int(self.id.partition("-")[2]) / 1e9

    @property
    def inline_code(self) -> str:
        """The code of `python -c CODE`, which no file holds."""
        for option, value in zip(self.argv[1:], self.argv[2:], strict=False):
            if not option.startswith("-"):
                break
            if option.endswith("c") and not option.startswith("--"):
                return value
        return ""


@dataclass(eq=False)
class Stage:
    """A Python process that no other one started, with all that it starts. A restart repeats one stage."""

    processes: list[Process] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)  # of all of them, in order

    @property
    def first(self) -> Process:
        """The process that started the others."""
        return self.processes[0]

    def facts(self, kind: str) -> list[tuple[Any, ...]]:
        """The facts of each note of one kind."""
        return [note.facts for note in self.notes if note.kind == kind]


def process_of(id: str, facts: dict[str, Any]) -> Process:
    """Read the note of a start."""
    streams = {number: Stream(*stream) for number, stream in facts["streams"].items()}
    names = ("argv", "folder", "prefix", "variables", "is_fork", "reads_program")
    return Process(id, streams=streams, **{name: facts[name] for name in names})


def ending_of(facts: dict[str, Any]) -> Ending:
    """Read the note of an end."""
    failure = failure_of(facts["failure"]) if facts["failure"] else None
    paths, modules = tuple(facts.get("paths", ())), frozenset(facts.get("modules", ()))
    is_itself, last_line = facts.get("is_itself", True), facts.get("last_line")
    return Ending(facts["code"], facts["at"], failure, paths, modules, is_itself, last_line)


def failure_of(chain: Chain) -> Failure:
    """Read what `inside.exceptions.describe` returned."""
    from pinsmith.diagnosis.failure import Failure, Frame, Raised, Subject  # a healthy job needs none

    raised = []
    for one in chain:
        frames = tuple(Frame(*frame) for frame in one["frames"])
        subject = Subject(*one["subject"]) if one["subject"] else None
        raised.append(Raised(one["kind"], one["message"], frames, one["incidental"], subject))
    return Failure(tuple(raised))
