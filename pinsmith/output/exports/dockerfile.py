"""Lines for a Dockerfile, to go below its FROM."""

from __future__ import annotations

from shlex import join, quote

from pinsmith.errors import BadInput
from pinsmith.output.exports import commands
from pinsmith.output.exports.commands import Invocation
from pinsmith.output.exports.export import Export
from pinsmith.output.quoting import comment

_NEXT = " \\\n    "


def render(export: Export) -> list[str]:
    lines = [*export.header(), comment(commands.NO_DEPS)]
    lines += [comment("Paste these lines below the FROM of that image."), ""]
    lines += ["RUN python3 -c " + quote("; ".join(commands.guard(export))), ""]
    for name, value in export.variables.items():
        lines += [comment(f"A Dockerfile cannot unset {name}; empty is the nearest.")] * (value is None)
        lines += [f"ENV {name}={_words([value or ''])}", ""]
    for step in commands.of(export):
        lines += [*step.comments, _run(step, export.installer), ""]
    return lines


def _run(step: Invocation, installer: str) -> str:
    installs = step.verb == "install"
    pip = ["python3", "-m", "pip", step.verb, "--no-cache-dir" if installs else "--yes"]
    pip += ["--index-url", step.index] if step.index else []
    packages = list(map(_words, step.packages))
    if installer == "pip":
        return _NEXT.join([f"RUN {_words([*pip, *step.flags])}", *packages])
    uv = ["uv", "pip", step.verb, "--no-cache", *(["--index", step.index] if step.index else [])]
    return _NEXT.join(
        [
            f"RUN set -- {_words(step.flags)}".rstrip(),
            *packages,
            "&& if command -v uv >/dev/null;",
            f'then {_words(uv)} --python "$(command -v python3)" "$@";',
            f'else {_words(pip)} "$@"; fi',
        ]
    )


def _words(words: list[str]) -> str:
    for word in words:
        if "\n" in word or "\r" in word:
            raise BadInput(f"a Dockerfile cannot hold the line break in {word!r}", "Use --format sh.")
    return join(words)
