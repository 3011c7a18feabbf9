"""Write a requirement into the text of a requirements file."""

from __future__ import annotations

from packaging.requirements import Requirement as ParsedRequirement

from pinsmith.requirements import narrowing, pip_format, verbatim
from pinsmith.requirements.narrowing import Applies, CannotEdit


def with_requirement(text: str, wanted: ParsedRequirement, applies: Applies) -> str:
    """Narrow the package's line, or add a line if it has none."""
    lines = _lines_about(text, wanted, applies)
    if any(narrowing.implies(line, wanted) for line in lines.values()):
        return text

    if lines and not wanted.extras:
        start = _start_of_line(text, min(lines))
        edited = text[:start] + narrowing.narrowed(text[start:], wanted)
    elif text.rstrip().endswith("\\"):  # pip would join the next line to this one
        edited = verbatim.with_last_lines(text, ["", str(wanted)])
    else:
        edited = verbatim.with_last_lines(text, [str(wanted)])

    if not any(narrowing.implies(line, wanted) for line in _lines_about(edited, wanted, applies).values()):
        raise CannotEdit(f"its line for {wanted.name} has an unusual form")
    return edited


def _lines_about(text: str, wanted: ParsedRequirement, applies: Applies) -> dict[int, str]:
    """Return the package's requirements, by the number of their line."""
    lines = {}
    for number, line in pip_format.logical_lines(verbatim.LINE_END.sub("\n", text)):
        requirement = pip_format.without_options(line)
        if narrowing.is_about(requirement, wanted, applies):
            lines[number] = requirement
    return lines


def _start_of_line(text: str, number: int) -> int:
    starts = [0, *(line_end.end() for line_end in verbatim.LINE_END.finditer(text))]
    return starts[number - 1]
