"""Choose releases with which all the project's uses work, by reading their wheels. Nothing is installed.

For each use that fails with the releases chosen so far:

1. Suspect the package of the name. For a class, suspect the packages of its bases too.
2. If the newest release fits, go up. Otherwise go back, in growing strides, until one fits.
3. Halve the last stride, to find the fitting release that is nearest to the installed one.

A move can break a use that worked, so this is repeated until nothing changes.
This is for before the start. The releases for a failure come from `candidates.py`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.base.progress import report_detail
from pinsmith.base.urls import file_name
from pinsmith.index.catalog import Release
from pinsmith.index.session import IndexSession
from pinsmith.knowledge import libraries
from pinsmith.knowledge.job import Use, UseKind
from pinsmith.repair.releases import Releases, nearest, samples
from pinsmith.source import verdict
from pinsmith.source.reader import Answer, SourceReader
from pinsmith.source.tree import ModuleTree

_LONGEST_STRIDE = 12  # releases; a name that lived for fewer may be missed
_MOST_ROUNDS = 3
_MOST_READERS = 16  # each holds its wheels


@dataclass
class Choice:
    """The releases that must take the place of the installed ones, and the uses that none of them cures."""

    releases: dict[str, Release] = field(default_factory=dict)
    reasons: dict[str, Use] = field(default_factory=dict)  # the use that moves each package furthest
    unfit: dict[Use, str] = field(default_factory=dict)  # with the reason, as a clause
    unread: list[Use] = field(default_factory=list)  # no source can tell of these


class ReleaseFinder:
    """Searches the releases on the index. `tree` and `installed` describe the image that the uses fail in."""

    def __init__(
        self,
        tree: ModuleTree,
        installed: Mapping[str, str],
        package_of: Callable[[str], str | None],
        index_session: IndexSession,
        kept: Collection[str] = (),
        may_add: bool = False,
    ) -> None:
        self._tree = tree
        self._installed = installed  # the version of each package
        self._package_of = package_of  # takes a dotted name
        self._session = index_session
        self._kept = kept  # packages that may not move
        self._may_add = may_add  # the caller adds the package that a release hands a name on from
        self._releases = Releases(index_session)
        self._reader = lru_cache(_MOST_READERS)(self._reader_with)

    def choose(self, broken: Sequence[Use], working: Sequence[Use] = ()) -> Choice:
        """Return releases with which the broken uses work, and the working ones still do."""
        choice = Choice()
        cured: set[Use] = set()
        for _ in range(_MOST_ROUNDS):
            before = dict(choice.releases)
            for use in (*broken, *working):
                if use in choice.unfit or use in choice.unread:
                    continue
                answer = self.answer(use, choice.releases) if choice.releases else Answer.UNSURE
                is_in_doubt = answer is Answer.UNSURE and use in broken and use not in cured
                if answer is Answer.NO or (is_in_doubt and not self._is_listed(use, choice)):
                    self._move_for(use, choice)
                cured.add(use)
            if choice.releases == before:
                break
        return choice

    def requirement(self, release: Release) -> str:
        """Return the range of releases that starts at a chosen one, and leads away from the installed one."""
        operator = "<=" if self.goes_back(release) else ">="
        return f"{release.name}{operator}{release.version}"

    def goes_back(self, release: Release) -> bool:
        """Tell whether a release is older than the installed one."""
        return release.version < self.version_of(release.name)

    def answer(self, use: Use, releases: Mapping[str, Release]) -> Answer:
        """Tell whether a use works with these releases in place of the installed ones."""
        in_use = {**self._installed, **{name: str(release.version) for name, release in releases.items()}}
        reader = self._reader(tuple(releases.values()))
        answer, missing, needs = verdict.judge(use, reader, in_use)
        if needs and self._may_add and reader.mentions(missing.rpartition(".")[2], use.top):
            return Answer.YES
        if answer is Answer.UNSURE and libraries.load().change_for(use, self._installed):
            return Answer.YES  # the table knows that these releases have it
        return answer

    def _is_listed(self, use: Use, choice: Choice) -> bool:
        """Whether a lazy module of a chosen release lists the name. Proof may lie much further back."""
        if not self._may_add or not choice.releases or use.kind is not UseKind.NAME:
            return False
        holder, _, name = use.name.rpartition(".")
        try:
            module = self._reader(tuple(choice.releases.values())).tree.module(holder)
        except OSError:
            return False
        return module is not None and module.quotes(name)

    def _move_for(self, use: Use, choice: Choice) -> None:
        suspects = self._suspects(use)
        movable = [name for name in suspects if name not in self._kept]
        is_readable = self.answer(use, choice.releases) is Answer.NO
        # A release that is seen to have it comes before one that only mentions it.
        for fits in (self._has, self._may_have) if is_readable else (self._has,):
            for name in movable:
                release = self._nearest(use, name, self._session.catalog.installable(name), choice, fits)
                if release:
                    choice.releases[name], choice.reasons[name] = release, use
                    return
        if not movable:
            choice.unfit[use] = f"the image's {' and '.join(suspects[:1])} is kept"
            return
        reason = self._only_for_other_python(use, movable[0], choice)
        if reason or is_readable:
            choice.unfit[use] = reason or self._why_none(movable[0], choice)
        else:
            choice.unread.append(use)

    def _suspects(self, use: Use) -> list[str]:
        """Step 1."""
        change = libraries.load().change_for(use, self._installed)
        names = [change.package if change else None, self._package_of(use.name)]
        reader = self._reader(())
        for dotted in (use.name, use.name.rpartition(".")[0].removesuffix("()")):
            names += map(self._package_of, reader.bases(dotted))
        return [name for name in dict.fromkeys(names) if name and name in self._installed]

    def _has(self, use: Use, releases: Mapping[str, Release]) -> bool:
        return self.answer(use, releases) is Answer.YES

    def _may_have(self, use: Use, releases: Mapping[str, Release]) -> bool:
        """A release that takes any keyword must at least know this one, or a typo would move it."""
        if self.answer(use, releases) is Answer.NO or use.kind is UseKind.OVERRIDE:
            return False
        word = use.word or use.name.rpartition(".")[2]
        return self._reader(tuple(releases.values())).mentions(word, use.top)

    def _nearest(
        self,
        use: Use,
        name: str,
        releases: Sequence[Release],
        choice: Choice,
        fits: Callable[[Use, Mapping[str, Release]], bool],
    ) -> Release | None:
        """Steps 2 and 3. A package that has moved one way goes on only that way."""

        by_version = {release.version: release for release in releases}

        def is_fit(version: Version) -> bool:
            report_detail(f"{name} {version}")
            return fits(use, {**choice.releases, name: by_version[version]})

        installed = self.version_of(name)
        now = choice.releases[name].version if name in choice.releases else installed
        newer = sorted(version for version in by_version if version > now >= installed)
        older = sorted((version for version in by_version if version < now <= installed), reverse=True)
        found = nearest(newer, is_fit, newer[-1:])
        if older and not found:
            probes = {*samples(older), *older[::_LONGEST_STRIDE]}
            found = nearest(older, is_fit, sorted(probes, reverse=True))
        return by_version[found] if found else None

    def _only_for_other_python(self, use: Use, name: str, choice: Choice) -> str:
        others = self._releases.for_other_pythons(name)
        too_old = [release for release in others if release.version < self.version_of(name)]
        release = self._nearest(use, name, too_old, choice, self._has)
        if release is None:
            return ""
        reason = f"{name} {release.version} is the last that fits, and it has no wheel for this Python"
        python = newest_python(release)
        return f"{reason}; it has one for Python {python}" if python else reason

    def _why_none(self, name: str, choice: Choice) -> str:
        if name in choice.reasons:
            return f"no release of {name} fits both that and {_words(choice.reasons[name])}"
        if not self._session.catalog.installable(name):
            return f"the index shows no wheel of {name} for this Python"
        return f"no other release of {name} fits either"

    def version_of(self, name: str) -> Version:
        """Return the installed version of a package."""
        return versions.version(versions.split_label(self._installed[name])[0]) or Version("0")

    def _reader_with(self, releases: tuple[Release, ...]) -> SourceReader:
        files = [self._releases.contents(release.name, release.version) for release in releases]
        if None in files:
            return SourceReader(ModuleTree.of_contents())
        return SourceReader(ModuleTree.of_contents(*filter(None, files), others=self._tree))


def newest_python(release: Release) -> str:
    """Return the newest Python that a release has a compiled wheel for. It is empty if there is none."""
    minors = re.findall(r"-cp3(\d+)-", " ".join(file_name(wheel.url) for wheel in release.wheels))
    return f"3.{max(map(int, minors))}" if minors else ""


def _words(use: Use) -> str:
    return f"{use.word}= of {use.name}" if use.kind is UseKind.KEYWORD else use.name
