"""A requirements.txt, as a Gradio Space installs it."""

from __future__ import annotations

import re
from shlex import quote

from pinsmith.base.credentials import REFERENCE
from pinsmith.base.text import listed
from pinsmith.export import stack
from pinsmith.export.model import Export
from pinsmith.knowledge.rules import Fix
from pinsmith.output.quoting import comment


def render(export: Export) -> list[str]:
    lines, entries = export.header(), stack.entries(export)
    for variable in export.variables.items():
        lines.append(comment(f"In the platform's settings, {Fix(env=(variable,))}"))
    if overruled := stack.overruled(export):
        lines += [
            comment(f"The plan overrules what other packages declare about {listed(overruled, 9)}."),
            comment("This file cannot say so: only with --no-deps does it install exactly this list."),
        ]
    lines += [f"--{name} {_option_value(value)}" if value else f"--{name}" for name, value in export.places]
    # One package's page, since a whole extra index would shadow the default one for uv.
    pages = (f"{entry.index.rstrip('/')}/{entry.name}/" for entry in entries if entry.index)
    lines += [f"--find-links {_option_value(page)}" for page in pages]
    return [*lines, "", *(f"{entry.requirement}  {comment(entry.reason)}" for entry in entries)]


def _option_value(text: str) -> str:
    """pip and uv fill in `${NAME}` themselves, so it needs no quotes."""
    literal = re.sub(REFERENCE, "x", text)
    return text if quote(literal) == literal else quote(text)
