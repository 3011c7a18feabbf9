"""Find edits of the project that clear its errors. Every edit is replayed before it is offered or saved.

1. Replay the build with each change that might clear an error (changes.py), until one does.
2. If that brings a new error to light, look for a change for that one too.
3. Keep the changes that worked while looking at the next error, so that all of them work together.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from pinsmith.base.edit import Edit, together
from pinsmith.base.errors import BadInput, OperationFailed
from pinsmith.builds import faults
from pinsmith.builds.model import LineKind
from pinsmith.checks.finding import Finding
from pinsmith.checks.graph import Graph
from pinsmith.commands.preflight import changes
from pinsmith.commands.preflight.assessment import Assessment, Assessor, Key, key_of
from pinsmith.commands.preflight.changes import LineChange, Variant
from pinsmith.requirements import editor, kinds, toml_formats
from pinsmith.requirements.editor import Applies, CannotEdit, Verbatim

_MOST_REPLAYS = 50  # for one Build
_LONGEST_CHAIN = 6


@dataclass(frozen=True)
class ReplayedEdits:
    """Changes that were replayed together, and the findings that they clear."""

    variant: Variant
    result: Assessment
    clears: frozenset[Key] = frozenset()
    left: Finding | None = None  # a new error that no change was found for

    @property
    def edits(self) -> list[Edit | str]:
        """What the user has to write or do."""
        image = self.result.prediction.snapshot
        return [each.edit(image) if isinstance(each, LineChange) else each for each in self.variant.changes]

    def __str__(self) -> str:
        if self.left:
            rest = f"That clears this error, and another comes to light: {self.left.what}"
            return f"{together(self.edits)}. {rest}"
        return together(self.edits)


class EditSearch:
    """The search for one Build. With `to_save`, it takes only changes that `save` can write."""

    def __init__(self, assessor: Assessor, to_save: bool = False) -> None:
        self._assessor = assessor
        self._to_save = to_save
        self._replays = 0

    def ways_out(self, start: Assessment) -> Iterator[ReplayedEdits]:
        """Yield a way out of each error for which there is one. Each builds on those before it."""
        findings = list(start.troubles.values()) if self._to_save else start.report.errors
        current, earlier = start, None
        for finding in findings:
            if key_of(finding) not in current.troubles:
                continue
            way = self._way_out(current, current.troubles[key_of(finding)])
            if way and not (way.left and self._to_save):
                way = replace(way, clears=frozenset(current.troubles.keys() - way.result.troubles.keys()))
                if earlier and not self._to_save:  # the user makes all the edits at once
                    variant = way.variant.after(earlier.variant)
                    way = replace(way, variant=variant, clears=way.clears | earlier.clears)
                yield way
                current, earlier = way.result, way

    def _way_out(
        self, before: Assessment, finding: Finding, cleared: tuple[Key, ...] = ()
    ) -> ReplayedEdits | None:
        """Return the changes that clear a finding and bring no new error; or else some that only clear it.

        `cleared` are the findings that the changes so far have cleared. None of them may come back.
        """
        half_way = None
        goals = (*cleared, key_of(finding))
        for variant in changes.for_finding(before, finding, may_change_python=not cleared):
            if self._to_save and not _can_be_saved(variant):
                continue
            if finding.id == faults.NO_SOLUTION and self._still_collide(variant, before):
                continue
            after = self._replay(variant)
            if after is None or not after.troubles.keys().isdisjoint(goals):
                continue
            if changes.is_harmful(variant, after):
                continue
            way = self._finished(ReplayedEdits(variant, after), set(before.troubles), goals)
            if way.left is None:
                return way
            has_got_further = before.prediction.stopped_at or not way.result.prediction.stopped_at
            # On another Python, the new error may only hide this one.
            if half_way is None and has_got_further and after.python == before.python:
                half_way = way
        return half_way

    def _still_collide(self, variant: Variant, before: Assessment) -> bool:
        """Try the blamed lines alone. Among all the lines, uv may only name another fault first."""
        stopped, names = before.prediction.stopped_at, {line.name for line in before.prediction.blamed}
        if stopped not in before.build.installs:
            return False
        *earlier, last = variant.build.installs[: before.build.installs.index(stopped) + 1]
        alone = replace(last, lines=tuple(line for line in last.lines if line.name in names))
        after = self._replay(Variant(replace(variant.build, installs=[*earlier, alone], is_stage=True)))
        return after is not None and any(error.id == faults.NO_SOLUTION for error in after.report.errors)

    def _finished(self, way: ReplayedEdits, known: set[Key], cleared: tuple[Key, ...]) -> ReplayedEdits:
        """Step 2. A new warning is worth a try too, but may stay."""
        while new := [finding for key, finding in way.result.troubles.items() if key not in known]:
            more = self._way_out(way.result, new[0], cleared) if len(cleared) < _LONGEST_CHAIN else None
            if more and not more.left:
                way = ReplayedEdits(more.variant.after(way.variant), more.result)
            elif key_of(new[0]) in way.result.keys:
                return replace(way, left=new[0])
            known = known | {key_of(new[0])}
        return way

    def _replay(self, variant: Variant) -> Assessment | None:
        self._replays += 1
        if self._replays > _MOST_REPLAYS:
            return None
        try:
            return self._assessor.assess(variant.build)
        except OperationFailed:
            return None


def _can_be_saved(variant: Variant) -> bool:
    """A lock, or a file with hashes, has to be made again by its own tool."""
    for change in variant.changes:
        if not isinstance(change, LineChange) or not change.limit:
            return False
        if (
            change.install.requires_hashes
            or change.install.preferred
            or change.new.kind is not LineKind.WRITTEN
        ):
            return False
        if not change.file or kinds.kind_of(change.file) not in (kinds.PIP, kinds.PYPROJECT):
            return False
    return True


def save(ways: Iterable[ReplayedEdits]) -> list[Edit | str]:
    """Write the changes into the project's files, and return them. Raises CannotEdit."""
    texts: dict[Verbatim, str] = {}
    edits = []
    try:
        for way in ways:
            edits += way.edits
            for change in way.variant.changes:
                assert isinstance(change, LineChange)
                if os.path.islink(change.file) and not os.path.exists(change.file):
                    raise CannotEdit(f"{change.file} is a link that leads nowhere")
                original = editor.read(change.file)
                applies = Graph(way.result.prediction.snapshot).applies
                texts[original] = _with_limit(texts.get(original, original.text), change, applies)
        for original, text in texts.items():
            original.write(text)
    except BadInput as error:
        raise CannotEdit(error.message) from None
    except OSError as error:
        raise CannotEdit(error.strerror) from None
    return edits


def _with_limit(text: str, change: LineChange, applies: Applies) -> str:
    wanted = replace(change.new, text=change.limit).parsed
    if kinds.kind_of(change.file) == kinds.PIP:
        return editor.with_line(text, wanted, applies)
    if not toml_formats.takes_dependencies(text, change.file):
        raise CannotEdit(f"{change.file} has no [project] dependencies")
    return editor.with_item(text, ("project", "dependencies"), wanted, applies)
