"""Lines for a Dockerfile, to go below its FROM."""

from __future__ import annotations

from shlex import quote

from pinsmith.base.credentials import references
from pinsmith.base.errors import BadInput
from pinsmith.commands.export import commands
from pinsmith.commands.export.commands import Invocation
from pinsmith.commands.export.model import Export
from pinsmith.output.quoting import comment, shell_word

_NEXT_LINE = " \\\n    "


def render(export: Export) -> list[str]:
    """Return a guard, the ENV lines, and one RUN for each step."""
    lines = [*export.header(), comment(commands.NO_DEPS)]
    for name in export.referenced:
        lines.append(comment(f"Build with: docker build --secret id={name}"))
    lines += [comment("Paste these lines below the FROM of that image."), ""]
    lines += ["RUN python3 -c " + quote("; ".join(commands.guard(export))), ""]
    for name, value in export.variables.items():
        if value is None:
            lines.append(comment(f"A Dockerfile cannot unset {name}; empty is the nearest."))
        lines += [f"ENV {name}={quote(_one_line(value or ''))}", ""]
    for step in commands.invocations(export):
        lines += [*step.comments, _run(step, export.installer), ""]
    return lines


def _run(step: Invocation, installer: str) -> str:
    pip = ["python3", "-m", "pip", step.verb, "--no-cache-dir" if step.verb == "install" else "--yes"]
    uv = ["uv", "pip", step.verb, "--no-cache"]
    if step.index:
        pip += ["--index-url", step.index]
        uv += ["--index", step.index]
    packages = [_words(package) for package in step.packages]

    run = "RUN"
    for name in dict.fromkeys(references(" ".join([*step.words, step.index or ""]))):
        # A build secret, since the value of an ARG stays in the image's history.
        run += f" --mount=type=secret,id={name},env={name}"

    if installer == "pip":
        return _NEXT_LINE.join([f"{run} {_words([*pip, *step.flags])}", *packages])
    return _NEXT_LINE.join(
        [
            f"{run} set -- {_words(step.flags)}".rstrip(),
            *packages,
            "&& if command -v uv >/dev/null;",
            f'then {_words(uv)} --python "$(command -v python3)" "$@";',
            f'else {_words(pip)} "$@"; fi',
        ]
    )


def _words(words: list[str]) -> str:
    return " ".join(shell_word(_one_line(word)) for word in words)


def _one_line(word: str) -> str:
    if "\n" in word or "\r" in word:
        raise BadInput(f"a Dockerfile cannot hold the line break in {word!r}", "Use --format sh.")
    return word
