"""Tell of version fights that the job lives through: logged exceptions, warnings, crashes and saved files.

Each cause is told once, from a thread, while the job runs. Nothing is changed under the job.
"""

from __future__ import annotations

import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from pinsmith.base.advice import Command, Prose, advice
from pinsmith.base.errors import PinsmithError
from pinsmith.base.text import listed
from pinsmith.commands.run.policy import Policy, announce
from pinsmith.commands.run.supervisor import Supervisor
from pinsmith.observer.notes import Process, Stage, failure_of
from pinsmith.session.context import Context

if TYPE_CHECKING:
    from pinsmith.diagnosis.failure import Failure
    from pinsmith.source.module_index import ModuleIndex

_SETTLING = 1.0  # seconds; a process that logs an exception often dies of it a moment later
_LAUNCHERS_SECONDS = 5.0
_SEARCH_SECONDS = 120
_MOST_CAUSES = 20


class _Silent:
    """A Progress that shows nothing: the streams are the job's."""

    def tell(self, text: str) -> None:
        pass

    def working(self, title: str) -> AbstractContextManager[None]:
        return nullcontext()

    def confirm(self, question: str) -> bool:
        return False


class Reporter:
    """Call `look` while the job runs, and `finish` when it has ended."""

    def __init__(self, supervisor: Supervisor, context: Context, policy: Policy) -> None:
        self._supervisor, self._context, self._policy = supervisor, context, policy
        self._counts: dict[object, int] = {}  # how much of each growing list has been read
        self._known: set[object] = set()  # failures, causes and warnings that need no word, or have had it
        self._told = 0
        self._thread: threading.Thread | None = None

    def leave_out(self, failure: Failure) -> None:
        """The job died of this one, which is told in another way."""
        self._known.update(raised.first_line for raised in failure.chain)

    def leave_out_crashes(self) -> None:
        """Those so far came of a repair that has been taken back."""
        self._counts["crashes"] = len(self._supervisor.observation.crashes())

    def look(self) -> None:
        """Start on what is new, unless the thread is still at work."""
        if self._thread and self._thread.is_alive():
            return
        self._tell_of_warnings()
        failures = list(self._new_failures(time.time() - _SETTLING))
        if failures:
            self._thread = threading.Thread(target=self._tell_of_all, args=(failures,), daemon=True)
            self._thread.start()

    def finish(self) -> None:
        """Tell of the rest. A job that was told to stop is not held up."""
        with suppress(KeyboardInterrupt), self._supervisor.interruptible():
            if self._thread:
                self._thread.join()
            self._tell_of_warnings()
            self._tell_of_crash()
            self._tell_of_all(list(self._new_failures(time.time())))

    def _new_failures(self, before: float) -> Iterator[tuple[Failure, Process]]:
        for stage in self._supervisor.observation.stages.values():
            if stage.first.question:
                continue  # it may be about to get a repair
            for process in stage.processes:
                for chain, at in process.shown[self._counts.get(process, 0) :]:
                    if at > before:
                        break
                    self._counts[process] = self._counts.get(process, 0) + 1
                    yield failure_of(chain), process
                yield from self._death_of_child(process, stage, before)

    def _death_of_child(
        self, child: Process, stage: Stage, before: float
    ) -> Iterator[tuple[Failure, Process]]:
        """A launcher may need a while to end after its rank, so this waits longer."""
        if child.ending is None or child.ending.code <= 0 or child.id in self._known:
            return
        if stage.first.ending or child.ending.at < before - _LAUNCHERS_SECONDS:
            from pinsmith.observer.endings import unheeded_death

            self._known.add(child.id)
            failure = unheeded_death(child, stage)
            if failure:
                yield failure, child

    def _tell_of_all(self, failures: list[tuple[Failure, Process]]) -> None:
        for failure, process in failures:
            is_new = self._known.isdisjoint([failure.signature, failure.root.first_line])
            self._known.add(failure.signature)
            if is_new and self._told < _MOST_CAUSES:
                with suppress(PinsmithError, OSError):  # the image may be changing meanwhile
                    self._tell_of(failure, process)

    def _tell_of(self, failure: Failure, process: Process) -> None:
        from pinsmith.lock import entry
        from pinsmith.repair.repair import cause_of

        context = entry.load(self._context.options, self._policy.install_options.lock)
        try:
            cause, way_out = _repair_of(failure, process, context)
        except PinsmithError:  # such as an index that is down
            cause, way_out = "", ""
        if not cause:
            known = cause_of(failure, context.case, process.inline_code)
            if known and known.is_certain:
                cause, way_out = known.finding.as_cause, advice("The fix: ", known.finding.fix)
        if cause and cause not in self._known:
            self._known.add(cause)
            self._told += 1
            announce(f"The job went on after a version fight: {cause}.")
            announce(way_out)

    def _tell_of_warnings(self) -> None:
        for stage in self._supervisor.observation.stages.values():
            notes = stage.notes[self._counts.get(stage, 0) :]
            self._counts[stage] = len(stage.notes)
            for kind, facts in notes:
                if kind == "warning":
                    self._tell_of_warning(" ".join(facts[1].split()), facts[2])
                elif kind == "config" and facts[0] not in self._known:
                    self._tell_of_config(facts[0])

    def _tell_of_config(self, path: str) -> None:
        """A model of a newer major release can load wrongly, and without a word."""
        from pinsmith.diagnosis import saved_files
        from pinsmith.output import findings

        self._known.add(path)
        files = saved_files.read([path], self._module_index)
        findings.show_findings(list(saved_files.of_newer_majors(files, self._module_index)), sys.stderr)

    def _tell_of_warning(self, text: str, file: str) -> None:
        from pinsmith.knowledge.effects import effects_table

        gist = tuple(re.findall(r"\d+\.\d[\w.]*", text)) or text  # one may come for each saved object
        is_about_versions = any(re.search(row, text, re.I) for row in effects_table().version_warnings)
        if gist in self._known or not is_about_versions:
            return
        self._known.add(gist)
        library = self._package_of([file]) or "A library"
        announce(f"{library} warns that a result may depend on versions: {text[:300]}")
        announce("If it worked before, try: ", self._search_from_a_good_day())

    def _tell_of_crash(self) -> None:
        """The innermost frame comes first. If none is in a package, the compiled modules are the suspects."""
        report = self._supervisor.observation.crashes()[self._counts.get("crashes", 0) :]
        if not report:
            return
        package = self._package_of(re.findall(r'File "(.*?)", line', report))
        where = f" in {package}" if package else ""
        modules = re.findall(r"[:,] ([\w.]+)", report.partition("Extension modules")[2].partition("(")[0])
        owners = dict.fromkeys(filter(None, map(self._module_index.provider_of, modules)))
        if owners and not package:
            where = f", with compiled code of {listed(owners)} loaded"
        announce(f"Python crashed{where}. If it worked before, try: ", self._search_from_a_good_day())

    def _search_from_a_good_day(self) -> Command:
        return Command("fix", ("--good", "DATE"), tuple(self._supervisor.command))

    @cached_property
    def _module_index(self) -> ModuleIndex:
        from pinsmith.source.module_index import FileModuleIndex

        return FileModuleIndex(self._context.case)

    def _package_of(self, files: Iterable[str]) -> str:
        """The first installed package that one of these files belongs to, with its version."""
        for file in files:
            package = self._context.snapshot.packages.get(self._module_index.owner_of(file) or "")
            if package:
                return str(package)
        return ""


def _repair_of(failure: Failure, process: Process, context: Context) -> tuple[str, Prose]:
    """Return the cause and the way out. Both are empty if the search finds none."""
    from pinsmith.repair import kept_lines
    from pinsmith.repair.repair import Budget, Evidence, NoRepair, find_repair
    from pinsmith.session import plans

    evidence = Evidence(failure, script=process.inline_code, is_only_told=True)
    with plans.index_session(context, _Silent()) as index_session:
        found = find_repair(context, index_session, evidence, Budget(seconds=_SEARCH_SECONDS), _Silent())
    if isinstance(found, NoRepair):
        return (found.reason, found.hint) if found.edits else ("", "")
    kind = "repair" if found.is_proven else "likely repair"
    lines = tuple(kept_lines.lines_to_keep(found.plan, found.fix))
    how = advice(" When the job has ended, run: ", Command("install", lines)) if lines else ""
    return found.cause, advice(f"The {kind} is {found.description}.", how)
