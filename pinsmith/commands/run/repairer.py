"""What `run --fix` does when a stage of the job dies of an exception.

1. If the stage must not be started again, let it end. When the whole command has ended, apply a repair
   that is proven in a copy of the image, so that the next start works.
2. Otherwise let it shut down. A small process keeps its place, so its shell still waits for it.
3. Find a repair, and apply it. Move the stage's new files aside, and start it again.
4. If the line that had failed now completes, keep the repair. A later failure begins at 1.
5. If not, take the repair back. Go to 3 for another one, if this start may be repeated too.
"""

from __future__ import annotations

import glob
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field

from pinsmith.base.advice import Command, advice
from pinsmith.base.errors import NotRestored, PinsmithError
from pinsmith.base.text import listed
from pinsmith.commands.run import proof, restart
from pinsmith.commands.run.changes import Changes
from pinsmith.commands.run.policy import Policy, announce
from pinsmith.commands.run.restart import CannotSetAside, SetAside
from pinsmith.commands.run.supervisor import Supervisor
from pinsmith.commands.run.survived import Reporter
from pinsmith.index.session import IndexSession
from pinsmith.lock import entry
from pinsmith.observer import endings, processes
from pinsmith.observer.endings import Death
from pinsmith.observer.notes import Stage
from pinsmith.output import console
from pinsmith.repair import kept_lines
from pinsmith.repair.model import Budget, Evidence, NoRepair, Refuted, Repair
from pinsmith.repair.repair import find_repair
from pinsmith.session import plans
from pinsmith.session.context import Context
from pinsmith.session.mutex import ImageBusy

_SIBLING_PATIENCE = 10.0  # seconds
_RANK_PATIENCE = 3.0  # seconds for the rank that met the real fault to lock the image


@dataclass
class _Fault:
    """One failure, and what has been tried for it."""

    stage: Stage  # the latest start
    death: Death  # of the first start
    obstacle: str | None = None  # why the stage is not started again
    tried: list[Refuted] = field(default_factory=list)
    aside: list[SetAside] = field(default_factory=list)  # the new files of each failed start


class Repairer:
    """Follows a job from its first failure to its end. `context` is the image before the job."""

    def __init__(self, supervisor: Supervisor, context: Context, policy: Policy, reporter: Reporter) -> None:
        self._supervisor, self._context, self._policy, self._reporter = supervisor, context, policy, reporter
        self._observation = supervisor.observation
        python = context.snapshot.python.executable or ""
        self._changes = Changes(python, policy.install_options, policy.follows_install, console)
        self._restarts = 0
        self._seconds_left = float(policy.search_seconds)
        self._met: set[Stage] = set()
        self._postponed: list[_Fault] = []
        self._own_files: set[str] = set()  # those that --save has written

    def run(self) -> None:
        """Return when the command has ended, and all that can be done is done."""
        try:
            while self._supervisor.wait(self._supervisor.failed_stage):
                self._meet_failure()
            self._observation.close_bell()
            self._after_the_command()
        finally:
            self._observation.close_bell()
            self._supervisor.wait(lambda: False)
            self._take_back(is_last_chance=True)
            self._changes.finish()

    def _meet_failure(self) -> None:
        stage = self._supervisor.failed_stage()
        assert stage
        death = endings.death_of(stage)
        if death is None or self._supervisor.was_told_to_stop or endings.is_expected(stage.first):
            self._release(stage)
            return
        self._met.add(stage)
        self._reporter.leave_out(death.failure)
        fault = _Fault(stage, death)
        self._take_back()  # another job may have stood in the way of that
        if self._changes.unconfirmed:
            fault.obstacle = "another job is running in this image"
        elif self._shut_down(fault):
            self._try_repair(fault)
        if fault.stage in self._met:  # a start that got past the line may already wait with a new failure
            self._release(fault.stage)
        self._put_files_back(fault)
        if fault.obstacle:
            self._postponed.append(fault)

    def _try_repair(self, fault: _Fault) -> None:
        """Whatever goes wrong in a repair, the job's own exit code stands."""
        try:
            if fault.obstacle:
                self._repair_for_next_start(fault)
            else:
                self._repair_and_restart(fault)
        except KeyboardInterrupt:
            announce("No repair was made: the job was told to stop.")
        except (ImageBusy, CannotSetAside) as error:
            fault.obstacle = error.message
        except NotRestored:
            raise
        except PinsmithError as error:
            announce(f"The repair failed: {error.message.rstrip('.')}. ", error.advice)
        self._take_back()

    def _shut_down(self, fault: _Fault) -> bool:
        """Steps 1 and 2. Return whether the stage now waits for its restart."""
        stage, supervisor = fault.stage, self._supervisor
        fault.obstacle = self._obstacle(stage)
        if fault.obstacle:
            return False
        self._observation.answer(stage.first, shut_down=True)
        supervisor.wait(lambda: stage.first.question or not processes.is_alive(stage.first.pid))
        if stage.first.question != "restart":
            fault.obstacle = "it did not shut down in the usual way"
        else:  # its threads, its workers and its shutdown may have done more
            fault.obstacle = restart.end_leftovers(stage)
            self._observation.read()
            fault.obstacle = fault.obstacle or self._obstacle(stage)
        return not fault.obstacle

    def _obstacle(self, stage: Stage) -> str | None:
        if self._restarts >= self._policy.most_restarts:
            return f"--max-restarts is {self._policy.most_restarts}"
        obstacle = restart.obstacle(stage, self._supervisor, self._policy)
        if obstacle or self._policy.restarts_always:
            return obstacle
        return restart.unseen_change(stage, self._supervisor, self._own_files)

    def _repair_and_restart(self, fault: _Fault) -> None:
        """Steps 3 to 5."""
        while True:
            with self._supervisor.interruptible(), self._changes.locked():
                if not fault.tried and self._was_changed_since(fault.stage):
                    self._start_again(fault, "since another command has changed the image", {})
                    fault.aside.clear()
                    return
                repair = self._find_and_apply(fault)
            if repair is None:
                return
            if self._prove(fault, repair):
                self._keep(repair)
                fault.aside.clear()
                return
            if not self._refute(fault, repair):
                return

    def _find_and_apply(self, fault: _Fault) -> Repair | None:
        """With no restart to come, only a repair that is proven already is applied."""
        # The job, or an earlier repair, may have changed the image.
        self._context = entry.load(self._context.options, self._policy.install_options.lock)
        with plans.index_session(self._context, console) as index_session:
            found = self._find(fault, index_session)
            if isinstance(found, NoRepair):
                announce(f"No repair was made: {found.reason}. ", found.hint)
                fault.obstacle = None
                return None
            if not fault.tried:
                announce(f"The job died of a version fight: {found.cause}.")
            if fault.obstacle and not found.is_proven:
                self._advise(fault, found, "but only a start can prove it")
                return None
            try:
                self._changes.push(self._context, index_session, found, needs_a_start=not fault.obstacle)
            except ImageBusy as busy:
                if self._supervisor.code is None:
                    raise
                fault.obstacle = busy.message
                self._advise(fault, found, "and it was not made")
                return None
        return found

    def _find(self, fault: _Fault, index_session: IndexSession) -> Repair | NoRepair:
        process, python = fault.death.process, self._context.snapshot.python
        in_image = any(f"{python.target}/" in frame.file for frame in fault.death.failure.last.frames)
        if os.path.realpath(process.prefix) != python.prefix and not in_image:
            hint = f"To repair that one, pass --python {process.prefix}."
            return NoRepair(f"the failure is in another environment, {process.prefix}", hint)
        evidence = Evidence(fault.death.failure, script=process.inline_code, tried=tuple(fault.tried))
        began = time.monotonic()
        try:
            budget = Budget(seconds=max(int(self._seconds_left), 1))
            return find_repair(self._context, index_session, evidence, budget, console)
        finally:
            self._seconds_left -= time.monotonic() - began

    def _advise(self, fault: _Fault, repair: Repair, why_not: str) -> None:
        announce(f"The command is not started again: {fault.obstacle}.")
        lines = tuple(kept_lines.lines_to_keep(repair.plan, repair.fix))
        how = advice(" To make it: ", Command("install", lines)) if lines else ""
        announce(f"The likely repair is {repair.description}, {why_not}.", how)

    def _start_again(self, fault: _Fault, why: str, variables: dict[str, str | None]) -> Stage:
        """Return the stage of the new start, or the old one if there is none."""
        failed = fault.stage
        if not self._policy.restarts_always:
            aside = SetAside(failed)
            aside.move()
            fault.aside.append(aside)
            if aside.paths:
                announce(f"The failed start made {listed(aside.paths)}. Moved to {listed(aside.folders)}.")
        announce(f"Starting the command again, {why}.")
        self._restarts += 1
        self._observation.answer(failed.first, variables=variables)

        def newest() -> Stage:
            return [one for one in self._observation.stages.values() if one.first.pid == failed.first.pid][-1]

        self._supervisor.wait(lambda: newest() is not failed or not processes.is_alive(failed.first.pid))
        if failed in self._supervisor.streams:
            self._supervisor.streams.pop(failed).close()
        return newest()

    def _prove(self, fault: _Fault, repair: Repair) -> bool:
        """Start the stage again, and wait until the line that failed has completed, or cannot."""
        first = fault.stage.first
        took = first.ending.at - first.began if first.ending else 0
        stacks = proof.stacks_to_watch(fault.death)
        watch = ([list(map(tuple, stack)) for stack in stacks], 2 * took + 60)
        self._observation.leave(f"prove.{first.pid}", watch if stacks else None)
        stage = fault.stage = self._start_again(fault, f"with {repair.description}", dict(repair.fix.env))

        def has_ended() -> bool:
            if time.time() > stage.first.began + 2 * took + _SIBLING_PATIENCE:
                self._release_failures_beside(stage)
            return stage.first.question == "repair" or not processes.is_alive(stage.first.pid)

        self._supervisor.wait(lambda: has_ended() or stage.facts("completed"))
        self._observation.leave(f"prove.{first.pid}", None)
        # In a loop, the line may complete a few times before it fails as it did.
        self._supervisor.wait(has_ended, seconds=stage.first.began + 1.5 * took + 2 - time.time())
        return proof.has_passed(stage, fault.death.failure, stacks, self._supervisor.was_told_to_stop)

    def _release_failures_beside(self, restarted: Stage) -> None:
        """Other stages that fail wait for their turn. But the restarted one may be waiting for their end."""
        for stage in self._observation.stages.values():
            if stage is not restarted and stage.first.question == "repair":
                self._release(stage)

    def _refute(self, fault: _Fault, repair: Repair) -> bool:
        """Step 5. Return whether another repair may be tried."""
        stage = fault.stage
        self._met.add(stage)
        death = endings.death_of(stage)
        fault.tried.append(Refuted(repair, death.failure if death else None))
        if death:
            self._reporter.leave_out(death.failure)
        announce(f"The line that had failed did not complete with {repair.description}. Taking that back.")
        may_go_on = False
        if stage.first.question == "repair" and not self._supervisor.was_told_to_stop:
            may_go_on = self._shut_down(fault)
        elif stage.first.ending is None and not self._supervisor.was_told_to_stop:
            fault.obstacle = "its last start crashed"
            self._reporter.leave_out_crashes()
        if not may_go_on:
            self._release(stage)
        self._take_back()
        return may_go_on and not self._changes.unconfirmed

    def _take_back(self, is_last_chance: bool = False) -> None:
        repair = self._changes.unconfirmed
        try:
            self._changes.take_back_unconfirmed()
        except NotRestored:
            raise
        except PinsmithError as error:
            if repair and is_last_chance:
                announce(f"{repair.description} is not proven, but is still in the image: {error.message}.")
                announce("To take it back: ", Command("undo"))

    def _keep(self, repair: Repair) -> None:
        """Step 4."""
        self._changes.unconfirmed = None
        announce(f"The line that had failed now completes. The repair stays: {repair.description}.")
        kept = kept_lines.show_or_save(repair.plan, repair.fix, self._context, self._policy.saves, console)
        self._own_files.update(map(os.path.realpath, kept.files))

    def _release(self, stage: Stage) -> None:
        if stage.first.question in ("repair", "restart"):
            self._observation.answer(stage.first)

    def _put_files_back(self, fault: _Fault) -> None:
        """No repair stayed, so leave the files as the first start did. The last start's go aside instead."""
        if not fault.aside:
            return
        last = fault.stage
        if fault.tried and not fault.obstacle and last.first.ending and last.first.ending.code > 0:
            with suppress(PinsmithError):
                SetAside(last).move()
        fault.aside[0].put_back()

    def _after_the_command(self) -> None:
        """Step 1. A failure that the script expected counts now, if the command has failed right after it."""
        code, stages = self._supervisor.code or 0, list(self._observation.stages.values())
        if self._supervisor.was_told_to_stop:
            return
        last = stages[-1] if stages else None
        death = endings.death_of(last) if last and last not in self._met and code > 0 else None
        if last and death:
            self._reporter.leave_out(death.failure)
            self._postponed.append(_Fault(last, death, "the command has ended"))
        self._take_back()
        by_signature = {fault.death.failure.signature: fault for fault in self._postponed}
        for fault in by_signature.values() if not self._changes.unconfirmed else ():
            self._try_repair(fault)
        if code > 0 and not self._met and not death:
            self._say_why_not(code, bool(stages))
        if code > 0 and processes.is_one_rank_of_many(os.environ):
            self._wait_for_other_ranks()

    def _repair_for_next_start(self, fault: _Fault) -> None:
        with self._supervisor.interruptible(), self._changes.locked():
            if not fault.tried and self._was_changed_since(fault.stage):
                announce("The image has changed since the failure. Start the job again.")
                return
            repair = self._find_and_apply(fault)
        if repair:
            announce(f"The command is not started again: {fault.obstacle}.")
            announce(f"Repaired the image with {repair.description}. Start the job again when that is safe.")
            kept_lines.show_or_save(repair.plan, repair.fix, self._context, False, console)
            if self._policy.saves:
                announce("Nothing was saved, since the job has not yet run with this repair.")

    def _was_changed_since(self, stage: Stage) -> bool:
        """Whether packages came after the stage began, as from another job that met the same fault."""
        if any(".dist-info/" in path for path, *_ in stage.facts("write")):
            return False  # it has run pip itself
        site = glob.escape(self._context.snapshot.python.target or "")
        with suppress(OSError):
            return any(
                os.stat(path).st_ctime > stage.first.began for path in glob.glob(f"{site}/*.dist-info")
            )
        return True

    def _say_why_not(self, code: int, was_observed: bool) -> None:
        why = "no Python exception ended it" if was_observed else "none of its processes could be observed"
        search = Command("fix", ("--good", "DATE"), tuple(self._supervisor.command))
        console.tell(
            advice(f"pinsmith: The command exited with {code}, but {why}. If it worked before, try: ", search)
        )

    def _wait_for_other_ranks(self) -> None:
        """A launcher stops every rank as soon as one exits. So none exits while another repairs."""
        with suppress(KeyboardInterrupt), self._supervisor.interruptible():
            time.sleep(_RANK_PATIENCE)
            with self._changes.locked():
                pass
