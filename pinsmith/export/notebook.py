"""One notebook cell. It is plain Python, since `!` and `%pip` would expand `$name` and `{name}`."""

from __future__ import annotations

from pinsmith.export import commands
from pinsmith.export.model import Export
from pinsmith.output.quoting import comment, python_word, string

_USE_UV = {"uv": 'shutil.which("uv")', "pip": 'not importlib.util.find_spec("pip")'}
# The output is captured and printed because a kernel does not show that of its children.
_FUNCTION = """\
def run_installer(verb, *words, index=None):
    if {use_uv}:
        command = ["uv", "pip", verb, "--python", sys.executable] + ["--index", index] * bool(index)
    else:
        command = [sys.executable, "-m", "pip", verb] + ["--index-url", index] * bool(index)
        command += ["--yes"] * (verb == "uninstall")
    done = subprocess.run([*command, *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(done.stdout, end="")
    done.check_returncode()
"""


def render(export: Export) -> list[str]:
    lines = [*export.header(), comment(commands.NO_DEPS)]
    lines += [
        comment("Run this cell first. If one of these packages is already imported, restart the kernel.")
    ]
    lines += ["import importlib.util, os, shutil, subprocess", *commands.guard(export), ""]
    lines += [*setting_variables(export), "", _FUNCTION.format(use_uv=_USE_UV[export.installer])]
    for step in commands.of(export):
        rows = [", ".join(map(python_word, words)) for words in ([step.verb, *step.flags], *step.packages)]
        rows += [f"index={python_word(step.index)}"] if step.index else []
        lines += [*step.comments, "run_installer(", *(f"    {row}," for row in rows), ")", ""]
    return [*lines, "importlib.invalidate_caches()"]


def setting_variables(export: Export) -> list[str]:
    return [
        f"os.environ.pop({string(name)}, None)"
        if value is None
        else f"os.environ[{string(name)}] = {string(value)}"
        for name, value in export.variables.items()
    ]
