"""Make the pip and uv that a job starts keep torch and the repairs.

`variables` prepares the job. It writes no file: the hook and the shims are shipped in `observer/boot/`.
Then, for each install, the hook starts `main` in a child process, which reads the image as it is by then.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pinsmith.base import folders
from pinsmith.base.errors import PinsmithError
from pinsmith.base.process import own_python
from pinsmith.image.target import Collection
from pinsmith.observer.boot import _pinsmith_installs as hook
from pinsmith.session.context import Context, load_context
from pinsmith.session.options import Options

if TYPE_CHECKING:
    from pinsmith.checks.case import Case
    from pinsmith.knowledge.requirement import Requirement

_INSIDE = os.path.dirname(hook.__file__)
_ELSEWHERE = {"target", "prefix", "help"}  # with these options, uv leaves the image alone


def variables(env: Mapping[str, str], context: Context) -> dict[str, str]:
    """Return what to set on top of `env`, which is all of the job's variables."""
    snapshot, goal = context.snapshot, context.case.goal
    python = snapshot.python
    image = hook.identity(python.prefix or "", python.version or "")
    path = [folder for folder in env.get("PATH", os.defpath).split(os.pathsep) if not _is_shim(folder)]
    shims, late_uv = _shims(os.pathsep.join(path), image)
    job = {
        "id": os.urandom(8).hex(),
        "ask": own_python(__name__),
        "path": python.path,
        "late_uv": late_uv,
        "options": {
            "python": python.executable,
            "profile": goal.named_profile.reference if goal.named_profile else "none",
            "no_rules": context.options.no_rules,
            "ignores": goal.ignores,
            "overrides": sorted(each.name for each in goal.overrides),
        },
    }
    torch = snapshot.packages.get("torch")
    torch_metadata = (torch and torch.info) or ""
    modules = env["PYTHONPATH"].split(os.pathsep) if env.get("PYTHONPATH") else []
    return {
        "PATH": os.pathsep.join([*shims, *path]),
        "PYTHONPATH": os.pathsep.join([_INSIDE, *(folder for folder in modules if folder != _INSIDE)]),
        hook.IMAGE: image,
        hook.TORCH: torch_metadata if torch_metadata.startswith("torch-") else "",
        hook.JOB: json.dumps(job),
        hook.PYTHON: sys.executable,
        hook.FOLDER: _INSIDE,
    }


def _is_shim(folder: str) -> bool:
    return "/boot/shims/" in folder or "/pinsmith/shims/" in folder


def _shims(path: str, image: str) -> tuple[list[str], str | None]:
    """Return the folders to put on PATH, and where the hook may link the shim of a uv that comes later."""
    shims = []
    for name in ("pip", "uv"):
        folder = os.path.join(_INSIDE, "shims", name)
        if shutil.which(name, path=path) and shutil.which(name, path=folder):
            shims.append(folder)
    late_uv = folders.cache("pinsmith", "shims", f"{zlib.crc32(os.fsencode(image)):x}", "uv")
    if late_uv is None or shutil.which("uv", path=path):
        return shims, None
    with suppress(OSError):
        os.unlink(late_uv)  # of an earlier job
    return [*shims, os.path.dirname(late_uv)], late_uv


def main() -> int:
    """Answer the hook: read its question from standard input, and print the answer as JSON."""
    print("\n" + json.dumps(_answer(json.load(sys.stdin))))
    return 0


def _answer(question: dict[str, Any]) -> dict[str, Any]:
    from pinsmith.base.text import listed
    from pinsmith.checks import kept
    from pinsmith.checks.finding import ERROR
    from pinsmith.output import console, findings

    arguments = _arguments(question["words"], is_uv=bool(question["uv"]))
    if arguments is None or (
        question["uv"] and not _uv_changes(question["image"], question["uv"], arguments)
    ):
        return {}
    case = _case(question["options"])
    lines, constraints = _asked(arguments, case)
    limits = kept.limits(case, [*lines, *constraints])
    is_upgrade = any(option in ("upgrade", "upgrade-package") for option, _ in arguments)

    is_refused = False
    for line in lines:
        if line.name not in limits:
            continue
        finding = kept.judge(case, line, limits[line.name], is_upgrade)
        if finding:
            findings.show_findings([finding], sys.stderr)
            is_refused = is_refused or finding.severity == ERROR
        elif is_upgrade and line.name == "torch":
            console.tell(
                f"pinsmith: keeping {case.snapshot.packages['torch']}. To change it, name a version."
            )

    installed = [str(limit) for name, limit in limits.items() if name in case.snapshot.packages]
    return {
        "constraints": [str(limit) for limit in limits.values()],
        "is_refused": is_refused,
        "chooses_torch": kept.chooses_torch(case, [*lines, *constraints]),
        "if_it_fails": (
            f"this install had to keep {listed(installed, 8)}. If that is the conflict, ask for a release "
            "that suits them: `pinsmith plan NAME` finds one. To install a package again, add --no-deps. "
            "To change torch, name its version."
        ),
    }


def _case(options: dict[str, Any]) -> Case:
    """Read the image. The working folder may be a stranger's project by now, whose settings do not count."""
    stated: dict[str, Any] = {
        key: tuple(each) if isinstance(each, list) else each for key, each in options.items()
    }
    folder = os.getcwd()
    os.chdir(os.sep)
    case = load_context(Options(**stated, offline=True, gpu="none")).case
    os.chdir(folder)
    return case


def _arguments(words: list[str], is_uv: bool) -> list[tuple[str, str]] | None:
    """Return the options and their values. None for a command of uv that installs nothing."""
    from pinsmith.base.place import Place
    from pinsmith.builds.arguments import POSITIONAL, in_words
    from pinsmith.requirements.shell import Word

    parsed = in_words(Word(word, Place("", 0)) for word in words)
    arguments = [(option, value.text) for option, value in parsed]
    if not is_uv:
        return arguments
    plain = [value for option, value in arguments if option == POSITIONAL]
    options = [(option, value) for option, value in arguments if option != POSITIONAL]
    if not any(option == "constraint" for option, _ in options):
        options += [("constraint", path) for path in os.environ.get("UV_CONSTRAINT", "").split()]
    if plain[:2] == ["pip", "install"]:
        return options + [(POSITIONAL, value) for value in plain[2:]]
    if plain[:2] == ["pip", "sync"]:
        return options + [("requirement", value) for value in plain[2:]]
    return None


def _uv_changes(image: str, uv: str, arguments: list[tuple[str, str]]) -> bool:
    """Whether this command of uv installs into the image. uv itself says which Python it would take."""
    options = dict(arguments)
    if options.keys() & _ELSEWHERE:
        return False
    uv = os.path.abspath(uv)
    os.chdir(options.get("directory") or ".")
    command = [uv, "python", "find", "--no-project", "--no-config", "--no-python-downloads"]
    if "system" in options:
        command.append("--system")
    if "managed-python" not in options and not os.environ.get("UV_MANAGED_PYTHON"):
        command += ["--python-preference", "system"]  # `uv pip` prefers the one on PATH
    named = options.get("python") or os.environ.get("UV_PYTHON")
    if named:
        command += ["--", named]
    python = subprocess.run(command, capture_output=True, text=True).stdout.strip()
    if not python:
        return False
    found = Collection(python).result()["python"]
    return hook.identity(found["prefix"], found["version"]) == image


def _asked(arguments: list[tuple[str, str]], case: Case) -> tuple[list[Requirement], list[Requirement]]:
    """Return the command's requirements and its constraints, as far as they can be read."""
    from pinsmith.builds.arguments import POSITIONAL
    from pinsmith.knowledge.requirement import COMMAND_LINE, Requirement
    from pinsmith.requirements import argument, reader
    from pinsmith.requirements.model import RequirementSet

    asked = RequirementSet()
    for option, value in arguments:
        with suppress(PinsmithError):  # the installer reports bad input in its own words
            if option in (POSITIONAL, "editable", "upgrade-package"):
                argument.add(value, COMMAND_LINE, asked)
            elif option in ("requirement", "constraint", "override") and os.path.isfile(value):
                reader.read_file(value, asked, constraints=option != "requirement")  # never a pipe
    for url, origin in asked.unnamed:
        name = _name_of(url)
        if name:
            with suppress(PinsmithError):
                asked.required.append(Requirement(f"{name} @ {url}", origin))
    lines = [line for line in asked.required if case.graph.applies(line.parsed)]
    return lines, [line for line in asked.constraints if case.graph.applies(line.parsed)]


def _name_of(url: str) -> str | None:
    """The name of a wheel or a folder. A repository usually has the name of its package."""
    from pinsmith.base import urls
    from pinsmith.requirements import setup_files

    if urls.is_git(url):
        return urls.split(url)[0].rstrip("/").rpartition("/")[2].removesuffix(".git")
    return setup_files.name_at(url)
