"""Decide whether a failed stage may be started again, and move its new files out of the way."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from pinsmith.base.errors import OperationFailed
from pinsmith.commands.run.policy import Policy
from pinsmith.commands.run.supervisor import Supervisor
from pinsmith.observer import contacts, processes
from pinsmith.observer.files import FileChanges
from pinsmith.observer.notes import Stage
from pinsmith.observer.observation import Observation

_ASIDE = ".pinsmith-failed-starts"
_BY_HAND = "Move the failed start's files yourself, and run the command again."
_LINGER = 2.0  # seconds that the processes of a failed stage get to end by themselves


def obstacle(stage: Stage, supervisor: Supervisor, policy: Policy) -> str | None:
    """Return why the stage must not be started again, going by the notes. Its first process is waiting."""
    first = stage.first
    if first.reads_program:
        return "its program came from standard input"
    if processes.is_one_rank_of_many(processes.variables_of(first.pid)):
        return "it is one rank of many, which only its launcher can start again"
    if first.ending and not first.ending.is_itself:
        return "it has changed its session or its user"
    seconds = (first.ending.at if first.ending else time.time()) - first.began
    if seconds > policy.restart_within:
        return f"it ran for {seconds:.0f} s, and --restart-within is {policy.restart_within}"
    if stage not in supervisor.streams or not supervisor.observation.is_complete(stage):
        return "not all that it did could be observed"
    streams = supervisor.streams[stage]
    for (path,) in stage.facts("pipe"):
        return f"it used the pipe {path}, and piped input cannot be read twice"
    if policy.restarts_always:  # the user's word does not bring back input that is gone
        return streams.lost_stream()
    return _changed_file(stage) or streams.lost_stream() or streams.result() or contacts.first_contact(stage)


def _changed_file(stage: Stage) -> str | None:
    files = FileChanges(stage)
    checkpoint = files.checkpoint(files.written)
    if checkpoint:
        return f"it saved a checkpoint, {files.shown(checkpoint)}"
    for sentence in files.harmed.values():
        return sentence
    for path in files.overwritten:
        return f"it changed {files.shown(path)}"
    return None


def unseen_change(stage: Stage, supervisor: Supervisor, own_files: set[str]) -> str | None:
    """Return a sentence about a change that is in no notes. `own_files` are pinsmith's."""
    files = FileChanges(stage)
    changed = files.search()
    if changed is None:
        return "its folders are too large to look through for changes"
    of_others = own_files | supervisor.streams[stage].files() | _touched_by_others(stage, supervisor)
    unseen = files.unexplained(changed, of_others)
    checkpoint = files.checkpoint(changed - of_others)
    if checkpoint:
        return f"it saved a checkpoint, {files.shown(checkpoint)}"
    if unseen:
        return f"{files.shown(unseen[0])} changed meanwhile, and it is not known what changed it"
    return None


def _touched_by_others(stage: Stage, supervisor: Supervisor) -> set[str]:
    """Other stages and other jobs may work in the same folder."""
    folders = {processes.variables_of(pid).get(processes.FOLDER) for pid in processes.all_ids()}
    touched: set[str] = set()
    for folder in filter(None, folders | {supervisor.observation.folder}):
        observation = Observation(folder)
        observation.read()
        for other in observation.stages.values():
            has_ended_before = other.first.ending and other.first.ending.at < stage.first.began
            if other.first.id != stage.first.id and not has_ended_before:
                touched |= FileChanges(other).touched
    return touched


def end_leftovers(stage: Stage) -> str | None:
    """End the stage's other processes: one could hold the GPU or a port. Return an obstacle, if one stays."""
    forks = {process.pid for process in stage.processes[1:] if process.is_fork}
    first = stage.first

    def left() -> list[int]:
        found = []
        for pid in processes.all_ids():
            variables = processes.variables_of(pid)
            is_fork = pid in forks and processes.FOLDER in variables
            if pid != first.pid and (is_fork or variables.get(processes.STAGE) == first.id):
                found.append(pid)
        return found

    deadline = time.monotonic() + _LINGER
    while left() and time.monotonic() < deadline:
        time.sleep(0.05)
    for pid in filter(processes.is_detached, left()):
        return f"it left process {pid} running, which a second start would start again"
    processes.stop(left)
    return None


class CannotSetAside(OperationFailed):
    """A new file of the failed start cannot be moved."""


class SetAside:
    """The new files of one failed start, moved out of the next one's way. Nothing is deleted."""

    def __init__(self, stage: Stage) -> None:
        self._files = FileChanges(stage)
        self._home = os.path.realpath(stage.first.folder)
        self._name = os.path.join(_ASIDE, time.strftime("%Y%m%d-%H%M%S-") + stage.first.id[-6:])
        self._moved: dict[str, str] = {}

    def move(self) -> None:
        """Move all of them, or none."""
        for path in self._files.strangers_in_new_folders():  # it came during the search
            raise CannotSetAside(f"another process has made {self._files.shown(path)}", _BY_HAND)
        for path in self._files.new:
            try:
                self._moved[path] = self._move(path)
            except OSError as error:
                self.put_back()
                message = f"{self._files.shown(path)} cannot be moved aside: {error.strerror}"
                raise CannotSetAside(message, _BY_HAND) from None

    def _move(self, path: str) -> str:
        """A rename cannot leave its disk. So a file outside the working folder stays in its own folder."""
        parent, name = os.path.split(path)
        target = os.path.join(parent, self._name, name)
        if path.startswith(self._home + os.sep) and os.stat(parent).st_dev == os.stat(self._home).st_dev:
            target = os.path.join(self._home, self._name, os.path.relpath(path, self._home))
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.rename(path, target)
        return target

    def put_back(self) -> None:
        """Move back each file whose place is free."""
        for path, target in list(self._moved.items()):
            with suppress(OSError):
                if not os.path.lexists(path):
                    os.rename(target, path)
                    del self._moved[path]
                    _remove_empty_folders(os.path.dirname(target))

    @property
    def folders(self) -> list[str]:
        """Where the files now are."""
        found = [target[: target.index(self._name) + len(self._name)] for target in self._moved.values()]
        return [self._files.shown(folder) for folder in dict.fromkeys(found)]

    @property
    def paths(self) -> list[str]:
        """Where they were."""
        return [self._files.shown(path) for path in self._moved]


def _remove_empty_folders(folder: str) -> None:
    while _ASIDE in folder:
        os.rmdir(folder)
        folder = os.path.dirname(folder)
