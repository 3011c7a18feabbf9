"""`fix` runs the user's command again and again. Stop that once a run has harmed the user's data.

A command may overwrite its outputs. But if it removes, moves or appends, each run does so again.
The observer tells what Python did, anywhere. A listing of folders tells what other programs did.
"""

from __future__ import annotations

import glob
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from pinsmith.base.errors import Unfit
from pinsmith.base.progress import Progress
from pinsmith.base.text import read
from pinsmith.knowledge.effects import effects_table
from pinsmith.observer.files import FileChanges
from pinsmith.observer.observation import Observation, new_observation

_MOST_FILES = 100_000  # a listing goes no further
_PATH = re.compile(r"(?<![\w.:/}])(?:\.\.|~)?/[\w./-]+")  # one that may lead out of the working folder
_Listing = dict[str, tuple[int, int]]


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
