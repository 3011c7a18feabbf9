"""Which of the project's uses of its libraries are broken.

1. Leave out a use that is guarded, of the project's own code, or of a release that is about to be replaced.
2. Ask the library's source. An answer of the real objects, if they were asked, comes before that.
3. Leave out a missing name that the project or a library sets, and a keyword that a patcher adds.
4. Work out whether the job reaches each use that is left.

"Yes" and "unsure" are kept for the next start on the same image. "No" is always worked out again.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from pinsmith.base import versions
from pinsmith.base.errors import BadInput
from pinsmith.image.snapshot import Package
from pinsmith.knowledge.job import Use, UseKind
from pinsmith.knowledge.libraries import Patch, Patcher, config_of, matches
from pinsmith.project import code, files
from pinsmith.project.cache import Cache
from pinsmith.project.lints import order
from pinsmith.project.lints.review import Review
from pinsmith.project.script import CERTAIN, Reach, Script, Site
from pinsmith.source import verdict
from pinsmith.source.reader import Answer, Lookup, SourceReader
from pinsmith.source.tree import ModuleTree

UNKNOWN_NAME = "unknown-name"
UNKNOWN_KEYWORD = "unknown-keyword"
OLD_OVERRIDE = "old-override"
IGNORED_KEYWORD = "ignored-keyword"
_WORKS, _TO_ASK, _NOT_KNOWN = "works", "to ask", "not known"  # what is kept of a verdict


class Broken(NamedTuple):
    """A use that fails, at one place."""

    site: Site
    lookup: Lookup
    package: Package
    reach: Reach  # with that of its file and its function
    dropped_by: str = ""  # a patcher that lets the call pass, and throws the keyword away

    @property
    def id(self) -> str:
        """The id of its finding."""
        if self.dropped_by:
            return IGNORED_KEYWORD
        if self.lookup.missing:
            return UNKNOWN_NAME
        return OLD_OVERRIDE if self.site.use.kind is UseKind.OVERRIDE else UNKNOWN_KEYWORD

    @property
    def is_reached(self) -> bool:
        """Whether the job meets it, as far as the code tells."""
        return not (self.reach.guarded or self.reach.branch or self.dropped_by)


class Uses:
    """The verdicts on one project in one image."""

    def __init__(self, review: Review) -> None:
        self._review = review
        self._project = review.project
        self._snapshot = review.case.snapshot
        self._lookups: dict[Use, Lookup] = dict(self._project.answers)
        self.versions = {name: package.version or "" for name, package in self._snapshot.packages.items()}
        self.unchecked: dict[str, set[str]] = {}  # script -> the packages that it gets in another release

    @cached_property
    def reader(self) -> SourceReader:
        """The source of the image, or of the wheels that the project will get."""
        return self._project.reader or SourceReader(ModuleTree.of_image(self._snapshot))

    @cached_property
    def sites(self) -> dict[Use, list[tuple[Script, Site]]]:
        """Step 1: each use that is judged, with at least one place in each script that has it."""
        found: dict[Use, list[tuple[Script, Site]]] = defaultdict(list)
        for script in self._project.scripts.values():
            if self._review.running.files[script.path].guarded:
                continue
            tops = self._judged_modules(script)
            for site in script.sites:
                if not site.reach.guarded and site.use.top in tops:
                    found[site.use].append((script, site))
        return found

    @cached_property
    def broken(self) -> list[Broken]:
        """Every use that fails, in the order of the files."""
        found = []
        for use in self.sites:
            lookup = self._look_up(use)
            if lookup.answer is not Answer.NO or self._is_supplied(use, lookup):
                continue
            for script, site in self.all_sites(use):
                package = self.package_of(lookup.missing or use.name)
                dropped_by = self._patcher_that_takes(script, site) if not lookup.missing else None
                if package and dropped_by != "":
                    found.append(Broken(site, lookup, package, self.reach_of(script, site), dropped_by or ""))
        self._project.has_questions = any(self._kept.get(_key(use)) == _TO_ASK for use in self.sites)
        self._kept.save()
        return found

    def all_sites(self, use: Use) -> Iterator[tuple[Script, Site]]:
        """Yield every place of a use that is judged."""
        for path in dict.fromkeys(script.path for script, _ in self.sites.get(use, ())):
            script = self._project.scripts[path]
            for site in code.all_sites(script, self._review.libraries):
                if site.use == use and not site.reach.guarded:
                    yield script, site

    def record(self, answers: Mapping[Use, Lookup]) -> None:
        """Take the answers of the real objects. Where they are unsure, the source's stay."""
        for use, lookup in answers.items():
            self._look_up(use)
            if lookup.answer is not Answer.UNSURE:
                self._project.answers[use] = self._lookups[use] = lookup
            if lookup.answer is not Answer.NO and self._kept.get(_key(use)) == _TO_ASK:
                self._kept.put(_key(use), _NOT_KNOWN)
        self._project.was_asked = True
        self._kept.save()

    def package_of(self, dotted: str) -> Package | None:
        """Return the installed package that has a name, or would have it."""
        return self._snapshot.packages.get(self._review.providers.installed_for(dotted) or "")

    def reach_of(self, script: Script, site: Site) -> Reach:
        """Step 4. A function that nothing is seen to call counts as a branch."""
        reach = site.reach.within(self._review.running.files[script.path])
        is_file_sure = self._review.running.files[script.path] == CERTAIN
        if not is_file_sure or (site.scope and site.scope not in self._live_scopes):
            return reach._replace(branch=True)
        if site.use.kind is UseKind.OVERRIDE or self._review.extends_path:
            return reach._replace(deferred=True)
        return reach

    def _local_modules(self, script: Script) -> set[str]:
        return {each.top for each in script.imports if (script.path, each) in self._project.local} - {""}

    def _outside_modules(self, script: Script) -> set[str]:
        return {each.top for each in script.imports} - self._local_modules(script) - {""}

    def _judged_modules(self, script: Script) -> set[str]:
        review = self._review
        packages = {}
        for top in self._outside_modules(script):
            package = self._installed[top]
            if package:
                packages[top] = package.name
        changing = review.will_change(script.path) & self._snapshot.packages.keys()
        if script.installs or review.runs_pip:
            changing = set(packages.values())
        if not changing:
            return set(packages)
        # Libraries take arguments from one another, so a change to one changes those that need it.
        tops = {top for top, name in packages.items() if changing.isdisjoint(self._with_dependencies[name])}
        if tops != packages.keys():
            self.unchecked[script.path] = changing
        return tops

    @cached_property
    def _installed(self) -> Mapping[str, Package | None]:
        """The package of each imported module. To look for a local one would read every RECORD."""
        scripts = self._project.scripts.values()
        tops = {top for script in scripts for top in self._outside_modules(script)}
        used = {site.use.top for script in scripts for site in script.sites}
        absent = self._project.absent or ()
        return {top: self.package_of(top) if top in used and top not in absent else None for top in tops}

    @cached_property
    def _with_dependencies(self) -> Mapping[str, set[str]]:
        """For each used package: itself, what it needs, and the libraries that may be tied to it."""
        graph, tied = self._review.case.graph, self._review.libraries.libraries.keys()
        related = {}
        for package in filter(None, self._installed.values()):
            names = {package.name, *(each.name for each in graph.dependencies(package.name))}
            related[package.name] = names | tied if package.name in tied else names
        return related

    def _look_up(self, use: Use) -> Lookup:
        if use in self._lookups:
            return self._lookups[use]
        if self._kept.get(_key(use)):
            return verdict.UNSURE
        lookup = self._lookups[use] = verdict.judge(use, self.reader, self.versions)
        if lookup.answer is Answer.UNSURE and verdict.may_ask_objects(use, self.reader):
            self._kept.put(_key(use), _TO_ASK)
        elif lookup.answer is not Answer.NO and not self._is_editable(use):
            self._kept.put(_key(use), _WORKS if lookup.answer is Answer.YES else _NOT_KNOWN)
        return lookup

    def _is_editable(self, use: Use) -> bool:
        package = self._installed[use.top]
        return package is not None and package.editable

    @cached_property
    def _kept(self) -> Cache:
        """The time of a package's metadata changes with every install of it."""
        times = []
        for package in self._snapshot.packages.values():
            with suppress(OSError):
                times.append(os.stat(os.path.join(package.location or "", package.info or "")).st_mtime_ns)
        python = self._snapshot.python
        is_live = not self._snapshot.origin and not self._project.reader
        return Cache(python.executable, python.path, self.versions, times, is_kept=is_live)

    def _is_supplied(self, use: Use, lookup: Lookup) -> bool:
        """Step 3."""
        wanted = (lookup.missing or use.name).replace("()", "")
        last = wanted.rpartition(".")[2]
        for name in self._patched:
            if "." in name and (f"{name}.".startswith(f"{wanted}.") or wanted.startswith(f"{name}.")):
                return True
            if name.rpartition(".")[2] == last and (lookup.missing or "." in name):
                return True
        if use.top in self._modules_on_its_path:
            return True
        if not lookup.missing or lookup.needs or use.kind is UseKind.MODULE:
            return False
        others = [] if self._project.reader else self._built_on(use.top)  # each wheel would be a download
        holder = wanted.split(".")[-2]
        return self.reader.is_set_by(holder, last, use.top, others)

    def _built_on(self, top: str) -> list[str]:
        """The imported libraries that name this one in their metadata, and so may add to it."""
        library = self._installed[top]
        found = []
        for other, package in self._installed.items():
            if library and package and library.name in map(versions.name_in, package.requires or ()):
                found.append(other)
        return found

    @cached_property
    def _patched(self) -> set[str]:
        scripts = self._project.scripts.values()
        return {name for script in scripts for name in (*script.patched, *script.assigned)}

    @cached_property
    def _modules_on_its_path(self) -> set[str]:
        """A project that changes `sys.path` may bring its own copy of a library."""
        modules: set[str] = set()
        if self._review.extends_path:
            with suppress(BadInput):
                list(files.walk(self._project.root, modules))
        return modules

    def _patcher_that_takes(self, script: Script, site: Site) -> str | None:
        """An empty name if the keyword works, the patcher's if it is dropped, and None if it still fails."""
        use = site.use
        if use.kind is not UseKind.KEYWORD:
            return None
        calls = [call for call in script.calls if call.places.get(use.word) == site.place]
        dropper = None
        for patcher, patch in self._patches(script):
            if not matches(use.name, patch.names):
                continue
            if use.word in patch.accepts:
                return ""
            if patch.needs and not any(patch.needs in call.keywords or call.spreads for call in calls):
                continue
            if patch.forwards and self.reader.takes(config_of(use.name), use.word) is not Answer.NO:
                return ""
            if patch.drops:
                dropper = patcher.name
        return dropper

    def _patches(self, script: Script) -> Iterator[tuple[Patcher, Patch]]:
        """The patches that are in place when the script runs. An unknown release counts as the newest."""
        for patcher in self._review.libraries.patchers:
            if script.path not in order.patched(self._project, patcher):
                continue
            version = self.versions.get(patcher.name)
            if patcher.name in self._review.will_change(script.path):
                version = None
            for patch in patcher.patches:
                if versions.within(version, patch.versions) if version else "<" not in patch.versions:
                    yield patcher, patch

    @cached_property
    def _live_scopes(self) -> set[str]:
        """The functions and methods that running code mentions under no condition, by their bare names."""
        mentions: dict[str, set[str]] = defaultdict(set)
        hooks = set()  # methods that Python or a base class calls
        for script in self._project.scripts.values():
            if self._review.running.files[script.path] != CERTAIN:
                continue
            local = self._local_modules(script)
            for scope, names in script.mentions.items():
                mentions[scope] |= set()
                for name in names.split():
                    top, _, rest = name.partition(".")
                    mentions[scope].update(rest.split(".") if rest and top in local else [name])
            has_overrides = any(site.use.kind is UseKind.OVERRIDE for site in script.sites)
            for site in code.all_sites(script, self._review.libraries) if has_overrides else ():
                if site.use.kind is UseKind.OVERRIDE and self.reader.has_name(site.use.name) is Answer.YES:
                    hooks.add(f"{site.scope}.{site.use.name.rpartition('.')[2]}")

        live: set[str] = set()
        mentioned: set[str] = set()
        newly_live = [""]
        while newly_live:
            live.update(newly_live)
            mentioned.update(*(mentions[scope] for scope in newly_live))
            newly_live = []
            for scope in mentions.keys() - live:
                owner, _, name = scope.rpartition(".")
                is_method_called = f".{name}" in mentioned or scope in hooks or name.startswith("__")
                if (name in mentioned or (owner and is_method_called)) and (not owner or owner in mentioned):
                    newly_live.append(scope)
        return live


def _key(use: Use) -> str:
    return f"{use.kind.value} {use[1:]}"
