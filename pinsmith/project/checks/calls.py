"""Names and keywords that the installed libraries do not have."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches

from pinsmith.base import versions
from pinsmith.base.text import listed
from pinsmith.checks.finding import ERROR, WARNING, Finding, Skipped
from pinsmith.image.snapshot import Package
from pinsmith.knowledge import libraries
from pinsmith.knowledge.libraries import ApiChange, Patch, Patcher, matches
from pinsmith.modules.api import SymbolInfo, config_of
from pinsmith.project.checks import order
from pinsmith.project.checks.review import Review, at
from pinsmith.project.script import Call, Reach, Script, Use

UNKNOWN_NAME, UNKNOWN_KEYWORD = "unknown-name", "unknown-keyword"
_Patches = list[tuple[Patcher, Patch]]


def check(review: Review) -> Iterator[Finding | Skipped]:
    known, project = libraries.load(), review.project
    patched = {patcher.name: order.patched(project, patcher) for patcher in known.patchers}
    assigned = {name for script in project.scripts.values() for name in script.assigned if "." in name}
    for script in project.scripts.values():
        if not script.uses:
            continue
        if project.offers is None:
            yield Skipped(
                UNKNOWN_KEYWORD, "a saved image has no source to read, so only known changes were sought"
            )
        packages, changing = _packages(review, script)
        if changing:
            yield Skipped(
                UNKNOWN_KEYWORD, f"{script.path} runs with another {listed(changing)} than the image's"
            )
        patches = [
            (patcher, patch)
            for patcher in known.patchers
            if script.path in patched[patcher.name]
            for patch in patcher.patches
            if _is_installed(review, script, patcher, patch)
        ]
        is_upgraded = any(
            known.libraries.keys() & each.requirements.upgraded for each in review.installers(script.path)
        )
        for finding in _findings(review, script, packages, assigned, patches):
            why = "The release that `pip install --upgrade` brings may differ."
            yield replace(finding, severity=WARNING, why=why) if is_upgraded else finding


def _findings(
    review: Review, script: Script, packages: dict[str, Package], assigned: set[str], patches: _Patches
) -> Iterator[Finding]:
    missing: set[str] = set()
    for use in script.uses:
        package = _package_of(use, packages, assigned)
        if package and use.name not in missing and (finding := _name(review, use, package)):
            missing.add(use.name)
            yield finding
    for call in script.calls:
        if (package := _package_of(call, packages, assigned)) and call.name not in missing:
            yield from _keywords(review, call, package, patches)


def _packages(review: Review, script: Script) -> tuple[dict[str, Package], list[str]]:
    """The libraries that it uses as they are installed, and those that it replaces first."""
    installed, known = review.case.snapshot.packages, libraries.load().libraries
    own = {
        each.module.partition(".")[0]
        for each in script.imports
        if (script.path, each) in review.project.local
    }
    used = {use.name.partition(".")[0] for use in script.uses} & installed.keys() - own
    # They take arguments from one another, so a change to one changes all.
    changing = sorted(
        known.keys() & installed.keys() & review.will_change(script.path) or (used if script.installs else ())
    )
    return ({}, changing) if changing else ({name: installed[name] for name in used}, [])


def _is_installed(review: Review, script: Script, patcher: Patcher, patch: Patch) -> bool:
    """Where the release is not known, the newest is assumed."""
    package = review.case.snapshot.packages.get(patcher.name)
    if package is None or not package.version or patcher.name in review.will_change(script.path):
        return "<" not in patch.versions
    return versions.within(package.version, patch.versions)


def _package_of(use: Use | Call, packages: dict[str, Package], assigned: set[str]) -> Package | None:
    """None if the author has seen to it, with a guard or a patch of their own."""
    if use.reach.guarded or any(
        f"{name}.".startswith(f"{use.name}.") or use.name.startswith(f"{name}.") for name in assigned
    ):
        return None
    return packages.get(use.name.partition(".")[0])


def _severity(reach: Reach) -> str:
    return WARNING if reach.branch else ERROR


def _change(review: Review, name: str, keyword: str = "") -> ApiChange | None:
    for change in libraries.load().changes:
        package = review.case.snapshot.packages.get(change.package)
        if change.covers(name, keyword) and package and versions.within(package.version, change.lacking):
            return change
    return None


def _name(review: Review, use: Use, package: Package) -> Finding | None:
    offers = review.project.offers
    if offers is None:
        change = _change(review, use.name) if use.name.count(".") == 1 else None
        offer = SymbolInfo(use.name if change else "")
    else:
        offer = offers[use.name]
        change = _change(review, offer.missing) if offer.missing else None
    if not offer.missing:
        return None
    module, _, name = offer.missing.rpartition(".")
    if offer.elsewhere:
        fix = f"write `from {offer.elsewhere} import {name}`"
    elif change:
        fix = _instead(change, name)
    else:
        fix = _closest(name, offer.siblings) or f"remove it, or install a {package.name} that has it"
    what = f"{package} has no {name}" + (f" in {module}" if "." in module else "")
    return at(use.place, Finding(UNKNOWN_NAME, _severity(use.reach), (package.name,), what, fix=fix))


def _keywords(review: Review, call: Call, package: Package, patches: _Patches) -> Iterator[Finding]:
    offers, config = review.project.offers, config_of(call.name)
    taken = offers[call.name].keywords if offers and call.keywords else None
    in_config = (offers[config].keywords or ()) if offers and config in offers else ()
    patches = [pair for pair in patches if matches(call.name, pair[1].names)]
    for keyword in call.keywords:
        is_taken = (
            (taken is None or keyword in taken)
            if offers is not None
            else not _change(review, call.name, keyword)
        )
        active = [
            pair for pair in patches if not pair[1].needs or pair[1].needs in call.keywords or call.spreads
        ]
        if is_taken or any(keyword in patch.accepts for _, patch in patches):
            continue
        if any(patch.forwards for _, patch in active) and (offers is None or keyword in in_config):
            continue
        if keyword in in_config:
            fix = f"pass {keyword} to {config.rpartition('.')[2]}, and that as args="
        elif change := _change(review, call.name, keyword):
            fix = _instead(change, keyword)
        else:
            fix = _closest(keyword, [*(taken or ())]) or f"remove {keyword}"
        what = f"{call.last_name} of {package} takes no {keyword}="
        if dropper := next((patcher for patcher, patch in active if patch.drops), None):
            why = f"{dropper.name} lets the call pass, but the value may have no effect."
            finding = Finding("ignored-keyword", WARNING, (package.name, dropper.name), what, why, fix)
        else:
            finding = Finding(
                UNKNOWN_KEYWORD,
                _severity(call.reach),
                (package.name,),
                what,
                "The call raises TypeError.",
                fix,
            )
        yield at(call.places[keyword], finding)


def _instead(change: ApiChange, name: str) -> str:
    return change.instead.replace("{name}", name)


def _closest(name: str, choices: list[str] | tuple[str, ...]) -> str:
    return next((f"did you mean {each}?" for each in get_close_matches(name, sorted(choices), 1, 0.8)), "")
