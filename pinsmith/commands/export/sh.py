"""A POSIX shell script."""

from __future__ import annotations

from shlex import quote

from pinsmith.commands.export import commands
from pinsmith.commands.export.commands import Invocation
from pinsmith.commands.export.model import Export
from pinsmith.output.quoting import comment, shell_setting, shell_word

_CHOOSE = {
    "uv": "if command -v uv >/dev/null; then installer=uv; else installer=pip; fi",
    "pip": 'if "$PYTHON" -m pip --version >/dev/null 2>&1; then installer=pip; else installer=uv; fi',
}
_FUNCTIONS = """\
run() {
    verb=$1; shift
    case $installer-$verb in
        uv-*) uv pip "$verb" --python "$PYTHON" "$@" ;;
        pip-uninstall) "$PYTHON" -m pip uninstall --yes "$@" ;;
        *) "$PYTHON" -m pip "$verb" "$@" ;;
    esac
}"""
_FROM_INDEX = """\
install_from() {
    case $installer in
        uv) run install --index "$@" ;;
        *) run install --index-url "$@" ;;
    esac
}"""


def render(export: Export) -> list[str]:
    """Return a script that checks the Python, sets the variables, and runs each step."""
    lines = [
        "#!/bin/sh",
        *export.header(),
        comment(commands.NO_DEPS),
        "set -eu",
        "",
        comment("It changes the python3 on PATH, or the interpreter that PYTHON names."),
        'PYTHON=$(command -v "${PYTHON:-python3}") || { echo "No such Python: set PYTHON." >&2; exit 1; }',
        '"$PYTHON" -c ' + quote("\n".join(["", *commands.guard(export), ""])),
        "",
    ]
    steps = commands.invocations(export)
    if steps:
        lines += [_CHOOSE[export.installer], _FUNCTIONS]
        if any(step.index for step in steps):
            lines.append(_FROM_INDEX)
        lines.append("")
    if export.variables:
        lines.append(comment("Variables. They end with this script, so set them where you train too."))
        for name, value in export.variables.items():
            lines.append(shell_setting(name, value))
        lines.append("")
    for step in steps:
        lines += [*step.comments, _call(step), ""]
    return lines


def _call(step: Invocation) -> str:
    """One command, with each package on a line of its own."""
    start = ["install_from", step.index] if step.index else ["run", step.verb]
    rows = []
    for words in ([*start, *step.flags], *step.packages):
        rows.append(" ".join(shell_word(word) for word in words))
    return " \\\n    ".join(rows)
