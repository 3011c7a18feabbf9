"""pinsmith's end of the channel to a job's processes. `inside/channel.py` is the other end."""

from __future__ import annotations

import ast
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from pinsmith.base.errors import OperationFailed
from pinsmith.observer import notes
from pinsmith.observer.notes import Note, Process, Stage
from pinsmith.observer.processes import FOLDER, STAGE

_SECONDS, _LOADER = "_PINSMITH_OBSERVER_SECONDS", "_PINSMITH_LOADER"
_BOOT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot")
_PTH_NAME = "pinsmith-observer.pth"
_PTH_LINE = (
    f"import os; path = os.environ.get({_LOADER!r}, ''); os.path.isfile(path) and "
    "exec(__import__('io').open_code(path).read(), {'__file__': path, '__name__': 'loader'})\n"
)


def loading(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables with which every Python of a job loads `inside/`."""
    others = [folder for folder in env.get("PYTHONPATH", "").split(os.pathsep) if folder not in ("", _BOOT)]
    return {"PYTHONPATH": os.pathsep.join([_BOOT, *others]), _LOADER: os.path.join(_BOOT, "sitecustomize.py")}


@contextmanager
def loading_without_path(site: str) -> Iterator[None]:
    """Also reach a Python that gets another PYTHONPATH, or ignores it: lend the image a .pth file.

    The file does nothing without the variables of `loading`. The last job that uses it removes it.
    """
    path = os.path.join(site, _PTH_NAME)
    with ExitStack() as stack:
        with suppress(OSError):  # an image that cannot be written cannot be repaired either
            file = stack.enter_context(open(path, "a", encoding="ascii"))
            fcntl.flock(file, fcntl.LOCK_SH)
            stack.callback(_remove_if_last, path, file.fileno())
            if not file.tell():
                file.write(_PTH_LINE)
                file.flush()
        yield


def _remove_if_last(path: str, descriptor: int) -> None:
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.unlink(path)


class Observation:
    """The notes of one job. `read` brings `stages` up to date."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.stages: dict[str, Stage] = {}  # by the id of the first process
        self._processes: dict[str, tuple[Process, Stage]] = {}
        self._position = 0

    def environment(self, env: Mapping[str, str], seconds: float) -> dict[str, str]:
        """Return `env` for a job that is observed. Each process notes its effects for `seconds`."""
        observed = {**env, **loading(env), FOLDER: self.folder, _SECONDS: str(seconds)}
        observed.pop(STAGE, None)  # of a job that started this pinsmith
        return observed

    def read(self) -> None:
        """Take in the notes that have arrived."""
        with suppress(OSError), open(self._path("notes"), "rb") as file:
            file.seek(self._position)
            text = file.read().rpartition(b"\n")[0]
            self._position += len(text)
            for line in filter(None, text.split(b"\n")):
                with suppress(ValueError, SyntaxError):  # cut short by a full disk; its writer has confessed
                    self._take(*ast.literal_eval(line.decode()))

    def _take(self, id: str, kind: str, *facts: object) -> None:
        first = facts[0] if facts else None
        if kind == "start" and isinstance(first, dict):
            stage = self.stages.setdefault(first["stage"], Stage())
            stage.processes.append(notes.process_of(id, first))
            self._processes[id] = (stage.processes[-1], stage)
        if id not in self._processes:
            return
        process, stage = self._processes[id]
        note = Note(kind, facts)
        if kind == "end":
            process.ending = notes.ending_of(*note.facts)
        elif kind == "asks":
            process.question = note.facts[0]
        elif kind == "shown":
            process.shown.append((note.facts[0], note.facts[1]))
        elif kind != "start":
            stage.notes.append(note)

    def is_complete(self, stage: Stage) -> bool:
        """Whether no process of the stage has lost a note."""
        return not any(os.path.exists(self._path(f"lost.{process.id}")) for process in stage.processes)

    def crashes(self) -> str:
        """Python's own report of each crash so far."""
        with suppress(OSError), open(self._path("crashes"), encoding="utf-8", errors="replace") as file:
            return file.read()
        return ""

    def answer(self, process: Process, **answer: object) -> None:
        """Let a waiting process go on. An empty answer means no."""
        self.leave(f"{process.question}.{process.id}", answer)
        process.question = ""

    def leave(self, name: str, value: object) -> None:
        """Leave a value for the job's processes. None takes it away."""
        try:
            if value is None:
                os.unlink(self._path(name))
                return
            with open(self._path("draft"), "w", encoding="ascii") as file:
                file.write(ascii(value))
            os.replace(self._path("draft"), self._path(name))
        except FileNotFoundError:
            pass
        except OSError:  # the disk is full
            self.close_bell()

    def open_bell(self) -> int:
        """Return a descriptor that becomes readable when a process wants attention."""
        os.mkfifo(self._path("bell"))
        return os.open(self._path("bell"), os.O_RDWR | os.O_NONBLOCK)

    def close_bell(self) -> None:
        """From now on, no process waits for an answer."""
        with suppress(OSError):
            os.unlink(self._path("bell"))

    def _path(self, name: str) -> str:
        return os.path.join(self.folder, name)


@contextmanager
def new_observation() -> Iterator[Observation]:
    """Make the private folder for one job's notes, and remove it afterwards."""
    try:
        folder = os.path.abspath(tempfile.mkdtemp(prefix="pinsmith-job-"))
    except OSError as error:
        hint = "Set TMPDIR to a folder that can be written."
        raise OperationFailed(f"cannot make a temporary folder: {error.strerror}", hint) from None
    try:
        for name in ("notes", "crashes"):
            os.close(os.open(os.path.join(folder, name), os.O_CREAT))
        yield Observation(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
