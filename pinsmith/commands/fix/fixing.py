"""`fix`: run a command, search for the smallest change that makes it pass, and apply that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pinsmith.base.advice import Command, advice
from pinsmith.base.credentials import redact_all
from pinsmith.base.errors import OperationFailed, Unfit
from pinsmith.base.progress import Progress
from pinsmith.base.text import counted
from pinsmith.commands.fix.learned_rules import learned
from pinsmith.diagnosis import wording
from pinsmith.diagnosis.blame import Blame, BlameKind
from pinsmith.knowledge.rules import Fix, Rule
from pinsmith.planner.plan import Plan
from pinsmith.repair.candidates import Diagnosis
from pinsmith.repair.sandbox import Sandbox
from pinsmith.repair.search import Search
from pinsmith.repair.trial import Budget, Trial
from pinsmith.session import planning
from pinsmith.session.apply import apply, refuse_if_protected
from pinsmith.session.context import Context, load_context, probe_again
from pinsmith.session.holding import hold_image
from pinsmith.session.options import InstallOptions, Options

_SHORTEN = "Make it stop early, as with max_steps=1, or raise --timeout."


@dataclass(frozen=True)
class Result:
    """How `fix` ended."""

    image: str
    passes: bool  # the command passes, in the image as it is or with the winner's plan
    summary: str
    hint: str = ""
    winner: Trial | None = None
    applied: bool = False
    rules: tuple[Rule, ...] = ()
    trials: tuple[Trial, ...] = ()
    refusals: tuple[tuple[Fix, str], ...] = ()
    edits: tuple[str, ...] = ()  # what the user could change in their own pin, lock or torch


def run(
    options: Options,
    install_options: InstallOptions,
    words: Sequence[str],
    allowed: Sequence[str],
    budget: Budget,
    progress: Progress,
    show: Callable[[Plan], None],
) -> Result:
    """Fix the command in `words`. `show` is given the winning plan before anything is changed."""
    context = load_context(options)
    title = context.snapshot.title
    _confirm_start(context, install_options, budget, progress)

    with planning.index_session(context, progress) as index_session:
        sandbox = Sandbox(context, index_session, words, budget, progress)
        with progress.working("Running the command"):
            first_run = sandbox.first_run()
        if first_run.passed:
            return Result(title, True, "the command passes already")

        search = Search(sandbox, allowed)
        start = search.diagnose(first_run)
        progress.tell(f"It {first_run}")
        if start.candidates and not install_options.dry_run:
            refuse_if_protected(context.snapshot, install_options)
        solution = search.run(start)
        trials, refusals = tuple(sandbox.trials), tuple(sandbox.refusals.items())
        if solution is None:
            summary, hint = _why_not_fixed(start, search)
            edits = tuple(sandbox.edits)
            hint = " ".join(edits) or hint
            return Result(title, False, summary, hint, trials=trials, refusals=refusals, edits=edits)

        winner = solution.trial
        show(winner.plan)
        rules = learned(solution, search.releases)
        if not install_options.dry_run:
            _apply(winner, sandbox, install_options, progress)

    hint = ""
    if search.spent:
        hint = f"The budget of {search.spent} ran out, so a nearer release may work too."
    return Result(
        title,
        passes=True,
        summary=f"the command passes with {winner.description}",
        hint=hint,
        winner=winner,
        applied=not install_options.dry_run,
        rules=rules,
        trials=trials,
        refusals=refusals,
    )


def _confirm_start(
    context: Context, install_options: InstallOptions, budget: Budget, progress: Progress
) -> None:
    if context.snapshot.open_journal:
        hint = advice("Run `", Command("undo"), "` first.")
        raise Unfit("an install was interrupted, or is still running", hint)
    for note in context.notes:
        progress.tell(note)
    progress.tell(
        f"The command will run up to {budget.trials + 1} times, in this folder, each time for at most "
        f"{budget.timeout} s, and for {budget.seconds} s in all. "
        "The image stays as it is until a change passes."
    )
    if install_options.ask and not progress.confirm("Start?"):
        raise Unfit("nothing was run", "Pass --yes to start without being asked.")


def _apply(winner: Trial, sandbox: Sandbox, install_options: InstallOptions, progress: Progress) -> None:
    if install_options.ask and not progress.confirm("Apply this plan?"):
        raise Unfit("nothing was changed", "Pass --yes to apply the plan without being asked.")
    context = replace(sandbox.context, case=sandbox.case)
    uv = sandbox.index_session.resolver.uv
    # The pins are not recorded as choices, which would hold them for ever. A variable has to be recorded.
    choices = context.snapshot.choices
    choices = replace(choices, persisted_env=choices.persisted_env | dict(winner.fix.env))
    with hold_image(context.options.python, progress) as held:
        if probe_again(context).packages != context.snapshot.packages:
            hint = advice("Run `", Command("fix"), "` again.")
            raise OperationFailed("the image's packages changed during the search", hint)
        apply(context, winner.plan, uv, held.state, install_options, choices, progress)


def _why_not_fixed(start: Diagnosis, search: Search) -> tuple[str, str]:
    """Return a summary and a hint for a search that found nothing."""
    if start.run.timed_out and not search.sandbox.trials:
        return f"the command did not finish within {search.sandbox.budget.timeout} s", _SHORTEN
    if start.blame is None:
        last_line = redact_all(start.run.log.strip().rpartition("\n")[2])[-200:]
        hint = f"Its last line was: {last_line}" if last_line else ""
        return f"the command {start.run}, with no traceback to go by", hint
    dead_end = _dead_end(start, search)
    if dead_end:
        return dead_end
    if not start.candidates:
        return wording.why_unblamed(start.blame), ""
    if search.spent:
        return f"no change was found within the budget of {search.spent}", "Raise --max-trials or --max-time."
    return _nothing_helped(start.blame, search.sandbox.trials)


def _dead_end(start: Diagnosis, search: Search) -> tuple[str, str] | None:
    """Return a summary and a hint for the first failure that only the user can get past."""
    failures = [("", start.blame)]
    for trial, diagnosis in search.reached:
        failures.append((f"with {trial.description} it gets further, but ", diagnosis.blame))
    for opening, blame in failures:
        if blame is None:
            continue
        if blame.kind is BlameKind.MISSING_MODULE and not blame.provider and not search.allowed:
            return opening + wording.why_unblamed(blame), "If you know its package, pass --allow NAME."
        if blame.kind is BlameKind.OWN_CODE:
            return opening + wording.why_unblamed(blame), ""
    return None


def _nothing_helped(blame: Blame, trials: Sequence[Trial]) -> tuple[str, str]:
    summary = f"no change makes it pass, in {counted(len(trials), 'trial')}"
    if blame.by_user:
        return f"the failure is in your own code ({blame.raised}); {summary}", ""
    if any(trial.run.timed_out for trial in trials):
        return summary, f"Some runs did not finish. {_SHORTEN}"
    if blame.kind is BlameKind.UNCLEAR:
        return summary, "The fault may be in your own code, or in its input."
    return summary, ""
