"""The formats that run the plan's steps in order: a shell script, a Dockerfile and a notebook's cell."""

from __future__ import annotations

from dataclasses import dataclass
from shlex import quote

from pinsmith.base import versions
from pinsmith.base.credentials import references, with_references
from pinsmith.base.errors import BadInput
from pinsmith.commands.export.model import Export
from pinsmith.index.pins import Pin
from pinsmith.output.quotes import comment, python_word, shell_setting, shell_word, string
from pinsmith.planner.plan import Step

NO_DEPS = "The pins are exact and complete for that image, so no step resolves dependencies."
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
_NEXT_LINE = " \\\n    "
_USE_UV = {"uv": 'shutil.which("uv")', "pip": 'not importlib.util.find_spec("pip")'}
# The output is captured and printed because a kernel does not show that of its children.
_PYTHON_FUNCTION = """\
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


@dataclass(frozen=True)
class Invocation:
    """One step of the plan, as one run of an installer."""

    comments: list[str]
    verb: str  # "install" or "uninstall"
    flags: list[str]  # only those that both installers know
    packages: list[list[str]]  # the arguments for each package
    index: str | None

    @property
    def words(self) -> list[str]:
        """All arguments after the verb, except the index."""
        words = list(self.flags)
        for package in self.packages:
            words += package
        return words


def _invocations(export: Export) -> list[Invocation]:
    """Return one Invocation for each step of the plan, in order."""
    return [_invocation(export, number, step) for number, step in enumerate(export.plan.steps, 1)]


def _invocation(export: Export, number: int, step: Step) -> Invocation:
    comments = _comments(export, number, step)
    flags = []
    if export.plan.before.python.externally_managed:
        flags.append("--break-system-packages")
    if step.removals:
        return Invocation(comments, "uninstall", flags, [[name] for name in step.removals], None)
    flags += _install_flags(export, step)
    packages = [_arguments(pin) for pin in step.pins]
    index = with_references(step.index) if step.index else None
    return Invocation(comments, "install", flags, packages, index)


def _comments(export: Export, number: int, step: Step) -> list[str]:
    """The step's title, and the reason for each of its changes."""
    names = set(step.names)
    comments = [comment(f"{number}. {step.title}")]
    for change in export.plan.changes:
        if change.name in names:
            move = " -> ".join(version for version in (change.before, change.after) if version)
            comments.append(comment(f"- {change.name} {move}: {change.reason}"))
    return comments


def _install_flags(export: Export, step: Step) -> list[str]:
    flags = ["--no-deps"]
    if not step.build_isolation:
        flags.append("--no-build-isolation")
    if any(_looks_installed(export, pin) for pin in step.pins):
        flags.append("--force-reinstall")
    if not step.index:
        for name, value in export.places:
            flags.append(f"--{name}={value}" if value else f"--{name}")
    return flags


def _arguments(pin: Pin) -> list[str]:
    if pin.editable and pin.url and pin.url.startswith("file:"):
        return ["--editable", with_references(pin.url)]
    return [with_references(str(pin))]


def _looks_installed(export: Export, pin: Pin) -> bool:
    """An installer leaves a damaged copy alone, and takes `2.10.0+cpu` for `2.10.0`."""
    installed = export.plan.before.packages.get(pin.name)
    if installed is None:
        return False
    if pin.url:
        return True
    return versions.satisfies(installed.version, versions.specifier(f"=={pin.version}"))


def guard(export: Export) -> list[str]:
    """Return Python code that stops unless it runs in the kind of image that the plan was made for."""
    lines = ["import sys", 'found = "Python %d.%d" % sys.version_info[:2]']
    planned = f"Python {export.python}"
    if export.kept_torch:
        planned += f", torch {export.kept_torch}"
        lines += [
            "from importlib.metadata import distributions",
            'found += ", torch " + next((each.version for each in distributions(name="torch")), "absent")',
        ]
    return [
        *lines,
        f"planned = {string(planned)}",
        'found == planned or sys.exit(f"This plan is for {planned}, but {sys.executable} has {found}.")',
    ]


def shell_script(export: Export) -> list[str]:
    """Return a script that checks the Python, sets the variables, and runs each step."""
    lines = [
        "#!/bin/sh",
        *export.header(),
        comment(NO_DEPS),
        "set -eu",
        "",
        comment("It changes the python3 on PATH, or the interpreter that PYTHON names."),
        'PYTHON=$(command -v "${PYTHON:-python3}") || { echo "No such Python: set PYTHON." >&2; exit 1; }',
        '"$PYTHON" -c ' + quote("\n".join(["", *guard(export), ""])),
        "",
    ]
    steps = _invocations(export)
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
        lines += [*step.comments, _shell_call(step), ""]
    return lines


def _shell_call(step: Invocation) -> str:
    """One command, with each package on a line of its own."""
    start = ["install_from", step.index] if step.index else ["run", step.verb]
    rows = []
    for words in ([*start, *step.flags], *step.packages):
        rows.append(" ".join(shell_word(word) for word in words))
    return " \\\n    ".join(rows)


def dockerfile(export: Export) -> list[str]:
    """Return a guard, the ENV lines, and one RUN for each step."""
    lines = [*export.header(), comment(NO_DEPS)]
    for name in export.referenced:
        lines.append(comment(f"Build with: docker build --secret id={name}"))
    lines += [comment("Paste these lines below the FROM of that image."), ""]
    lines += ["RUN python3 -c " + quote("; ".join(guard(export))), ""]
    for name, value in export.variables.items():
        if value is None:
            lines.append(comment(f"A Dockerfile cannot unset {name}; empty is the nearest."))
        lines += [f"ENV {name}={quote(_one_line(value or ''))}", ""]
    for step in _invocations(export):
        lines += [*step.comments, _docker_run(step, export.installer), ""]
    return lines


def _docker_run(step: Invocation, installer: str) -> str:
    pip = ["python3", "-m", "pip", step.verb, "--no-cache-dir" if step.verb == "install" else "--yes"]
    uv = ["uv", "pip", step.verb, "--no-cache"]
    if step.index:
        pip += ["--index-url", step.index]
        uv += ["--index", step.index]
    packages = [_docker_words(package) for package in step.packages]

    run = "RUN"
    for name in dict.fromkeys(references(" ".join([*step.words, step.index or ""]))):
        # A build secret, since the value of an ARG stays in the image's history.
        run += f" --mount=type=secret,id={name},env={name}"

    if installer == "pip":
        return _NEXT_LINE.join([f"{run} {_docker_words([*pip, *step.flags])}", *packages])
    return _NEXT_LINE.join(
        [
            f"{run} set -- {_docker_words(step.flags)}".rstrip(),
            *packages,
            "&& if command -v uv >/dev/null;",
            f'then {_docker_words(uv)} --python "$(command -v python3)" "$@";',
            f'else {_docker_words(pip)} "$@"; fi',
        ]
    )


def _docker_words(words: list[str]) -> str:
    return " ".join(shell_word(_one_line(word)) for word in words)


def _one_line(word: str) -> str:
    if "\n" in word or "\r" in word:
        raise BadInput(f"a Dockerfile cannot hold the line break in {word!r}", "Use --format sh.")
    return word


def notebook_cell(export: Export) -> list[str]:
    """Return a cell that checks the kernel's Python, sets the variables, and runs each step."""
    lines = [
        *export.header(),
        comment(NO_DEPS),
        comment("Run this cell first. If one of these packages is already imported, restart the kernel."),
        "import importlib.util, os, shutil, subprocess",
        *guard(export),
        "",
        *setting_variables(export),
        "",
        _PYTHON_FUNCTION.format(use_uv=_USE_UV[export.installer]),
    ]
    for step in _invocations(export):
        lines += [*step.comments, *_python_call(step), ""]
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


def _python_call(step: Invocation) -> list[str]:
    lines = ["run_installer("]
    for words in ([step.verb, *step.flags], *step.packages):
        arguments = ", ".join(python_word(word) for word in words)
        lines.append(f"    {arguments},")
    if step.index:
        lines.append(f"    index={python_word(step.index)},")
    lines.append(")")
    return lines
