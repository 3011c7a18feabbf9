"""Ask the real objects about the project's uses. `inspector.py` is the other end, in the image."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from pinsmith.base.text import read
from pinsmith.knowledge.job import Use, UseKind
from pinsmith.knowledge.step_table import IMPORT, DeepStep
from pinsmith.source.reader import Answer, Lookup

_INSPECTOR = os.path.join(os.path.dirname(__file__), "inspector.py")
_OF_OBJECTS = (UseKind.MODULE, UseKind.NAME, UseKind.KEYWORD, UseKind.POSITIONAL)


class Questions:
    """Some uses, written to a file below `scratch` for a step to read."""

    def __init__(self, uses: Iterable[Use], scratch: str) -> None:
        self._uses = [use for use in uses if use.kind in _OF_OBJECTS]
        folder = tempfile.mkdtemp(prefix="uses-", dir=scratch)
        self._questions, self._answers = os.path.join(folder, "questions"), os.path.join(folder, "answers")
        rows = [[use.kind.value, use.name, use.word, use.positional] for use in self._uses]
        Path(self._questions).write_text(json.dumps(rows), encoding="utf-8")

    def asking(self) -> DeepStep:
        """Return a step that answers them all."""
        return self._step(f"['answer']({self._questions!a}, {self._answers!a})")

    def requiring(self) -> DeepStep:
        """Return a step that fails as the job would, at the first use that does not work."""
        return self._step(f"['require']({self._questions!a})")

    def answers(self) -> dict[Use, Lookup]:
        """Return what the asking step wrote. What it did not get to is unsure."""
        answers = dict.fromkeys(self._uses, Lookup(Answer.UNSURE))
        lines = (read(self._answers) or "").split("\n")[:-1]
        for use, line in zip(self._uses, lines, strict=False):
            answer, missing, needs = json.loads(line)
            answers[use] = Lookup(Answer(answer), missing, needs)
        return answers

    def _step(self, call: str) -> DeepStep:
        return DeepStep("the project's uses", IMPORT, f"import runpy; runpy.run_path({_INSPECTOR!a}){call}")
