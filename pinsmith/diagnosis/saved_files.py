"""The saved files that a job was loading, and the releases that wrote them.

Most formats keep the version beside a key that names the package: `"transformers_version": "4.57.1"` in a
config, `_sklearn_version` in a pickle, `pytorch-lightning_version` in a checkpoint. So no format is parsed,
and nothing is unpickled: both ends of the file are searched for such a key.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone

from packaging.version import Version

from pinsmith.base import folders, versions
from pinsmith.base.text import MEGABYTE
from pinsmith.checks.finding import ERROR, WARNING, Finding
from pinsmith.diagnosis import clues
from pinsmith.diagnosis.failure import Failure
from pinsmith.knowledge.rules import Fix
from pinsmith.source.module_index import ModuleIndex

_SUFFIXES = (
    *(".json", ".pkl", ".pickle", ".joblib", ".sav", ".pt", ".pth", ".ckpt", ".bin", ".safetensors"),
    *(".keras", ".h5", ".onnx", ".npz", ".parquet", ".arrow", ".feather", ".model"),
)
_LOADING = re.compile(r"load|from_pretrained|from_file|setstate|restore|read_|unpickl", re.IGNORECASE)
_QUOTED = re.compile(r"""["']([\w./~][^"'\n]{0,300})["']""")
_STAMP = re.compile(rb"([A-Za-z][\w-]{1,40})_version[^\d,}]{1,12}(\d{1,4}\.\d{1,4}(?:\.\d{1,4})?)")
_MOST_FILES = 40


@dataclass(frozen=True)
class SavedFile:
    """A file that some package wrote, perhaps in another image."""

    path: str
    modified: datetime
    writers: dict[str, Version]  # the installed packages that it names, with the release that wrote it

    @property
    def is_pickle(self) -> bool:
        """Whether it holds a package's own objects. Those may load only in the release that saved them."""
        return not self.path.endswith(".json")


def being_loaded(failure: Failure, module_index: ModuleIndex) -> list[SavedFile]:
    """Return the files that the user's code names, if it failed in loading something.

    The names on its failing lines go first. If those name no file, any text in its source counts.
    """
    raised = failure.last
    lines = [frame.source for frame in raised.frames if module_index.is_users(frame.file)]
    functions = [frame.function for frame in raised.frames]
    if not lines or not _LOADING.search(" ".join([lines[-1], *functions])):
        return []
    for source in ("\n".join(lines), clues.users_source(raised, module_index)):
        files = read(_QUOTED.findall(source), module_index)
        if files:
            return files
    return []


def read(names: Iterable[str], module_index: ModuleIndex) -> list[SavedFile]:
    """Read the saved files with these names. A name may be a folder too, or a model in the Hub's cache."""
    paths = clues.unique(path for name in names for path in _paths_for(name))
    files = []
    for path in paths[:_MOST_FILES]:
        try:
            modified = datetime.fromtimestamp(os.path.getmtime(path), timezone.utc)
            files.append(SavedFile(path, modified, _writers(_both_ends(path), module_index)))
        except OSError:
            continue
    return files


def of_other_releases(files: Iterable[SavedFile], module_index: ModuleIndex) -> Iterator[Finding]:
    """Yield a finding for each file that the installed release of its writer may not be able to read."""
    for file, name, written, installed in _stamps(files, module_index):
        if written > installed:
            yield _finding(file, name, written, installed, Fix((f"{name}>={written}",)), ERROR)
        elif written.release[:2] < installed.release[:2] and file.is_pickle:
            yield _finding(file, name, written, installed, Fix((f"{name}=={written}",)), ERROR)


def of_newer_majors(files: Iterable[SavedFile], module_index: ModuleIndex) -> Iterator[Finding]:
    """Yield a warning for each file of a newer major release. It can load wrongly, and without a word."""
    for file, name, written, installed in _stamps(files, module_index):
        if written.major > installed.major:
            yield _finding(file, name, written, installed, Fix((f"{name}>={written}",)), WARNING)


def _finding(
    file: SavedFile, name: str, written: Version, installed: Version, fix: Fix, severity: str
) -> Finding:
    what = f"{file.path} was saved by {name} {written}, and is read by {name} {installed}"
    why = "Settings that the older release does not know are ignored." if severity == WARNING else ""
    return Finding("saved-by-other-release", severity, (name,), what, why, str(fix), fixes=(fix,))


def _stamps(
    files: Iterable[SavedFile], module_index: ModuleIndex
) -> Iterator[tuple[SavedFile, str, Version, Version]]:
    for file in files:
        for name, written in file.writers.items():
            installed = versions.version(module_index.packages[name].public_version)
            if installed:
                yield file, name, written, installed


def _paths_for(name: str) -> list[str]:
    path = os.path.expanduser(name)
    if os.path.isfile(path):
        return [path] if path.endswith(_SUFFIXES) else []
    pattern = glob.escape(path)
    if not os.path.isdir(path):
        in_cache = folders.in_hub_cache(name)
        if in_cache is None:
            return []
        pattern = os.path.join(glob.escape(in_cache), "snapshots", "*")
    return [each for each in sorted(glob.glob(os.path.join(pattern, "*.json"))) if os.path.isfile(each)]


def _both_ends(path: str) -> bytes:
    with open(path, "rb") as file:
        start = file.read(MEGABYTE)
        file.seek(max(os.path.getsize(path) - MEGABYTE, len(start)))
        return start + file.read(MEGABYTE)


def _writers(data: bytes, module_index: ModuleIndex) -> dict[str, Version]:
    writers: dict[str, Version] = {}
    if b"_version" in data:
        for key, number in _STAMP.findall(data):
            name = module_index.provider_of(key.decode())
            if name in module_index.packages:
                writers.setdefault(str(name), Version(number.decode()))
    return writers
