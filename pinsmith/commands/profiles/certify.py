"""`profiles certify`: build a profile for real, run its job, and write a proven set only if that passes.

1. Install the profile's newest releases in a new environment (scratch_image.py).
2. Run the job (proof.py), unless the same job passed in the same image today.
3. If it passes, write the set.
4. If it fails and there is an earlier set, search for the release that broke it. Start from that set, and
   upgrade more and more of the packages that differ, by halves.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pinsmith
from pinsmith.base import atomic_write
from pinsmith.base.bisection import fewest
from pinsmith.base.errors import BadInput, NoPlan, OperationFailed
from pinsmith.base.progress import Progress
from pinsmith.base.text import counted
from pinsmith.commands.profiles import proof, scratch_image
from pinsmith.commands.profiles.proof import JobFailed
from pinsmith.commands.profiles.scratch_image import StartImage
from pinsmith.knowledge import profiles, proven
from pinsmith.knowledge.profiles import Profile
from pinsmith.knowledge.proven import ProvenSet
from pinsmith.knowledge.toml import FORMAT
from pinsmith.output import quotes
from pinsmith.session.options import Options

_SET_HEADER = "# Written by `pinsmith profiles certify`, after the job passed. Do not edit it."
_PACKAGE = os.path.dirname(os.path.abspath(pinsmith.__file__))


@dataclass(frozen=True)
class Certificate:
    """How the certification of one profile from one start ended."""

    profile: str
    start: str
    path: str  # of the set; after a failure, the file is as it was
    proven: ProvenSet | None = None
    failure: str | None = None
    hint: str = ""
    broken_by: tuple[str, ...] = ()  # releases, as `name==version`


def certify(reference: str, start: StartImage, options: Options, progress: Progress) -> Certificate:
    """Follow the steps at the top of this file. `options.program` is the team's own command, if any."""
    profile = profiles.load(reference)
    path = proven.path_of(profile, start.name)
    if path.startswith(_PACKAGE + os.sep):
        raise BadInput(
            f"{profile.name} is part of the installed pinsmith, so its sets are not yours to write",
            f'Write a file with format = 1 and extends = "{profile.name}", and certify that.',
        )
    progress.tell(f"Certifying {profile.name} from {start.name}.")
    runs = _Runs(profile, start, replace(options, profile=reference, program=()), options.program, progress)
    certificate = Certificate(profile.name, start.name, path)
    try:
        passed = runs.run()
    except JobFailed as error:
        broken_by = runs.breaking_releases(proven.load(path)) if os.path.exists(path) else ()
        return replace(certificate, failure=error.message, hint=error.hint, broken_by=broken_by)
    except (NoPlan, OperationFailed) as error:
        return replace(certificate, failure=error.message, hint=error.hint)
    atomic_write.save(path, _as_toml(passed))
    return replace(certificate, proven=passed)


def _as_toml(passed: ProvenSet) -> str:
    """Return the file that `knowledge/proven.py` reads."""
    facts = {
        "format": FORMAT,
        "day": passed.day,
        "python": passed.python,
        "device": passed.device,
        "torch_stands_in_for": passed.torch_stands_in_for or None,
        "fingerprint": passed.fingerprint or None,
        "loaded": passed.loaded,
        "jobs": passed.jobs,
    }
    lines = [_SET_HEADER, *quotes.toml_pairs(facts)]
    tables = {"skipped": dict(passed.skipped), "torch": passed.torch, "packages": passed.packages}
    for name, table in tables.items():
        lines += quotes.toml_section(f"[{name}]", table)
    return "\n".join(lines) + "\n"


@dataclass
class _Runs:
    """The runs of one profile's job. Each has a new environment."""

    profile: Profile
    start: StartImage
    options: Options
    command: Sequence[str]
    progress: Progress
    # What each run's plan installed, by the names that it upgraded. None is the run that followed no set.
    _installed: dict[tuple[str, ...] | None, dict[str, str]] = field(default_factory=dict)

    def run(self, upgrades: tuple[str, ...] | None = None) -> ProvenSet:
        """Build and run with the newest releases or, given `upgrades`, with the proven set but for those."""
        options = replace(self.options, upgrade_packages=upgrades or ())
        with scratch_image.built(options, self.start, upgrades is not None, self.progress) as built:
            self._installed[upgrades] = {pin.name: pin.version for pin in built.plan.pins}
            unproven = proof.describe(built, self.start)
            same = self._same_run(unproven)
            if same is None:
                return proof.run_job(built, unproven, self.command, self.progress)
        self.progress.tell(f"The same job passed in the same image today, for {same.profile}.")
        return replace(unproven, loaded=same.loaded, jobs=same.jobs, skipped=same.skipped)

    def _same_run(self, unproven: ProvenSet) -> ProvenSet | None:
        """Look among the other profiles' sets. A team's command reads files that no fingerprint covers."""
        if self.command:
            return None
        for other in proven.neighbours(self.profile):
            is_same = (other.fingerprint, other.device) == (unproven.fingerprint, unproven.device)
            if is_same and other.day == unproven.day:
                return other
        return None

    def breaking_releases(self, earlier: ProvenSet) -> tuple[str, ...]:
        """Step 4. Return nothing if the earlier set fails too, since no release is to blame then."""
        newest = self._installed[None]
        suspects = tuple(
            name for name in sorted(newest) if earlier.packages.get(name, newest[name]) != newest[name]
        )
        if not suspects:
            return ()
        self.progress.tell(
            f"The job failed. Searching {counted(len(suspects), 'new release')} for the cause."
        )
        try:
            if self._fails([]):
                return ()
            needed = tuple(fewest(suspects, self._fails))
        except (NoPlan, OperationFailed) as error:
            self.progress.tell(f"The search stopped: {error.message}")
            return ()
        passing, failing = self._installed[()], self._installed.get(needed, newest)
        return tuple(
            f"{name}=={version}" for name, version in failing.items() if passing.get(name) != version
        )

    def _fails(self, upgrades: list[str]) -> bool:
        try:
            self.run(tuple(upgrades))
        except JobFailed:
            return True
        return False
