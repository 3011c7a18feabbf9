"""Say in one line why a search found no repair, and what the user can type next."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.credentials import redact_all
from pinsmith.base.edit import Edit, together
from pinsmith.base.errors import NoPlan
from pinsmith.base.text import counted
from pinsmith.diagnosis import messages, sentences
from pinsmith.diagnosis.blame import Blame, BlameKind, Direction
from pinsmith.diagnosis.failure import CRASH
from pinsmith.diagnosis.known_causes import Support
from pinsmith.index.catalog import Release
from pinsmith.index.uv import BuildFailed
from pinsmith.knowledge.requirement import OriginKind, Requirement
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TORCH
from pinsmith.planner import planner
from pinsmith.planner.requests import ChosenFix
from pinsmith.repair import candidates, source_tests
from pinsmith.repair.diagnosis import Diagnosis
from pinsmith.repair.model import NoRepair
from pinsmith.repair.release_choice import newest_python
from pinsmith.repair.releases import Releases
from pinsmith.repair.search import Search
from pinsmith.repair.trials import Trials
from pinsmith.session.options import Options

_SHORTEN = "Make it stop early, as with max_steps=1, or raise --timeout."


class DeadEnd:
    """A search that has ended with nothing."""

    def __init__(
        self, start: Diagnosis, search: Search, trials: Trials, releases: Releases, options: Options
    ) -> None:
        self._start, self._search, self._trials, self._releases = start, search, trials, releases
        self._options = options
        self._program = trials.evidence.command or options.program or ("COMMAND",)

    def explained(self) -> NoRepair:
        """Return the first of the reasons that holds."""
        blame = self._start.blame
        if blame is None:
            found = self._without_traceback()
        else:
            found = (
                self._only_the_user_can_help()
                or self._held_by_pins()
                or self._needs_another_image(blame)
                or self._refusal(blame)
                or self._nothing_helped(blame)
            )
        return replace(found, trials=tuple(self._trials.made), refusals=tuple(self._trials.refusals.items()))

    @property
    def _if_it_used_to_work(self) -> Prose:
        return sentences.if_it_used_to_work(self._program)

    def _without_traceback(self) -> NoRepair:
        run = self._start.run
        if run.timed_out:
            return NoRepair(f"the command did not finish within {self._trials.budget.timeout} s", _SHORTEN)
        last_line = redact_all(run.log.strip().rpartition("\n")[2])[-200:]
        quote = f"Its last line was: {last_line}\n" if last_line else ""
        return NoRepair(
            f"the command {run}, with no traceback to go by", advice(quote, self._if_it_used_to_work)
        )

    def _only_the_user_can_help(self) -> NoRepair | None:
        failures = [("", self._start)]
        for trial, diagnosis in self._search.reached:
            failures.append((f"with {trial.description} it gets further, but ", diagnosis))
        for opening, diagnosis in failures:
            blame = diagnosis.blame
            if blame is None:
                continue
            if blame.kind is BlameKind.MISSING_MODULE and not blame.provider and not self._options.allow:
                return NoRepair(
                    opening + sentences.why_unblamed(blame), "If you know its package, pass --allow NAME."
                )
            if blame.kind is BlameKind.OWN_CODE:
                return NoRepair(f"{opening}the failure is in your own code", self._if_it_used_to_work)
            if not blame.is_about_packages and not opening:
                return self._of_the_machine(diagnosis)
        return None

    def _of_the_machine(self, diagnosis: Diagnosis) -> NoRepair:
        for cause in diagnosis.causes[:1]:
            if cause.support < Support.TRACEBACK:
                return NoRepair(cause.finding.what, advice("To fix that: ", cause.finding.fix))
        reason = "the error seems to be about memory, a file, the network or the data"
        return NoRepair(reason, advice("Mend what the error names. ", self._if_it_used_to_work))

    def _held_by_pins(self) -> NoRepair | None:
        """Find the first change that the user's own pin, constraint or lock has ruled out."""
        case = self._trials.case
        requirements = (*case.asked, *case.goal.constraints, *self._trials.session.settings.constraints)
        pins = [each for each in dict.fromkeys(requirements) if each.parsed.specifier]
        for move in self._search.refused if pins else ():
            needed = self._versions_without_pins(move.fix)
            broken = [pin for pin in pins if _rules_out(pin, needed)]
            if broken:
                edits = [Edit(str(pin.origin), pin.text, f"{pin.name}=={needed[pin.name]}") for pin in broken]
                steps = together(_step(pin, edit) for pin, edit in zip(broken, edits, strict=True))
                promise = "should" if move.candidate.is_evidence else "may"
                change = ", ".join(move.fix.install).replace("==", " ")
                reason = f"{change} {promise} fix this, but your {broken[0].text} rules it out"
                return NoRepair(reason, f"To allow it, {steps}.", tuple(edits))
        return None

    def _versions_without_pins(self, fix: Fix) -> dict[str, str]:
        """Plan as if the user had pinned nothing, and return the versions that there would be."""
        case = self._trials.case
        unpinned = [
            Requirement(each.name, each.origin) if each.parsed.specifier else each for each in case.asked
        ]
        goal = replace(case.goal, requirements=tuple(unpinned), constraints=(), overrides=())
        try:
            plan = planner.plan(replace(case, goal=goal), self._trials.session, (ChosenFix("", fix),))
        except (NoPlan, BuildFailed):
            return dict(text.split("==", 1) for text in fix.install if "==" in text)
        return {name: package.version for name, package in plan.predicted.packages.items()}

    def _needs_another_image(self, blame: Blame) -> NoRepair | None:
        """The release that would help does not go with the image's torch, or has no wheel for its Python."""
        name, snapshot = blame.provider or "", self._start.case.snapshot
        rewrite = f" Or change your code: {blame.instead}." if blame.instead else ""
        if name in self._start.case.knowledge.torch.family and TORCH in snapshot.packages:
            for helpful in self._helpful_releases(name, blame):
                reason = f"{name} {helpful} should fix this, but a repair keeps {snapshot.packages[TORCH]}"
                return NoRepair(reason, f"Start from an image that has {name} {helpful}.{rewrite}")
        for move in self._search.refused:
            objection = self._trials.refusals.get(move.fix)
            if objection and move.candidate.is_evidence:
                hint = advice("To see what stands in its way: ", Command("plan", move.fix.install), rewrite)
                return NoRepair(f"to {move.fix} should fix this, but {objection.rstrip('.')}", hint)

        tests = [test for test in self._start.tests_of(name) if not test.is_of_asker]
        others = (
            {release.version: release for release in self._releases.for_other_pythons(name)} if tests else {}
        )
        version = source_tests.nearest(tests, list(others), self._releases)
        if version is None or self._trials.made:
            return None
        python = versions.minor(snapshot.python.version or "")
        reason = (
            f"{name} {version} has {blame.request}, but it has no wheel for Python {python} on this machine"
        )
        return NoRepair(reason, f"Use {_python_of(others[version])}.{rewrite}")

    def _helpful_releases(self, name: str, blame: Blame) -> Iterator[Version | str]:
        if blame.way and blame.way.is_sure and blame.way.specifier:
            yield blame.way.specifier
        for direction in Direction:
            version = candidates.fitting_release(name, direction, self._start, self._releases)
            if version:
                yield version

    def _refusal(self, blame: Blame) -> NoRepair | None:
        """The way back past a check, and a variable that turns it off, are the user's own choice."""
        if self._start.is_of_machine and not blame.is_loading and not self._trials.made:
            return self._of_the_machine(self._start)
        if not self._start.is_refusal:
            return None
        if any(
            cause.support <= Support.SYMPTOM and not cause.finding.fixes for cause in self._start.causes[:1]
        ):
            return self._of_the_machine(self._start)  # a table knows what it refuses
        name = blame.callers[0]
        package = self._start.case.snapshot.packages.get(name, name)
        hint: list[Prose] = ["Do what its message asks."]
        for setting in messages.named_variables(blame.raised):
            hint.append(f" The error names {setting}: set it yourself, if you agree with what it does.")
        older = self._release_without_check(name)
        if older:
            choice = Command("install", (f"{name}=={older}",))
            hint += [
                f" If you are sure that it is right, {name} {older} does not have this check: `",
                choice,
                "`.",
            ]
        reason = f"{package} raises this error on purpose, and pinsmith never goes back past such a check"
        return NoRepair(reason, advice(*hint, "\n", self._if_it_used_to_work))

    def _release_without_check(self, name: str) -> Version | None:
        """An old check is no change of the package, so only the last few releases are read."""
        spots, installed = self._start.spots_of(name)[:1], self._start.installed(name)
        if not spots or installed is None or not candidates.may_move(name, self._start):
            return None
        older = self._releases.recent(name, installed, Direction.OLDER)[:8]
        return source_tests.nearest([source_tests.lacks_statement(spots)], older, self._releases)

    def _nothing_helped(self, blame: Blame) -> NoRepair:
        evidence, made = self._trials.evidence, self._trials.made
        if self._search.spent:
            hint = "Raise --max-trials or --max-time." if evidence.command else self._search_on
            return NoRepair(f"no change was found within the budget of {self._search.spent}", hint)
        if blame.by_user and source_tests.wanted_name(blame.request) and not blame.is_override:
            reason = f"no release of {blame.provider} has {blame.request}, so the mistake is in your own code"
            if made or evidence.tried:
                reason = f"your own code asks for {blame.request}, and no release of {blame.provider} helps"
            return NoRepair(reason, blame.instead or "Check how the name is written.")
        if any(trial.run.timed_out for trial in made):
            return NoRepair(f"no change makes it pass, in {counted(len(made), 'trial')}", _SHORTEN)

        packages = self._start.case.snapshot.packages
        place = str(packages.get(blame.callers[0], blame.callers[0])) if blame.callers else "your own code"
        opening = f"it {'crashed' if blame.raised.kind == CRASH else 'failed'} in {place}"
        for cause in self._start.causes[:1]:
            if cause.confirmed:
                opening = cause.finding.what
        hint = self._if_it_used_to_work if evidence.command else self._search_on
        if not evidence.tried and any(trial.run.passed for trial in made):
            return NoRepair(f"{opening}, but that import does not fail so when it is run by itself", hint)
        tries = len(made) + len(evidence.tried)
        if tries:
            return NoRepair(f"{opening}, and no change makes it pass, in {counted(tries, 'trial')}", hint)
        return NoRepair(f"{opening}, and nothing shows that another version would help", hint)

    @property
    def _search_on(self) -> Prose:
        search = Command("fix", program=self._program)
        return advice(
            "If it is safe to run many times, try other versions: ", search, "\n", self._if_it_used_to_work
        )


def _rules_out(pin: Requirement, needed: Mapping[str, str]) -> bool:
    return pin.name in needed and not versions.satisfies(needed[pin.name], pin.parsed.specifier)


def _step(pin: Requirement, edit: Edit) -> Edit | str:
    if pin.origin.kind is OriginKind.LOCK:
        return f"make {pin.origin} again, with {edit.new}"
    if pin.origin.kind is OriginKind.RECORDED:
        return f"install {edit.new}, in place of the {edit.old} that an earlier install asked for"
    return edit


def _python_of(release: Release) -> str:
    python = newest_python(release)
    if python:
        return f"Python {python}"
    return f"a Python {release.requires_python}" if release.requires_python else "another machine"
