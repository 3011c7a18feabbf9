"""Find names and keywords that the installed libraries do not have."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches

from pinsmith.base import versions
from pinsmith.base.text import listed
from pinsmith.checks.finding import ERROR, WARNING, Finding, Skipped
from pinsmith.image.snapshot import Package
from pinsmith.knowledge.libraries import ApiChange, Patch, Patcher, config_of, matches
from pinsmith.project.facts import SymbolInfo
from pinsmith.project.lints import order
from pinsmith.project.lints.review import Review, at
from pinsmith.project.script import Call, Reach, Script, Use

UNKNOWN_NAME = "unknown-name"
UNKNOWN_KEYWORD = "unknown-keyword"
_Patches = list[tuple[Patcher, Patch]]


def check(review: Review) -> Iterator[Finding | Skipped]:
    """Check each script's use of the libraries, unless it installs other releases of them first."""
    project = review.project
    patched = {patcher.name: order.patched(project, patcher) for patcher in review.libraries.patchers}
    assigned = _assigned_names(review)
    for script in project.scripts.values():
        if not script.uses:
            continue
        if project.symbols is None:
            reason = "a saved image has no source to read, so only known changes were sought"
            yield Skipped(UNKNOWN_KEYWORD, reason)
        packages = _used_packages(review, script)
        changing = _changing_packages(review, script, packages)
        if changing:  # the libraries take arguments from one another, so a change to one changes all
            reason = f"{script.path} runs with another {listed(changing)} than the image's"
            yield Skipped(UNKNOWN_KEYWORD, reason)
            continue
        patches = _patches(review, script, patched)
        findings = _ScriptCheck(review, packages, assigned, patches).run(script)
        if _is_upgraded(review, script):
            why = "The release that `pip install --upgrade` brings may differ."
            findings = [replace(finding, severity=WARNING, why=why) for finding in findings]
        yield from findings


def _assigned_names(review: Review) -> set[str]:
    """The library names that the project sets itself, as in `trl.SFTTrainer = Mine`."""
    names: set[str] = set()
    for script in review.project.scripts.values():
        names.update(name for name in script.assigned if "." in name)
    return names


def _used_packages(review: Review, script: Script) -> dict[str, Package]:
    """The installed libraries that a script uses. A local module of the same name hides one."""
    used = {use.name.partition(".")[0] for use in script.uses}
    for statement in script.imports:
        if (script.path, statement) in review.project.local:
            used.discard(statement.top)
    installed = review.case.snapshot.packages
    return {name: installed[name] for name in used if name in installed}


def _changing_packages(review: Review, script: Script, used: Collection[str]) -> list[str]:
    installed = review.libraries.libraries.keys() & review.case.snapshot.packages.keys()
    changing = installed & review.will_change(script.path)
    if not changing and script.installs:
        return sorted(used)
    return sorted(changing)


def _is_upgraded(review: Review, script: Script) -> bool:
    libraries = review.libraries.libraries.keys()
    return any(libraries & file.requirements.upgraded for file in review.installers(script.path))


def _patches(review: Review, script: Script, patched: dict[str, set[str]]) -> _Patches:
    """The patches that are in place when the script runs."""
    patches = []
    for patcher in review.libraries.patchers:
        if script.path in patched[patcher.name]:
            for patch in patcher.patches:
                if _is_installed(review, script, patcher, patch):
                    patches.append((patcher, patch))
    return patches


def _is_installed(review: Review, script: Script, patcher: Patcher, patch: Patch) -> bool:
    """Where the release is not known, the newest is assumed."""
    package = review.case.snapshot.packages.get(patcher.name)
    if package is None or not package.version or patcher.name in review.will_change(script.path):
        return "<" not in patch.versions
    return versions.within(package.version, patch.versions)


@dataclass
class _ScriptCheck:
    """Checks one script. A live image's source decides; for a saved image, the table of changes does."""

    review: Review
    packages: dict[str, Package]
    assigned: set[str]
    patches: _Patches

    def run(self, script: Script) -> list[Finding]:
        missing: dict[str, Finding] = {}
        for use in script.uses:
            package = self._package_of(use)
            if package and use.name not in missing:
                finding = self._check_name(use, package)
                if finding:
                    missing[use.name] = finding
        findings = list(missing.values())
        for call in script.calls:
            package = self._package_of(call)
            if package and call.name not in missing:
                findings += self._check_keywords(call, package)
        return findings

    def _package_of(self, use: Use | Call) -> Package | None:
        """None if the author has handled it, with a guard or with a patch of their own."""
        if use.reach.guarded:
            return None
        for name in self.assigned:
            if f"{name}.".startswith(f"{use.name}.") or use.name.startswith(f"{name}."):
                return None
        return self.packages.get(use.name.partition(".")[0])

    def _known_change(self, name: str, keyword: str = "") -> ApiChange | None:
        for change in self.review.libraries.changes:
            package = self.review.case.snapshot.packages.get(change.package)
            if change.covers(name, keyword) and package and versions.within(package.version, change.lacking):
                return change
        return None

    def _symbol(self, name: str) -> SymbolInfo:
        symbols = self.review.project.symbols
        if symbols is not None:
            return symbols.get(name, SymbolInfo())
        if name.count(".") == 1 and self._known_change(name):
            return SymbolInfo(missing=name)
        return SymbolInfo()

    def _check_name(self, use: Use, package: Package) -> Finding | None:
        symbol = self._symbol(use.name)
        if not symbol.missing:
            return None
        module, _, name = symbol.missing.rpartition(".")
        what = f"{package} has no {name}"
        if "." in module:
            what += f" in {module}"
        change = self._known_change(symbol.missing)
        if symbol.elsewhere:
            fix = f"write `from {symbol.elsewhere} import {name}`"
        elif change:
            fix = _replacement(change, name)
        else:
            fix = _did_you_mean(name, symbol.siblings, f"remove it, or install a {package.name} that has it")
        return at(use.place, _finding(UNKNOWN_NAME, use.reach, package, what, "", fix))

    def _check_keywords(self, call: Call, package: Package) -> Iterator[Finding]:
        for keyword in call.keywords:
            if self._library_takes(call, keyword) or self._patch_takes(call, keyword):
                continue
            what = f"{call.last_name} of {package} takes no {keyword}="
            fix = self._keyword_fix(call, keyword)
            droppers = [patcher.name for patcher, patch in self._active_patches(call) if patch.drops]
            if droppers:
                why = f"{droppers[0]} lets the call pass, but the value may have no effect."
                finding = Finding("ignored-keyword", WARNING, (package.name, droppers[0]), what, why, fix)
            else:
                why = "The call raises TypeError."
                finding = _finding(UNKNOWN_KEYWORD, call.reach, package, what, why, fix)
            yield at(call.places[keyword], finding)

    def _library_takes(self, call: Call, keyword: str) -> bool:
        if self.review.project.symbols is None:
            return self._known_change(call.name, keyword) is None
        keywords = self._symbol(call.name).keywords
        return keywords is None or keyword in keywords

    def _config_takes(self, call: Call, keyword: str) -> bool:
        keywords = self._symbol(config_of(call.name)).keywords
        return keywords is not None and keyword in keywords

    def _patch_takes(self, call: Call, keyword: str) -> bool:
        for _, patch in self.patches:
            if matches(call.name, patch.names) and keyword in patch.accepts:
                return True
        if any(patch.forwards for _, patch in self._active_patches(call)):
            return self.review.project.symbols is None or self._config_takes(call, keyword)
        return False

    def _active_patches(self, call: Call) -> _Patches:
        """The patches of this call that have the keyword they need, and so may forward or drop others."""
        active = []
        for patcher, patch in self.patches:
            has_what_it_needs = not patch.needs or patch.needs in call.keywords or call.spreads
            if has_what_it_needs and matches(call.name, patch.names):
                active.append((patcher, patch))
        return active

    def _keyword_fix(self, call: Call, keyword: str) -> str:
        if self._config_takes(call, keyword):
            config = config_of(call.name).rpartition(".")[2]
            return f"pass {keyword} to {config}, and that as args="
        change = self._known_change(call.name, keyword)
        if change:
            return _replacement(change, keyword)
        return _did_you_mean(keyword, self._symbol(call.name).keywords or (), f"remove {keyword}")


def _finding(id: str, reach: Reach, package: Package, what: str, why: str, fix: str) -> Finding:
    severity = WARNING if reach.branch else ERROR
    return Finding(id, severity, (package.name,), what, why, fix, may_still_run=reach.deferred)


def _replacement(change: ApiChange, name: str) -> str:
    return change.instead.replace("{name}", name)


def _did_you_mean(name: str, choices: Collection[str], otherwise: str) -> str:
    closest = get_close_matches(name, sorted(choices), n=1, cutoff=0.8)
    if closest:
        return f"did you mean {closest[0]}?"
    return otherwise
