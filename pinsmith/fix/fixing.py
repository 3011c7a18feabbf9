"""`fix`: run a command, search for the smallest change that makes it pass, and apply that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pinsmith.base.advice import Command, advice
from pinsmith.base.credentials import redact_all
from pinsmith.base.errors import BadInput, OperationFailed, Unfit
from pinsmith.base.progress import Progress
from pinsmith.base.text import counted
from pinsmith.explain import wording
from pinsmith.explain.blame import OWN, UNCLEAR
from pinsmith.explain.messages import MODULE
from pinsmith.fix.candidates import Diagnosis
from pinsmith.fix.learned_rules import learned
from pinsmith.fix.sandbox import Budget, Sandbox, Trial, described
from pinsmith.fix.search import Search
from pinsmith.knowledge.requirement import Origin, OriginKind, Requirement
from pinsmith.knowledge.rules import Fix, Rule
from pinsmith.planner.plan import Plan
from pinsmith.session import planning
from pinsmith.session.apply import apply, refuse_if_protected
from pinsmith.session.context import Context, load_context, probe_again
from pinsmith.session.image_lock import lock_image
from pinsmith.session.options import InstallOptions, Options


@dataclass(frozen=True)
class Result:
    image: str
    passes: bool  # the command does, in the image as it is now or with the plan
    summary: str
    hint: str = ""
    winner: Trial | None = None
    applied: bool = False
    rules: tuple[Rule, ...] = ()
    trials: tuple[Trial, ...] = ()
    refusals: tuple[tuple[Fix, str], ...] = ()


def run(
    options: Options,
    install_options: InstallOptions,
    words: Sequence[str],
    allowed: Sequence[str],
    budget: Budget,
    progress: Progress,
    show: Callable[[Plan], None],
) -> Result:
    """`show` is given the winning plan before anything is changed."""
    for name in allowed:
        if Requirement(name, Origin(OriginKind.COMMAND_LINE, "--allow")).parsed.url:
            hint = advice("Install a URL with `", Command("install"), "`.")
            raise BadInput(f"--allow takes a name, not {name!r}", hint)
    context = load_context(options)
    title = context.snapshot.title
    if context.snapshot.open_journal:
        raise Unfit(
            "an install was interrupted, or is still running", advice("Run `", Command("undo"), "` first.")
        )
    for note in context.notes:
        progress.tell(note)
    progress.tell(
        f"The command will run up to {budget.trials + 1} times, in this folder, each time for at most "
        f"{budget.timeout} s, and for {budget.seconds} s in all. "
        "The image stays as it is until a change passes."
    )
    if install_options.ask and not progress.confirm("Start?"):
        raise Unfit("nothing was run", "Pass --yes to start without being asked.")
    with planning.index_session(context, progress) as index_session:
        sandbox = Sandbox(context, index_session, words, budget, progress)
        with progress.working("Running the command"):
            first = sandbox.first_run()
        if first.passed:
            return Result(title, True, "the command passes already")
        search = Search(sandbox, allowed)
        start = search.diagnose(first)
        progress.tell(f"It {first}")
        if start.candidates and not install_options.dry_run:
            refuse_if_protected(context.snapshot, install_options)
        solution = search.run(start)
        result = Result(
            title, False, "", trials=tuple(sandbox.trials), refusals=tuple(sandbox.refusals.items())
        )
        if solution is None:
            summary, note = _why_not(start, search)
            return replace(result, summary=summary, hint=note)
        winner = solution.trial
        show(winner.plan)
        if not install_options.dry_run:
            _apply(replace(context, case=sandbox.case), winner, sandbox, install_options, progress)
    note = f"The budget of {search.spent} ran out, so a nearer release may do too." if search.spent else ""
    summary = f"the command passes with {described(winner.plan, winner.fix)}"
    rules = learned(solution)
    return replace(
        result,
        passes=True,
        summary=summary,
        hint=note,
        winner=winner,
        applied=not install_options.dry_run,
        rules=rules,
    )


def _apply(
    context: Context, winner: Trial, sandbox: Sandbox, install_options: InstallOptions, progress: Progress
) -> None:
    """The pins are not recorded as choices, which would hold them for ever; a variable has to be."""
    if install_options.ask and not progress.confirm("Apply this plan?"):
        raise Unfit("nothing was changed", "Pass --yes to apply the plan without being asked.")
    choices, uv = context.snapshot.choices, sandbox.index_session.resolver.uv
    choices = replace(choices, persisted_env=choices.persisted_env | dict(winner.fix.env))
    with lock_image(context.options.python, progress) as image_lock:
        if probe_again(context).packages != context.snapshot.packages:
            raise OperationFailed(
                "the image's packages changed during the search", advice("Run `", Command("fix"), "` again.")
            )
        apply(context, winner.plan, uv, image_lock.state, install_options, choices, progress)


def _why_not(start: Diagnosis, search: Search) -> tuple[str, str]:
    """A summary, and a hint."""
    found, trials = start.blame, search.sandbox.trials
    shorten = "Make it stop early, as with max_steps=1, or raise --timeout."
    if start.run.code is None and not trials:
        return f"the command did not finish within {search.sandbox.budget.timeout} s", shorten
    if found is None:
        last = redact_all(start.run.log.strip().rpartition("\n")[2])[-200:]
        return f"the command {start.run}, with no traceback to go by", last and f"Its last line was: {last}"
    for trial, diagnosis in [(None, start), *search.reached]:
        behind = f"with {described(trial.plan, trial.fix)} it gets further, but " if trial else ""
        stuck = diagnosis.blame
        if stuck and stuck.kind == MODULE and not stuck.provider and not search.allowed:
            return behind + wording.why_unblamed(stuck), "If you know its package, pass --allow NAME."
        if stuck and stuck.kind == OWN:
            return behind + wording.why_unblamed(stuck), ""
    if not start.candidates:
        return wording.why_unblamed(found), ""
    if search.spent:
        return f"no change was found within the budget of {search.spent}", "Raise --max-trials or --max-time."
    tried = f"no change makes it pass, in {counted(len(trials), 'trial')}"
    if found.by_user:
        return f"the failure is in your own code ({found.raised}); {tried}", ""
    if any(trial.run.code is None for trial in trials):
        return tried, f"Some runs did not finish. {shorten}"
    return tried, "The fault may be in your own code, or in its input." if found.kind == UNCLEAR else ""
