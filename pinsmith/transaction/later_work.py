"""What others did to the image after a transaction began. Undo and recovery both look here first.

Standard library only.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from pinsmith.base.text import normalise, read
from pinsmith.image import collector, records
from pinsmith.image.records import Entry
from pinsmith.transaction import ownership
from pinsmith.transaction.filesystem import is_bytecode, is_file
from pinsmith.transaction.journal import OWN_FILES, Replacement, StoredJournal, name_of, relative

_NAME = re.compile(r"[\w.-]*")


@dataclass(frozen=True)
class Installed:
    """A package that is in the image now."""

    name: str
    version: str
    info: str  # its .dist-info or .egg-info, as the journal would spell it
    requires: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def fingerprint(site: str, info: str) -> str:
    """A hash that tells one installed copy of a package from any other."""
    record = read(os.path.join(site, info, "RECORD"))
    return hashlib.sha256(f"{info}\n{record}".encode()).hexdigest()


class LaterWork:
    """Compares the image with a journal. Each answer is worked out once, so ask before moving any file."""

    def __init__(self, stored: StoredJournal, prefix: str) -> None:
        self.stored, self._journal, self._prefix = stored, stored.journal, prefix
        self._changes = {package.name: package for package in self._journal.packages}

    @cached_property
    def installed(self) -> list[Installed]:
        """Every package in the folders that the transaction could change."""
        folders = [self.stored.in_image(folder) for folder in self._journal.installed or ["."]]
        packages = []
        for row in collector.packages(folders):
            info = relative(os.path.join(row["location"], row["info"]), self.stored.site)
            packages.append(Installed(name_of(info), row["version"], info, tuple(row.get("requires", ()))))
        return packages

    @cached_property
    def newcomers(self) -> list[Installed]:
        """The packages that somebody else installed since."""
        return [package for package in self.installed if self._is_newcomer(package)]

    @cached_property
    def taken_over(self) -> set[str]:
        """The transaction's packages that somebody else has since installed again, or removed."""
        present = {package.name for package in self.installed}
        removed = {name for name in self.stored.new_records.values() if name not in present}
        reinstalled = {package.name for package in self.newcomers} & self._changes.keys()
        return reinstalled | set(filter(self._has_arrived, removed))

    @cached_property
    def newcomers_files(self) -> dict[str, Installed]:
        """The journal's paths that a newcomer owns too."""
        paths = {*self._journal.incoming, *self._journal.outgoing}
        owners = {}
        for package in self.newcomers:
            for path in paths.intersection(self.files_of(package.info)):
                owners[path] = package
        return owners

    @cached_property
    def placed(self) -> set[str]:
        """The journal's paths that hold another file than the one from before the transaction."""
        stored = self.stored
        paths = {*self._journal.incoming, *self._journal.outgoing}
        emptied = (path for path in paths if not stored.is_outgoing(path) or stored.is_set_aside(path))
        return {path for path in emptied if is_file(stored.in_image(path))}

    @cached_property
    def edited(self) -> set[str]:
        """Those of `placed` that hold something which neither pinsmith nor a newcomer's installer wrote."""
        candidates = self.placed - self.newcomers_files.keys() - set(OWN_FILES)
        candidates = {path for path in candidates if not is_bytecode(path)}
        added = candidates.difference(self._journal.incoming)
        digests = self._journal.digests or self._digests_in_records()
        paths = {self.stored.in_image(path): path for path in candidates if digests.get(path)}
        broken = records.broken_paths(Entry(file, digests[path]) for file, path in paths.items())
        return added | {paths[file] for file in broken}

    @cached_property
    def old_files(self) -> dict[str, list[str]]:
        """Each .dist-info from before the transaction -> the outgoing files that it owned."""
        journal = self._journal
        if journal.installed is not None:
            return {info: [journal.outgoing[n] for n in numbers] for info, numbers in journal.claims.items()}
        old_records = (path for path in journal.outgoing if path.endswith(".dist-info/RECORD"))
        return {os.path.dirname(path): self._files_in_old_record(path) for path in old_records}

    def files_of(self, info: str) -> list[str]:
        """The files of an installed package, as the journal would spell them."""
        entries = ownership.files_of(self.stored.in_image(info), self._prefix)
        return [relative(entry.path, self.stored.site) for entry in entries]

    def is_whole(self, record: str) -> bool:
        """Whether the new package that has this RECORD is in the image, with all its files."""
        if record not in self.placed or self.stored.new_records[record] in self.taken_over:
            return False
        files = (path for path in self.files_of(os.path.dirname(record)) if not is_bytecode(path))
        return all(is_file(self.stored.in_image(path)) for path in files)

    def _is_newcomer(self, package: Installed) -> bool:
        stored, record = self.stored, f"{package.info}/RECORD"
        has_record = is_file(stored.in_image(record))
        if has_record and stored.is_outgoing(record) and not stored.is_set_aside(record):
            return False  # the old copy, still there or there again
        if record in stored.new_records:
            return has_record and not self._is_our_copy(package.info, self._changes[package.name])
        if stored.is_outgoing(record):
            return has_record  # the old version, from another installer
        return not self._was_there_before(package.info)

    def _is_our_copy(self, info: str, change: Replacement) -> bool:
        if self._journal.installed is None:  # only the installer's name can tell
            installer = read(self.stored.in_image(f"{info}/INSTALLER")) or "uv"
            return installer.strip() == "uv"
        return self._has_arrived(change.name) and fingerprint(self.stored.site, info) == change.record

    def _has_arrived(self, name: str) -> bool:
        """Whether the new package is known to have been moved in."""
        is_tracked = self._journal.installed is not None
        return is_tracked and not os.path.lexists(self.stored.parked_record(name))

    def _was_there_before(self, info: str) -> bool:
        folder, name = os.path.split(info)
        if self._journal.installed is not None:
            return name in self._journal.installed[folder or "."]
        if any(path == info or path.startswith(f"{info}/") for path in self._old_metadata):
            return True
        if name_of(info) in self._changes:  # every older copy of it was outgoing
            return False
        written = os.stat(os.path.join(self.stored.folder, collector.JOURNAL)).st_mtime
        return os.lstat(self.stored.in_image(info)).st_mtime <= written

    @cached_property
    def _old_metadata(self) -> list[str]:
        return [path for path in self._journal.outgoing if ".egg-info" in path or ".dist-info" in path]

    def _digests_in_records(self) -> dict[str, str]:
        """For a journal without digests. A file that two of the new packages ship could be either's."""
        digests: dict[str, str] = {}
        for record in self.stored.new_records.keys() & self.placed:
            for entry in ownership.files_of(self.stored.in_image(os.path.dirname(record)), self._prefix):
                path = relative(entry.path, self.stored.site)
                digests[path] = "" if path in digests else entry.digest
        return digests

    def _files_in_old_record(self, record: str) -> list[str]:
        """For a journal without claims."""
        stored, info = self.stored, os.path.dirname(record)
        text = read(self.old_copy_of(record)) or ""
        location = os.path.dirname(stored.in_image(info))
        paths = {relative(entry.path, stored.site) for entry in records.parse(text, location, self._prefix)}
        paths.update(path for path in self._old_metadata if path.startswith(f"{info}/"))
        return list(filter(stored.is_outgoing, paths))

    def old_copy_of(self, path: str) -> str:
        """Where an outgoing file is now."""
        return self.stored.backup_of(path) if self.stored.is_set_aside(path) else self.stored.in_image(path)

    def owners_of(self, paths: Iterable[str]) -> list[str]:
        """The new packages that have these files. A file that none of them has stands for itself."""
        unclaimed, names = set(paths), []
        for record, name in self.stored.new_records.items():
            if unclaimed and (own := unclaimed.intersection(self.files_of(os.path.dirname(record)))):
                names.append(name)
                unclaimed -= own
        return sorted(names) + sorted(map(self.stored.in_image, unclaimed))


def needing_the_new(later: LaterWork, markers: Mapping[str, str]) -> Iterator[str]:
    """Say which newcomers need a version that the transaction installed."""
    changes = {c.name: c for c in later.stored.journal.packages if c.name not in later.taken_over}
    for newcomer in later.newcomers:
        for line in newcomer.requires:
            change = changes.get(_name_in(line))
            if change and _only_first_meets(line, change.after, change.before, markers):
                yield f"{newcomer}, which was installed later, needs {_without_marker(line)}"


def missed_by_the_old(later: LaterWork, markers: Mapping[str, str]) -> Iterator[str]:
    """Say which old packages need something that has since been changed or removed."""
    journal = later.stored.journal
    now = {package.name: package.version for package in later.installed}
    before = {
        name_of(info): _version_in(info) for infos in (journal.installed or {}).values() for info in infos
    }
    for change in journal.packages:
        before.pop(change.name, None)
    for info, line in _old_requirements(later):
        name = _name_in(line)
        if name in before and _only_first_meets(line, before[name], now.get(name), markers):
            old = f"{name_of(info)} {_version_in(info)}"
            yield f"{old} needs {_without_marker(line)}, and {name} was changed or removed later"


def _old_requirements(later: LaterWork) -> Iterator[tuple[str, str]]:
    for info in later.old_files:
        metadata = f"{info}/METADATA"
        if later.stored.is_set_aside(metadata):
            for line in collector.headers(later.stored.backup_of(metadata)).get("requires-dist", []):
                yield info, line


def _name_in(line: str) -> str:
    match = _NAME.match(line)
    return normalise(match[0] if match else "")


def _version_in(info: str) -> str:
    return info.rpartition(".")[0].partition("-")[2].partition("-")[0]


def _without_marker(line: str) -> str:
    return line.partition(";")[0].strip()


def _only_first_meets(line: str, first: str | None, second: str | None, markers: Mapping[str, str]) -> bool:
    """Whether the first version meets the requirement, and the second does not. None is no package."""
    if first is None or first == second:
        return False
    try:
        from packaging.requirements import Requirement

        requirement = Requirement(line)
        if requirement.marker and not requirement.marker.evaluate({**markers, "extra": ""}):
            return False
        accepts = requirement.specifier.contains
        return accepts(first, prereleases=True) and not (second and accepts(second, prereleases=True))
    except ImportError:  # packaging itself may be half replaced, so take the careful side
        return "extra" not in line.partition(";")[2]
    except ValueError:
        return False
