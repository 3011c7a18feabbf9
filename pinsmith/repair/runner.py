"""Run a command or some code, read why it failed, and judge whether a command may be run again."""

from __future__ import annotations

import glob
import mmap
import os
import re
import stat
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from pinsmith.base import process
from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import BadInput, Unfit
from pinsmith.base.progress import Progress
from pinsmith.base.text import read
from pinsmith.diagnosis import logs, tracebacks
from pinsmith.diagnosis.failure import Failure
from pinsmith.knowledge.effects import effects_table
from pinsmith.observer.endings import death_of
from pinsmith.observer.files import FileChanges
from pinsmith.observer.observation import Observation, new_observation

NOT_SEEN = 97  # the exit code of a proof whose imports work, but which does not see the missing name
_LONGEST_KEPT = 200_000  # characters at the end of a log; every trial's is held in memory
_MOST_FILES = 100_000  # a listing goes no further
_PATH = re.compile(r"(?<![\w.:/}])(?:\.\.|~)?/[\w./-]+")  # one that may lead out of the working folder
_Listing = dict[str, tuple[int, int]]


@dataclass(frozen=True)
class Run:
    """How one run of the command ended."""

    code: int | None  # None if it ran out of time
    log: str
    failure: Failure | None
    printed: str = ""  # the text of `--fail-on` that it printed

    @property
    def passed(self) -> bool:
        """Whether it exited with 0, and printed nothing that counts as a failure."""
        return self.code == 0 and not self.printed

    @property
    def timed_out(self) -> bool:
        """Whether it was stopped for taking too long."""
        return self.code is None

    @property
    def signature(self) -> tuple[str, ...]:
        """A value that is equal for two runs that ended in the same way."""
        if self.failure:
            return self.failure.signature
        return (str(self.code), self.printed)

    def __str__(self) -> str:
        if self.code is None:
            return "did not finish in time"
        if self.passed:
            return "passes"
        if self.failure:
            return f"fails with {self.failure.root}"
        if self.printed:
            return f"prints {self.printed!r}"
        return process.ending(self.code)


def run(
    command: Sequence[str], env: Mapping[str, str], log: str, timeout: float, fail_on: Sequence[str] = ()
) -> Run:
    """Run the user's command for at most `timeout` seconds. `log` is a path for its output, deleted after."""
    try:
        code = _exit_code(command, env, log, timeout)
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        example = Command("fix", program=("python", "train.py"))
        hint = advice("Give a program and its arguments: ", example)
        raise BadInput(f"cannot start {command[0]}: {error.strerror}", hint) from None
    return _read(code, log, fail_on)


def with_live_failure(run: Run, observation: Observation) -> Run:
    """Take the exception that the last stage died of, if it was seen. Otherwise the log's stays."""
    stages = list(observation.stages.values())
    if not stages or not run.code or run.printed:
        return run
    death = death_of(stages[-1])
    return replace(run, failure=death.failure) if death else run


def run_code(python: str, code: str, env: Mapping[str, str], scratch: str, timeout: float) -> Run:
    """Run Python code in an empty folder, so that it imports none of the user's files, and leaves none."""
    folder = tempfile.mkdtemp(prefix="empty-", dir=scratch)
    log = f"{folder}.log"
    env = {**env, "TMPDIR": folder}
    return _read(_exit_code([python, "-c", code], env, log, timeout, folder), log)


def _exit_code(
    command: Sequence[str], env: Mapping[str, str], log: str, timeout: float, folder: str | None = None
) -> int | None:
    # faulthandler gives a crash a traceback.
    with process.started(command, {**env, "PYTHONFAULTHANDLER": "1"}, log, folder) as child:
        if process.ends_within(child, timeout):
            return child.returncode
        process.dump_stack(child)
        return None


def _read(code: int | None, log: str, fail_on: Sequence[str] = ()) -> Run:
    printed = next((text for text in fail_on if _holds(log, text)), "")
    text = logs.excerpt(log) if code != 0 or printed else ""
    os.unlink(log)
    failures = tracebacks.ranked_failures(text)
    # Of the errors that a job has survived, the one with the user's text goes first.
    failures.sort(key=lambda failure: printed not in failure.text)
    return Run(code, text[-_LONGEST_KEPT:], failures[0] if failures else None, printed)


def _holds(log: str, text: str) -> bool:
    if not os.path.getsize(log):
        return False
    with open(log, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(os.fsencode(text)) >= 0


# `fix` runs the user's command again and again. Stop that once a run has harmed the user's data.
#
# A command may overwrite its outputs. But if it removes, moves or appends, each run does so again.
# The observer tells what Python did, anywhere. A listing of folders tells what other programs did.


class Repetition:
    """Watches the runs of one command. `restart` is "safe", "ask" or "always"."""

    def __init__(self, restart: str, progress: Progress) -> None:
        self._restart, self._progress = restart, progress
        self._outputs: set[str] = set()  # what earlier runs have made or overwritten
        self._harm = ""

    @contextmanager
    def one_run(self, command: Sequence[str]) -> Iterator[Observation]:
        """Raise Unfit if the command must not run again. Otherwise the block runs it, under the observer."""
        if self._harm and not self._may_go_on():
            raise Unfit(
                f"the command is not run again: {self._harm}",
                "Let it work on a copy of your data. Or pass --restart always if it is safe to repeat.",
            )
        folders = _folders_named_by(command)
        before = {} if self._restart == "always" else _listing(folders)
        with new_observation() as observation:
            yield observation
            observation.read()
        if self._restart != "always":
            self._harm = self._first_harm(observation, before, _listing(folders))

    def _may_go_on(self) -> bool:
        question = f"The command has touched your data: {self._harm}. Run it again, as often as needed?"
        if self._restart == "ask" and self._progress.confirm(question):
            self._restart = "always"
        return self._restart == "always"

    def _first_harm(self, observation: Observation, before: _Listing, after: _Listing) -> str:
        seen = [FileChanges(stage) for stage in observation.stages.values()]
        harms = []
        for files in seen:
            harms += [sentence for path, sentence in files.harmed.items() if path not in self._outputs]
            self._outputs |= files.written
        for path, (inode, size) in before.items():
            if path in self._outputs or after.get(path) == (inode, size):
                continue
            if any(not files.is_data(path) for files in seen):
                continue
            if not os.path.lexists(path):
                harms.append(f"it removed {os.path.relpath(path)}")
            elif path in after and after[path][0] == inode and after[path][1] > size:
                harms.append(f"it appended to {os.path.relpath(path)}")
            else:
                self._outputs.add(path)
        self._outputs |= after.keys() - before.keys()
        return harms[0] if harms else ""


def _folders_named_by(command: Sequence[str]) -> set[str]:
    """The folders of the paths in a command, and in the shell scripts that it names."""
    table = effects_table()
    texts = [*command[1:], *(read(word) or "" for word in command if word.endswith(".sh"))]
    folders = set()
    for path in _PATH.findall(" ".join(texts)):
        path = os.path.realpath(os.path.expanduser(path))
        folder = path if os.path.isdir(path) else os.path.dirname(path)
        is_systems = any(f"{folder}/".startswith(f"{system}/") for system in table.system_folders)
        if not is_systems and folder not in map(os.path.expanduser, table.shared_folders):
            folders.add(folder)
    return folders


def _listing(named_folders: set[str]) -> _Listing:
    """The inode and the size of each file below the working folder, and directly in the named ones."""
    paths = [path for folder in named_folders for path in glob.glob(f"{glob.escape(folder)}/*")]
    for folder, subfolders, names in os.walk(os.getcwd()):
        if "pyvenv.cfg" in names or len(paths) > _MOST_FILES:
            subfolders.clear()
            continue
        subfolders[:] = [
            name for name in subfolders if not name.startswith((".", "__pycache__", "pinsmith-"))
        ]
        paths += [os.path.join(folder, name) for name in names]
    own_output = {os.path.realpath(f"/dev/fd/{number}") for number in (1, 2)}
    found: _Listing = {}
    for path in set(paths) - own_output:
        with suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode):
                found[path] = (status.st_ino, status.st_size)
    return found
