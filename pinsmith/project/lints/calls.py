"""Report the names, keywords and overrides that the libraries do not have or take."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from difflib import get_close_matches

from pinsmith.base.text import counted, listed, normalise
from pinsmith.builds.faults import at
from pinsmith.checks.finding import ERROR, WARNING, Finding, FindingKind, Skipped, installing
from pinsmith.knowledge.job import Use, UseKind
from pinsmith.knowledge.libraries import ApiChange, config_of
from pinsmith.project.lints.review import Review
from pinsmith.project.lints.uses import UNKNOWN_KEYWORD, Broken, Uses
from pinsmith.project.script import Reach
from pinsmith.source import verdict
from pinsmith.source.reader import Answer


def check(review: Review) -> Iterator[Finding | Skipped]:
    """Check each script's use of the libraries, unless it installs other releases of them first."""
    uses = Uses(review)
    for _, finding in findings(review, uses):
        yield finding
    if uses.sites and review.case.snapshot.origin and not review.project.reader:
        yield Skipped(UNKNOWN_KEYWORD, "a list of packages has no source, so only known changes were sought")
    for path, changing in uses.unchecked.items():
        yield Skipped(
            UNKNOWN_KEYWORD, f"{path} runs with another {listed(sorted(changing))} than the image's"
        )


def findings(review: Review, uses: Uses) -> list[tuple[Broken, Finding]]:
    """Return a finding for each broken use. A missing name gets one in each file, where it is surest."""
    found = {}
    for broken in sorted(uses.broken, key=_rank):
        place = broken.site.place
        key = (place.file, broken.lookup.missing or (broken.site.use, place))
        if key not in found:
            found[key] = (broken, at(place, _finding(review, uses, broken)))
    return list(found.values())


def _rank(broken: Broken) -> tuple[Reach, int, bool]:
    """The use of a name comes before that of its arguments."""
    is_of_name = broken.site.use.kind in (UseKind.NAME, UseKind.MODULE)
    return broken.reach, broken.site.place.line, not is_of_name


def _finding(review: Review, uses: Uses, broken: Broken) -> Finding:
    package = broken.package
    what, why, fix = described(review, uses, broken)
    change = review.libraries.change_for(_as_missing(broken), uses.versions)
    if not (broken.dropped_by or broken.lookup.needs or "install " in fix):
        other = installing(change.pin) if change else f"install a {package.name} that it works with"
        fix += f" Or {other}" if fix.endswith("?") else f", or {other}"

    subjects: tuple[str, ...] = (package.name,)
    severity = ERROR if broken.is_reached else WARNING
    if broken.dropped_by:
        subjects += (broken.dropped_by,)
        why = f"{broken.dropped_by} lets the call pass, but the value may have no effect."
    elif not broken.is_reached and not broken.site.reach.branch:
        why += " The job is not seen to run this line."
    elif any(
        package.name in file.requirements.upgraded for file in review.installers(broken.site.place.file)
    ):
        severity, why = WARNING, "The release that `pip install --upgrade` brings may differ."
    return Finding(
        broken.id,
        severity,
        subjects,
        what,
        why.strip(),
        fix,
        kind=FindingKind.USE,
        may_still_run=broken.reach.deferred,
    )


def described(review: Review, uses: Uses, broken: Broken) -> tuple[str, str, str]:
    """Say what is wrong, what follows from it, and what to change in the code."""
    change = review.libraries.change_for(_as_missing(broken), uses.versions)
    if broken.lookup.needs:
        return _needs_module(review, broken)
    if broken.lookup.missing:
        return _no_name(uses, broken, change)
    return _refused_call(uses, broken, change)


def _as_missing(broken: Broken) -> Use:
    if broken.lookup.missing:
        return Use(UseKind.NAME, broken.lookup.missing)
    return broken.site.use


def _needs_module(review: Review, broken: Broken) -> tuple[str, str, str]:
    module = broken.lookup.needs
    what = f"{broken.package} takes {_last(broken.lookup.missing)} from {module}, which is not installed"
    return what, "", installing(review.providers.listed_for(module) or normalise(module))


def _no_name(uses: Uses, broken: Broken, change: ApiChange | None) -> tuple[str, str, str]:
    missing = broken.lookup.missing.replace("()", "")
    holder, _, name = missing.rpartition(".")
    what = f"{broken.package} has no {name}"
    if "." in holder:
        what += f" in {holder}"
    home = uses.reader.home_of(missing)
    if home:
        return what, "", f"write `from {home} import {name}`"
    if change:
        return what, "", change.advice(name)
    return what, "", _did_you_mean(name, uses.reader.names_in(holder), "remove it")


def _refused_call(uses: Uses, broken: Broken, change: ApiChange | None) -> tuple[str, str, str]:
    use, package = broken.site.use, broken.package
    callee, why = _last(use.name), "The call raises TypeError."
    if use.kind is UseKind.OVERRIDE:
        argument = verdict.refused_argument(use, uses.reader)
        what = f"{package} passes {argument} to {callee}, which {broken.site.scope}.{callee} does not take"
        return what, why, f"add {'**kwargs' if argument.endswith('=') else '*args'} to its parameters"
    if use.kind is UseKind.VALUE:
        return f'{callee} of {package} has no "{use.word}"', "", change.advice(use.word) if change else ""
    if use.kind is UseKind.POSITIONAL:
        what = f"{callee} of {package} does not take {counted(use.positional, 'positional argument')}"
        return what, why, "pass the later ones by keyword"

    what = f"{callee} of {package} takes no {use.word}="
    config = config_of(use.name)
    if config != use.name and uses.reader.takes(config, use.word) is Answer.YES:
        return what, why, f"pass {use.word} to {_last(config)}, and that as args="
    if change:
        return what, why, change.advice(use.word)
    signature = uses.reader.signature(use.name)
    otherwise = f"remove {use.word}"
    return what, why, _did_you_mean(use.word, signature.keywords if signature else (), otherwise)


def _last(dotted: str) -> str:
    return dotted.rpartition(".")[2]


def _did_you_mean(name: str, choices: Collection[str], otherwise: str) -> str:
    closest = get_close_matches(name, sorted(choices), n=1, cutoff=0.8)
    if closest:
        return f"did you mean {closest[0]}?"
    return otherwise
