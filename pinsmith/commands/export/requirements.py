"""A requirements.txt, as a Gradio Space installs it."""

from __future__ import annotations

import re
from shlex import quote

from pinsmith.base.credentials import REFERENCE
from pinsmith.base.text import listed
from pinsmith.commands.export import stack
from pinsmith.commands.export.model import Export
from pinsmith.knowledge.rules import Fix
from pinsmith.output.quoting import comment


def render(export: Export) -> list[str]:
    """Return the whole job as pins. What such a file cannot state goes in comments."""
    lines = export.header()
    for variable in export.variables.items():
        lines.append(comment(f"In the platform's settings, {Fix(env=(variable,))}"))
    overruled = stack.overruled(export)
    if overruled:
        lines += [
            comment(f"The plan overrules what other packages declare about {listed(overruled, 9)}."),
            comment("This file cannot say so: only with --no-deps does it install exactly this list."),
        ]

    pins = stack.pins(export)
    for name, value in export.places:
        lines.append(f"--{name} {_option_value(value)}" if value else f"--{name}")
    for pin in pins:
        if pin.index:
            # One package's page, since a whole extra index would shadow the default one for uv.
            page = f"{pin.index.rstrip('/')}/{pin.name}/"
            lines.append(f"--find-links {_option_value(page)}")
    lines.append("")
    for pin in pins:
        lines.append(f"{pin.requirement}  {comment(pin.reason)}")
    return lines


def _option_value(text: str) -> str:
    """pip and uv fill in `${NAME}` themselves, so it needs no quotes."""
    literal = re.sub(REFERENCE, "x", text)
    return text if quote(literal) == literal else quote(text)
