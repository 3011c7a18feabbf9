"""python -m tools.mine: propose rules, or find the releases in which a file holds some text."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from datetime import date, timedelta
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from pinsmith.base.text import normalise
from pinsmith.base.versions import name_in, requirement, within
from pinsmith.knowledge import rules, toml
from tools import entry
from tools.mine import breaks, index
from tools.mine.shelf import Release, Shelf
from tools.mine.survey import Survey


def main(argv: Sequence[str] | None = None) -> int:
    """Print proposed rules or, with --find, the ranges of releases that hold some text."""
    parser = argparse.ArgumentParser(prog="python -m tools.mine", description=__doc__)
    parser.add_argument("packages", nargs="*", type=normalise, help="default: those in packages.toml")
    parser.add_argument("--since", type=date.fromisoformat, default=date.today() - timedelta(days=730))
    parser.add_argument("--find", nargs=2, metavar=("FILES", "TEXT"), help="FILES is a pattern with *")
    parser.add_argument("--all", action="store_true", help="also print what a shipped rule already covers")
    parser.add_argument("--shelf", type=Path, default=Path.home() / ".cache/pinsmith-mine/shelf.db")
    args = parser.parse_args(argv)

    settings = toml.load(str(Path(__file__).with_name("packages.toml")))
    shelf, url = Shelf(args.shelf), index.default_index()
    names = args.packages or settings.texts("packages")
    releases = {name: _fetch_releases(shelf, url, name, args.since) for name in names}

    if args.find:
        for name, every in releases.items():
            for run in breaks.runs(every, holding(shelf, every, *args.find)):
                print(name + breaks.span(run, every))
        return 0

    survey, known = Survey(shelf), () if args.all else rules.shipped()
    print("format = 1")
    for name in releases:
        for found in breaks.find(survey, releases, name, settings.texts("skip")):
            if not _is_covered(found, known):
                print("\n" + breaks.proposal(found, releases), end="", flush=True)
    return 0


def _fetch_releases(shelf: Shelf, url: str, name: str, since: date) -> list[Release]:
    """Put a package's recent releases on the shelf, and return them. One with no date counts as recent."""
    wheels = [wheel for wheel in index.wheels(url, name) if not wheel.date or wheel.date >= str(since)]
    print(f"{name}: {len(wheels)} releases", file=sys.stderr)
    shelf.add(name, wheels)
    wanted = {wheel.version for wheel in wheels}
    return [release for release in shelf.releases(name) if release.version in wanted]


def holding(shelf: Shelf, releases: Sequence[Release], pattern: str, text: str) -> set[Release]:
    """Return the releases in which a file that matches the pattern holds the text."""
    holds = cache(lambda key: bool(key) and text.encode() in shelf.read(key))
    return {
        release
        for release in releases
        if any(fnmatch(path, pattern) and holds(key) for path, key in release.files.items())
    }


def _is_covered(found: breaks.Break, known: Sequence[rules.Rule]) -> bool:
    names = {found.requirers[0].name, found.lackers[0].name}
    pairs = [rule for rule in known if set(rule.subjects) == names == set(map(name_in, rule.when))]
    return all(
        any(_matches(rule, requirer) and _matches(rule, lacker) for rule in pairs)
        for requirer in found.requirers
        for lacker in found.lackers
    )


def _matches(rule: rules.Rule, release: Release) -> bool:
    wanted = (requirement(text) for text in rule.when if name_in(text) == release.name)
    return all(each and within(str(release.version), each.specifier) for each in wanted)


if __name__ == "__main__":
    entry.run(main)
