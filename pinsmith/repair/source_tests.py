"""Judge a release by its source, which is far cheaper than a trial.

1. Find each frame of the traceback in the installed source.
2. The innermost frame that uses the missing name is the asker's. Test whether a release stops asking.
3. For the other suspects, test whether a release has the name. The most exact test goes first.
4. Drop each test that the installed release passes. That release failed, so such a test is blind.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from packaging.version import Version

from pinsmith.diagnosis import confirmation
from pinsmith.diagnosis.blame import Blame
from pinsmith.diagnosis.clues import unique
from pinsmith.diagnosis.messages import Request, RequestKind
from pinsmith.index import contents
from pinsmith.index.contents import Contents
from pinsmith.repair import releases as release_lists
from pinsmith.repair.releases import Releases
from pinsmith.repair.statements import Spot, statements_at
from pinsmith.source.module_index import ModuleIndex
from pinsmith.source.reader import Answer, SourceReader
from pinsmith.source.tree import ModuleTree

_MOST_FRAMES = 12  # the innermost ones
_MOST_NAMESAKES = 4
_NAMED_KINDS = (RequestKind.MODULE, RequestKind.NAME, RequestKind.SIGNATURE)
_COMPILED = (".so", ".pyd")


@dataclass(frozen=True, eq=False)
class SourceTest:
    """A question about a package's releases. The installed release fails it, so one that passes may help."""

    package: str
    test: Callable[[Contents], bool]
    is_of_asker: bool = False  # it tests that the name is not asked for, and not that it is there
    reads_all: bool = False  # it reads every source file, and not only a few

    def passes(self, version: Version, releases: Releases) -> bool | None:
        """Return whether a release passes, or None if its wheel cannot be read."""
        files = releases.contents(self.package, version)
        if files is None or (self.reads_all and files.is_large):
            return None
        try:
            return self.test(files)
        except (OSError, RecursionError):
            return None


def nearest(tests: Sequence[SourceTest], ordered: Sequence[Version], releases: Releases) -> Version | None:
    """Return the first of the releases that passes a test. The tests are of one package."""
    probes = release_lists.samples(ordered)
    cheap = [test for test in tests if not test.reads_all]
    slow = [test for test in tests if test.reads_all]
    if cheap and probes and not _any_passes(cheap, releases, probes[0]):
        releases.open_together(cheap[0].package, probes[1:])
    for group, group_probes in ((cheap, probes), (slow, probes[::2])):
        found = release_lists.nearest(ordered, partial(_any_passes, group, releases), group_probes)
        if found:
            return found
    return None


def all_fail(tests: Sequence[SourceTest], version: Version, releases: Releases) -> bool:
    """Return whether there are tests, and the release is seen to fail each one."""
    return bool(tests) and all(test.passes(version, releases) is False for test in tests)


def wanted_name(request: Request | None) -> str:
    """Return the one word that the asker's source must have. It is empty if there is none."""
    if request is None or request.kind not in _NAMED_KINDS:
        return ""
    if request.name:
        return request.name
    return (request.module or request.holder).removesuffix(".__init__").rpartition(".")[2]


def spots_of(blame: Blame, module_index: ModuleIndex) -> list[Spot]:
    """Step 1. The innermost comes first."""
    spots = []
    for frame in reversed(blame.raised.frames[-_MOST_FRAMES:]):
        package, path = module_index.owner_of(frame.file), module_index.relative(frame.file)
        if package and path and package in module_index.packages:
            statements = statements_at(module_index.source_of(frame.file), frame.source)
            if statements:
                spots.append(Spot(package, path, statements))
    return spots


def of_request(blame: Blame, spots: Sequence[Spot], module_index: ModuleIndex) -> list[SourceTest]:
    """Steps 2 to 4. The image's files are read now, and not later."""
    request, name = blame.request, wanted_name(blame.request)
    # With no provider, the name was asked of a wrong argument, such as None.
    if request is None or not name or not blame.provider:
        return []
    tests = []
    suspects = [blame.provider]
    if not request.module:
        suspects += unique([blame.requirer, *blame.others[:2]])
    asker = next((spot for spot in spots if spot.asks_for(name)), None)
    if asker:
        tests.append(SourceTest(asker.package, partial(_stops_asking, asker, name), is_of_asker=True))
    holders = confirmation.holders(blame, module_index)
    for package in unique(suspects):
        if package in module_index.packages and not (asker and package == asker.package):
            tests += _offers(package, blame, request, holders, spots, module_index)
    installed = {test.package: contents.of_installed(module_index.packages[test.package]) for test in tests}
    return [test for test in tests if not test.test(installed[test.package])]


def lacks_statement(spots: Sequence[Spot]) -> SourceTest:
    """Return a test for a release without the statement of one of these spots, all in one package."""
    return SourceTest(
        spots[0].package, lambda files: any(not spot.is_in(files.read(spot.path)) for spot in spots)
    )


def may_have(package: str, name: str) -> SourceTest:
    """Return a test that fails only if nothing in the release can have the name."""

    def test(files: Contents) -> bool:
        if any(name in path or path.endswith(_COMPILED) for path in files.paths):
            return True
        return _any_matches(_sources(files), rf"\b{re.escape(name)}\b", files)

    return SourceTest(package, test, reads_all=True)


def _any_passes(tests: Sequence[SourceTest], releases: Releases, version: Version) -> bool:
    return any(test.passes(version, releases) for test in tests)


def _offers(
    package: str,
    blame: Blame,
    request: Request,
    holders: Sequence[str],
    spots: Sequence[Spot],
    module_index: ModuleIndex,
) -> Iterator[SourceTest]:
    """Step 3. Python can make names as it runs, so a search of the text backs up the reader."""

    def reader_of(files: Contents) -> SourceReader:
        return SourceReader(ModuleTree.of_contents(files, others=module_index.reader.tree))

    def has_it(files: Contents) -> bool:
        reader = reader_of(files)
        # To trace the bases of a large class takes a second. Most releases do not even have the word.
        modules = [reader.tree.module(name) for name in lineage]
        if lineage and not any(module and request.name in module.text for module in modules):
            return False
        return confirmation.has_request(reader, request, holders) is Answer.YES

    def has_other_signature(files: Contents) -> bool:
        reader, installed = reader_of(files), module_index.reader
        return any(reader.signature(each) not in (None, installed.signature(each)) for each in holders)

    def is_in_its_module(files: Contents) -> bool:
        reader = reader_of(files)
        module = reader.tree.module(request.module)
        is_named = bool(module and re.search(word, module.text))
        return is_named and confirmation.has_request(reader, request, holders) is not Answer.NO

    def is_defined_anywhere(files: Contents) -> bool:
        definition = rf"(?m)(?:def|class) {word}|(?:^ *|\.){word}(?::[^=\n]+| )= "
        return _any_matches(_sources(files), definition, files, request.name)

    word = rf"\b{re.escape(request.name)}\b"
    lineage = _modules_of_lineage(holders, module_index) if request.kind is RequestKind.NAME else ()
    if request.kind is RequestKind.SIGNATURE and not request.name:
        if blame.is_override or not blame.by_user:  # or the user has only left out an argument
            yield SourceTest(package, has_other_signature)
        return
    yield SourceTest(package, has_it)
    if request.kind is RequestKind.SIGNATURE:
        called = [spot.path for spot in spots if spot.package == package]
        yield SourceTest(package, partial(_any_matches, called, word))  # a decorator may take the keyword
    elif request.name and request.module:
        yield SourceTest(package, is_in_its_module)
    elif request.name and package in blame.names and (blame.is_override or not blame.by_user):
        yield SourceTest(package, is_defined_anywhere, reads_all=True)


def _modules_of_lineage(classes: Sequence[str], module_index: ModuleIndex) -> tuple[str, ...]:
    """Return the modules that define these classes and their bases."""
    names = [name for each in classes for name in (each, *module_index.reader.bases(each))]
    return unique(name.rpartition(".")[0] for name in names)


def _stops_asking(spot: Spot, name: str, files: Contents) -> bool:
    """The code may only have moved: to a file of the same name, or else anywhere."""
    if not files.read(spot.path):
        return not files.is_large and not _any_matches(
            _sources(files), rf"\b{re.escape(name)}\b", files, name
        )
    file_name = os.path.basename(spot.path)
    paths = [spot.path]
    if file_name != "__init__.py":
        paths += [path for path in _sources(files) if path.endswith(f"/{file_name}")][:_MOST_NAMESAKES]
    return not any(spot.still_asks_for(name, files.read(path)) for path in unique(paths))


def _sources(files: Contents) -> list[str]:
    return [path for path in files.paths if path.endswith((".py", ".pyi")) and "/tests/" not in path]


def _any_matches(paths: Sequence[str], pattern: str, files: Contents, word: str = "") -> bool:
    """`word` is in every match. To look for it first is much quicker."""
    return any(word in text and re.search(pattern, text) for text in map(files.read, paths))
