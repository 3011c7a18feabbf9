"""One failed run, with all that its traceback and the image's source say about it."""

from __future__ import annotations

import builtins
import re
from dataclasses import dataclass
from datetime import datetime

from packaging.version import Version

from pinsmith.base import versions
from pinsmith.checks import gate
from pinsmith.checks.case import Case
from pinsmith.diagnosis import causes, clues, messages, saved_files, tracebacks
from pinsmith.diagnosis.blame import Blame, BlameKind
from pinsmith.diagnosis.known_causes import Cause
from pinsmith.diagnosis.saved_files import SavedFile
from pinsmith.repair import proof, source_tests
from pinsmith.repair.proof import Proof
from pinsmith.repair.releases import Releases
from pinsmith.repair.runner import Run
from pinsmith.repair.source_tests import SourceTest
from pinsmith.repair.statements import Spot
from pinsmith.source.module_index import FileModuleIndex, ModuleIndex

_NETWORK_ERROR = re.compile(r"(?:Connect|Connection|HTTP|HTTPStatus|URL|SSL|Proxy|Timeout)(?:Error)?$")
_LOOKUP_ERRORS = ("KeyError", "IndexError", "ZeroDivisionError", "StopIteration")
# Compiled code shows no `raise`. Libraries' own classes have names such as `ArrowInvalid`.
_REFUSING_CLASS = re.compile(r"ValueError|Valid|Invalid|Parse|Decode|NotFitted")
_ABOUT_SAFETY = re.compile(r"safe|secur|trust|vulnerab|arbitrary|malicious|allow|weights_only", re.IGNORECASE)


@dataclass(frozen=True)
class Diagnosis:
    """A failure, and the image in which it happened."""

    module_index: ModuleIndex  # after a trial, its files last only until the next one
    run: Run
    blame: Blame | None = None
    causes: tuple[Cause, ...] = ()
    spots: tuple[Spot, ...] = ()  # the innermost first
    tests: tuple[SourceTest, ...] = ()  # for the very name in the error
    saved_files: tuple[SavedFile, ...] = ()
    proof: Proof | None = None

    @property
    def case(self) -> Case:
        """The image in which it failed."""
        return self.module_index.case

    def installed(self, name: str) -> Version | None:
        """Return a package's version in that image, without its build label."""
        package = self.case.snapshot.packages.get(name)
        return versions.version(package.public_version) if package else None

    def date_of(self, name: str, releases: Releases) -> datetime | None:
        """Return when the installed release of a package came out, if the index says."""
        version = self.installed(name)
        return releases.date(name, version) if version else None

    def is_old_pickle_of(self, name: str) -> bool:
        """Return whether it was loading the package's own objects, and was not refused for safety."""
        is_for_safety = self.blame is not None and _ABOUT_SAFETY.search(messages.readable(self.blame.raised))
        return not is_for_safety and any(file.is_pickle and name in file.writers for file in self.saved_files)

    def tests_of(self, name: str) -> list[SourceTest]:
        """Return the source tests of one package."""
        return [test for test in self.tests if test.package == name]

    def spots_of(self, name: str) -> list[Spot]:
        """Return one package's frames."""
        return [spot for spot in self.spots if spot.package == name]

    @property
    def is_refusal(self) -> bool:
        """Whether a package refuses its input on purpose. An older one may only lack the check."""
        blame = self.blame
        if blame is None or blame.is_loading or not blame.callers or blame.kind is BlameKind.BINARY_MISMATCH:
            return False
        raised = blame.raised
        if raised.kind.endswith("ImportError") or messages.is_about_unpacking(raised):
            return False
        if blame.provider and source_tests.wanted_name(blame.request):
            return False  # a `__getattr__` or a decorator says that a name is not there
        if blame.is_deliberate or _REFUSING_CLASS.search(raised.kind):
            return True
        # It may have caught an error of its own, to say in its place what is wrong with the input.
        for later in self.run.failure.chain if self.run.failure else ():
            if later.is_deliberate and self.module_index.owner_of(later.frames[-1].file) == blame.callers[0]:
                return True
        return False

    @property
    def is_of_machine(self) -> bool:
        """Whether it is about a file, a permission or the network. A compiled symbol gives an OSError too."""
        if self.blame is None or self.blame.kind is BlameKind.BINARY_MISMATCH:
            return False
        kind = self.blame.raised.kind
        builtin = getattr(builtins, kind, None)
        return (isinstance(builtin, type) and issubclass(builtin, OSError)) or bool(
            _NETWORK_ERROR.search(kind)
        )

    @property
    def is_of_input(self) -> bool:
        """Whether it looks like the fault of the user's input or of the machine."""
        blame = self.blame
        if blame is None or not blame.callers or self.is_of_machine:
            return True
        users_source = clues.users_source(blame.raised, self.module_index)
        for text in re.findall(r"(?<!\w)['\"`]([^'\"`\n]{3,})['\"`]", blame.raised.message):
            if f"'{text}'" in users_source or f'"{text}"' in users_source:
                return True
        is_straight_from_user = len(blame.callers) == 1 and not self.saved_files
        return is_straight_from_user and (blame.raised.kind in _LOOKUP_ERRORS or self.is_refusal)


def diagnose(run: Run, case: Case, script: str) -> Diagnosis:
    """Explain a failed run in the image of `case`. `script` is the user's code that no file holds."""
    module_index = FileModuleIndex(case, script)
    failure = tracebacks.unwrapped(run.failure) if run.failure else None
    explanation = causes.explain_failure(failure, run.log, module_index, gate.check(case))
    blame = explanation.blame
    if run.timed_out and not (blame and blame.is_loading):
        return Diagnosis(module_index, run)  # it may only be slow
    if failure is None or blame is None or not (blame.is_about_packages or explanation.causes):
        return Diagnosis(module_index, run, blame, explanation.causes)
    spots = source_tests.spots_of(blame, module_index)
    return Diagnosis(
        module_index,
        run,
        blame,
        explanation.causes,
        tuple(spots),
        tuple(source_tests.of_request(blame, spots, module_index)),
        tuple(saved_files.being_loaded(failure, module_index)),
        proof.of_failure(failure, blame, module_index),
    )
