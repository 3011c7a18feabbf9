"""The rules of proof and evidence: what may judge a change, and which changes are allowed at all.

1. No change goes back past a package's deliberate refusal of its input.
2. The user's command judges a change, if it may be run. Otherwise the failure's proof does.
3. A proof counts only if it fails in the image as it is.
4. A change that neither can judge needs a start of the job. Evidence of a version fight deserves one.
   Without evidence, only newer releases do, twice at most.
"""

from __future__ import annotations

from collections.abc import Sequence

from pinsmith.base import versions
from pinsmith.knowledge.rules import Fix
from pinsmith.planner.plan import Plan
from pinsmith.repair.candidates import Candidate, Move, Rank
from pinsmith.repair.diagnosis import Diagnosis
from pinsmith.repair.model import Trial
from pinsmith.repair.proof import Proof
from pinsmith.repair.runner import NOT_SEEN, Run
from pinsmith.repair.trials import Trials, differences

NOT_RUN = Run(NOT_SEEN, "", None)
_MOST_STARTS_ON_HINTS = 2


class Judge:
    """Applies the rules to the changes of one search."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._evidence = trials.evidence
        self._fails_unrepaired: dict[Proof, bool] = {}

    def is_allowed(self, plan: Plan, moves: Sequence[Move]) -> bool:
        """Rule 1. It holds for the packages that only follow a move, too."""
        taken_back = self._taken_back(plan)
        return not any(is_guarded(name, move.candidate, move.before) for move in moves for name in taken_back)

    def can_decide_on(self, candidate: Candidate, diagnosis: Diagnosis, is_first_move: bool) -> bool:
        """Return whether a trial could judge the candidate, or it could deserve a start."""
        if self._evidence.command or candidate.is_evidence or candidate.is_hint:
            return True
        if is_first_move and any(refuted.repair.is_proven for refuted in self._evidence.tried):
            return False  # the proof has passed a release with which the job did not
        return diagnosis.proof is not None and diagnosis.proof.can_judge(candidate.name)

    def trial(self, fix: Fix, plan: Plan, diagnosis: Diagnosis) -> Trial | None:
        """Rule 2. Return None if only a start of the job can judge the change."""
        not_installable = Trial(fix, plan, NOT_RUN)
        if self._evidence.command:
            return self._trials.attempt(fix) or not_installable
        for refuted in self._evidence.tried:
            start = Trial(refuted.repair.fix, refuted.repair.plan, Run(1, "", refuted.failure))
            if start.has_effect_of(fix, plan):
                return start

        proof, changed = diagnosis.proof, differences(plan, self._trials.start)
        if proof is None or changed == [proof.asker] or self._fails_unrepaired.get(proof) is False:
            return None
        trial = self._trials.attempt(fix, proof.code)
        if trial is None:
            return not_installable
        if trial.run.code == NOT_SEEN:
            is_refuted = proof.is_decisive and proof.asker not in changed
            return trial if is_refuted else None
        if trial.run.signature == diagnosis.run.signature or self._shows_the_failure(proof, diagnosis):
            return trial
        return None

    def deserves_a_start(self, plan: Plan, moves: Sequence[Move]) -> bool:
        """Rule 4."""
        if all(move.candidate.is_evidence for move in moves):
            return True
        if len(self._evidence.tried) >= _MOST_STARTS_ON_HINTS or self._taken_back(plan):
            return False
        return all(move.candidate.is_evidence or move.candidate.is_hint for move in moves)

    def _shows_the_failure(self, proof: Proof, diagnosis: Diagnosis) -> bool:
        """Rule 3. The job may have set things up before its import, or the failure may come and go."""
        if proof.is_known_to_fail:
            return True
        if proof not in self._fails_unrepaired:
            run = self._trials.run_in_image(proof.code)
            is_same = not set(run.signature).isdisjoint(diagnosis.run.signature)
            self._fails_unrepaired[proof] = is_same or run.code == NOT_SEEN
        return self._fails_unrepaired[proof]

    def _taken_back(self, plan: Plan) -> list[str]:
        """Return the packages that the plan removes or makes older."""
        before, after = self._trials.start.predicted.packages, plan.predicted.packages
        names = []
        for name in before.keys() & differences(plan, self._trials.start):
            floor = f">={before[name].public_version}"
            if name not in after or not versions.within(after[name].version, floor):
                names.append(name)
        return names


def is_guarded(name: str, candidate: Candidate, diagnosis: Diagnosis) -> bool:
    """Return whether to take this package back could lose a check that is right to fail.

    A rule knows that it is a version fight. So does a pickle that an older release of the package has saved.
    """
    if candidate.rank is Rank.KNOWN or not diagnosis.is_refusal or diagnosis.blame is None:
        return False
    if candidate.rank is Rank.STATED and diagnosis.is_old_pickle_of(name):
        return False
    return name in diagnosis.blame.callers
