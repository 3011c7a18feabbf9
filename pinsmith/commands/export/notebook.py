"""One notebook cell. It is plain Python, since `!` and `%pip` would expand `$name` and `{name}`."""

from __future__ import annotations

from pinsmith.commands.export import commands
from pinsmith.commands.export.commands import Invocation
from pinsmith.commands.export.model import Export
from pinsmith.output.quoting import comment, python_word, string

_USE_UV = {"uv": 'shutil.which("uv")', "pip": 'not importlib.util.find_spec("pip")'}
# The output is captured and printed because a kernel does not show that of its children.
_FUNCTION = """\
def run_installer(verb, *words, index=None):
    if {use_uv}:
        command = ["uv", "pip", verb, "--python", sys.executable]
        if index:
            command += ["--index", index]
    else:
        command = [sys.executable, "-m", "pip", verb]
        if index:
            command += ["--index-url", index]
        if verb == "uninstall":
            command.append("--yes")
    done = subprocess.run([*command, *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(done.stdout, end="")
    done.check_returncode()
"""


def render(export: Export) -> list[str]:
    """Return a cell that checks the kernel's Python, sets the variables, and runs each step."""
    lines = [
        *export.header(),
        comment(commands.NO_DEPS),
        comment("Run this cell first. If one of these packages is already imported, restart the kernel."),
        "import importlib.util, os, shutil, subprocess",
        *commands.guard(export),
        "",
        *setting_variables(export),
        "",
        _FUNCTION.format(use_uv=_USE_UV[export.installer]),
    ]
    for step in commands.invocations(export):
        lines += [*step.comments, *_call(step), ""]
    lines.append("importlib.invalidate_caches()")
    return lines


def setting_variables(export: Export) -> list[str]:
    """Return Python code that sets and unsets the plan's variables. It needs `import os`."""
    lines = []
    for name, value in export.variables.items():
        if value is None:
            lines.append(f"os.environ.pop({string(name)}, None)")
        else:
            lines.append(f"os.environ[{string(name)}] = {string(value)}")
    return lines


def _call(step: Invocation) -> list[str]:
    lines = ["run_installer("]
    for words in ([step.verb, *step.flags], *step.packages):
        arguments = ", ".join(python_word(word) for word in words)
        lines.append(f"    {arguments},")
    if step.index:
        lines.append(f"    index={python_word(step.index)},")
    lines.append(")")
    return lines
