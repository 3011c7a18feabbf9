"""Turn a candidate into a lead: one exact release, with evidence that it helps. Nothing is run here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from packaging.version import Version

from pinsmith.repair.candidates import Candidate, CandidateKind, Diagnosis
from pinsmith.repair.looks import finding
from pinsmith.repair.looks.look import LookKind
from pinsmith.repair.releases import Releases


@dataclass(frozen=True)
class Lead:
    """A release that is worth a trial."""

    version: Version
    is_seen: bool = True  # the error or the release's source speaks for it, and not only its date


def find(
    candidate: Candidate, diagnosis: Diagnosis, releases: Releases, on_step: Callable[[], None]
) -> Lead | None:
    """Return the lead for a candidate of a kind in LEAD_KINDS. `on_step` is called before each look."""
    name = candidate.name
    installed = diagnosis.installed_version(name)
    if installed is None:
        return None
    if candidate.kind is CandidateKind.PREVIOUS:
        return before_newest(name, diagnosis, releases)

    if candidate.kind is CandidateKind.STATED:
        above = releases.oldest(name, f">{installed}", candidate.specifier)
        version = above or releases.newest(name, f"<{installed}", candidate.specifier)
    else:
        goes_up = candidate.kind is CandidateKind.FITTING_NEWER
        version = finding.nearest(diagnosis.request_looks(name), installed, goes_up, releases, on_step)
    return Lead(version) if version else None


def before_newest(name: str, diagnosis: Diagnosis, releases: Releases) -> Lead | None:
    """Return the release before the installed one, if that is the newest and may simply be broken."""
    installed = diagnosis.installed_version(name)
    if installed is None or releases.newest(name, f">{installed}"):
        return None
    previous = releases.newest(name, f"<{installed}")
    if previous is None:
        return None
    for look in diagnosis.looks_of(name, LookKind.LACKS_STATEMENT, LookKind.OTHER_DEFINITION):
        if finding.passes(look, previous, releases):
            return Lead(previous)
    if finding.all_fail(diagnosis.request_looks(name), previous, releases):
        return None
    if _is_youngest(name, diagnosis, releases):
        return Lead(previous, is_seen=False)
    return None


def _is_youngest(name: str, diagnosis: Diagnosis, releases: Releases) -> bool:
    """Return whether it came out after every package in the traceback. A local wheel has no date."""
    own_date = diagnosis.release_date(name, releases)
    if own_date is None or diagnosis.blame is None:
        return True
    for caller in diagnosis.blame.callers:
        date = diagnosis.release_date(caller, releases)
        if date and date > own_date:
            return False
    return True
