"""A POSIX shell script."""

from __future__ import annotations

from shlex import quote

from pinsmith.export import commands
from pinsmith.export.model import Export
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
    steps = commands.of(export)
    lines = ["#!/bin/sh", *export.header(), comment(commands.NO_DEPS), "set -eu", ""]
    lines += [
        comment("It changes the python3 on PATH, or the interpreter that PYTHON names."),
        'PYTHON=$(command -v "${PYTHON:-python3}") || { echo "No such Python: set PYTHON." >&2; exit 1; }',
        '"$PYTHON" -c ' + quote("\n".join(["", *commands.guard(export), ""])),
        "",
    ]
    if steps:
        lines += [_CHOOSE[export.installer], _FUNCTIONS, *[_FROM_INDEX] * any(s.index for s in steps), ""]
    if export.variables:
        lines.append(comment("Variables. They end with this script, so set them where you train too."))
        lines += [*(shell_setting(name, value) for name, value in export.variables.items()), ""]
    for step in steps:
        start = ["install_from", step.index] if step.index else ["run", step.verb]
        rows = [" ".join(map(shell_word, words)) for words in ([*start, *step.flags], *step.packages)]
        lines += [*step.comments, " \\\n    ".join(rows), ""]
    return lines
