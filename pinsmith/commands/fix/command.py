"""`fix`: run a command, search for the smallest change that makes it pass, and apply that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import Unfit
from pinsmith.base.progress import Progress
from pinsmith.builds import program
from pinsmith.index.session import IndexSession
from pinsmith.knowledge.rules import Fix
from pinsmith.planner.plan import Plan
from pinsmith.repair import kept_lines, last_good
from pinsmith.repair.kept_lines import Kept
from pinsmith.repair.old_code import OldCode
from pinsmith.repair.repair import Budget, Evidence, NoRepair, Repair, apply_repair, find_repair
from pinsmith.session import plans
from pinsmith.session.apply import ask_before_applying, refuse_if_protected
from pinsmith.session.context import Context, load_context
from pinsmith.session.mutex import hold_image
from pinsmith.session.options import InstallOptions, Options


@dataclass(frozen=True)
class Fixed:
    """How `fix` ended."""

    image: str
    found: Repair | NoRepair
    kept: Kept
    applied: bool = False

    @property
    def passes(self) -> bool:
        """Whether the command passes, in the image as it was or with the repair."""
        return isinstance(self.found, Repair) or self.found.passes


def run(
    options: Options,
    install_options: InstallOptions,
    fail_on: Sequence[str],
    good: str | None,
    budget: Budget,
    progress: Progress,
    show: Callable[[Plan], None],
) -> Fixed:
    """Fix the command in `options.program`. `show` is given the plan before anything is changed."""
    context = load_context(options)
    title, words = context.snapshot.title, options.program
    good_state = None if good is None else last_good.read_good(good, options)
    _confirm_start(context, install_options, budget, progress)
    # No file holds the code of `python -c CODE`, and blame reads the user's source.
    script = next((each.code for each, _ in program.find_all(words, python=None) if each.code), "")
    evidence = Evidence(script=script, command=words, fail_on=tuple(fail_on))

    with plans.index_session(context, progress) as index_session:
        if good_state:
            found = last_good.find_last_good(context, index_session, evidence, budget, progress, good_state)
        else:
            evidence = replace(evidence, first_choice=_for_old_code(context, index_session, progress))
            found = find_repair(context, index_session, evidence, budget, progress)
        if isinstance(found, NoRepair):
            return Fixed(title, found, _nothing_to_keep(install_options.save and found.passes))
        show(found.plan)
        if not install_options.dry_run:
            ask_before_applying(install_options, progress)
            with hold_image(options.python, progress) as held:
                apply_repair(context, index_session, found, held.state, install_options, progress)
    kept = kept_lines.record(found.plan, found.fix, context, install_options.save)
    return Fixed(title, found, kept, applied=not install_options.dry_run)


def _confirm_start(
    context: Context, install_options: InstallOptions, budget: Budget, progress: Progress
) -> None:
    if context.snapshot.open_journal:
        hint = advice("Run `", Command("undo"), "` first.")
        raise Unfit("an install was interrupted, or is still running", hint)
    if not install_options.dry_run:
        refuse_if_protected(context.snapshot, install_options)  # before a search that would be in vain
    for note in context.notes:
        progress.tell(note)
    progress.tell(
        f"The command will run up to {budget.trials + 2} times, in this folder, each time for at most "
        f"{budget.timeout} s, and for {budget.seconds} s in all. "
        "The image stays as it is until a change passes."
    )
    if install_options.ask and not progress.confirm("Start?"):
        raise Unfit("nothing was run", "Pass --yes to start without being asked.")


def _for_old_code(context: Context, index_session: IndexSession, progress: Progress) -> Fix | None:
    """Choose releases for all the project's broken calls at once. The command would meet them one by one."""
    if context.project is None:
        return None
    unchanged = Plan(context.snapshot, context.snapshot, context.case.goal)
    old_code = OldCode(context, unchanged, index_session, progress)
    repair = old_code.repair() if old_code.findings else None
    return repair.fix if isinstance(repair, Repair) else None


def _nothing_to_keep(was_asked_for: bool) -> Kept:
    if not was_asked_for:
        return Kept()
    note = advice("There is nothing to save. To save an earlier repair, run `", Command("undo"), "` first.")
    return Kept(notes=(note,))
