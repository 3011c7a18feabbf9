"""Runs inside the job: give pip and uv the constraints that keep torch and the repairs.

In pip's own process, the install command is wrapped. uv is started by a shim on PATH, through `main`.
Both ask pinsmith for the constraints of that one command (commands/run/installs.py).
They are passed as an option, so no other environment and no isolated build inherits them.

This is loaded at the start of each Python process, so it uses only the standard library of Python 3.8,
and imports little until an install begins.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

IMAGE = "_PINSMITH_INSTALLS"  # the `identity` of the image
TORCH = "_PINSMITH_TORCH"  # the name of torch's metadata folder when the job began
JOB = "_PINSMITH_INSTALLS_JOB"  # JSON: `id`, `ask`, `options`, `path` and `late_uv`
PYTHON = "_PINSMITH_PYTHON"  # for the shims: a Python that can run this file
FOLDER = "_PINSMITH_INSIDE"  # for the shims: the folder of this file

_PIP_INSTALL = "pip._internal.commands.install"
_site_folders: list[str] = []  # sys.path before the program could change it


def identity(prefix: str, version: str) -> str:
    """Return what tells one environment from another. A system's Pythons all have the same prefix."""
    return os.path.realpath(prefix) + " " + ".".join(version.split(".")[:2])


def start() -> None:
    """Bind pip in this process, and watch torch. A process of another environment is left alone."""
    if _site_folders or identity(sys.prefix, sys.version) != os.environ.get(IMAGE):
        return
    import atexit

    _site_folders.extend(filter(None, sys.path))
    sys.meta_path.insert(0, _PipFinder())
    tell_if_torch_changed()
    atexit.register(tell_if_torch_changed)


def tell_if_torch_changed(is_chosen: bool = False) -> None:
    """Say once for the whole job that it has another torch than it began with, unless a line chose that."""
    before, now = os.environ.get(TORCH), _torch_metadata()
    if not before or not _site_folders or now == before:
        return
    if _is_first_to_see(now) and not is_chosen:
        change = f"was replaced by {_version_in(now)}" if now else "was removed"
        _say(f"torch {_version_in(before)} {change} while this job ran. See what broke: pinsmith check")


def _torch_metadata() -> str:
    for folder in _site_folders:
        try:
            names = [name for name in os.listdir(folder) if name.startswith("torch-")]
        except OSError:
            continue
        for name in sorted(names):
            if name.endswith((".dist-info", ".egg-info")):
                return name
    return ""


def _version_in(metadata: str) -> str:
    return os.path.splitext(metadata)[0].split("-")[1]


def _is_first_to_see(metadata: str) -> bool:
    """The job's processes share no memory, so the first leaves an empty file for the others."""
    import tempfile

    try:
        path = os.path.join(tempfile.gettempdir(), f"pinsmith-{_job()['id']}-{metadata}")
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        return False
    except (OSError, KeyError):
        pass
    return True


def _job() -> Any:
    import json

    return json.loads(os.environ[JOB])


def _say(text: str) -> None:
    from contextlib import suppress

    with suppress(OSError, ValueError, AttributeError):  # the stream may be full, closed or None
        sys.stderr.write(f"pinsmith: {text}\n")
        sys.stderr.flush()


def _ask(words: list[str], uv: str | None) -> Any:
    """Return pinsmith's answer for one command. If pinsmith itself is broken, the install goes on."""
    import json
    import subprocess

    env = {name: value for name, value in os.environ.items() if name != IMAGE}
    try:
        job = _job()
        question = {"words": words, "uv": uv, "image": os.environ[IMAGE], "options": job["options"]}
        done = subprocess.run(
            job["ask"], input=json.dumps(question).encode(), stdout=subprocess.PIPE, env=env, check=True
        )
        return json.loads(done.stdout.splitlines()[-1])  # a `.pth` file may print something first
    except (OSError, ValueError, LookupError, subprocess.CalledProcessError):
        _say("could not look at this install, so nothing keeps it from replacing torch.")
        return {}


def _install(words: list[str], uv: str | None, run: Callable[[list[str]], int]) -> int:
    """Call `run` with the constraint files for this command, and return its exit code."""
    import tempfile

    answer = _ask(words, uv)
    if answer.get("is_refused"):
        return 1
    if not answer.get("constraints"):
        code = run([])
    else:
        with tempfile.NamedTemporaryFile("w", prefix="kept-by-pinsmith-", suffix=".txt") as file:
            file.write("\n".join(answer["constraints"]) + "\n")
            file.flush()
            try:
                code = run([file.name])
            except Exception as error:  # pip prints it, after this
                if "ResolutionImpossible" in str(error):
                    _say(answer["if_it_fails"])
                raise
        if uv and code == 1:
            _say(answer["if_it_fails"])
    tell_if_torch_changed(is_chosen=answer.get("chooses_torch", False))
    return code


class _PipFinder:
    """Finds no module of its own. It only sees when pip's install command is imported."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Return the usual spec of that one module, with a loader that also wraps the command."""
        if name != _PIP_INSTALL:
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_wrap(module: Any) -> None:
            execute(module)
            if module.__name__ == _PIP_INSTALL:  # a zip file has one loader for several modules
                _wrap(module.InstallCommand)

        spec.loader.exec_module = execute_and_wrap
        return spec


def _wrap(command_class: Any) -> None:
    original = command_class.run

    def run(command: Any, options: Any, names: list[str]) -> Any:
        def with_constraints(files: list[str]) -> Any:
            options.constraints = [*options.constraints, *files]
            return original(command, options, names)

        if options.target_dir or options.prefix_path or options.root_path:
            return original(command, options, names)
        code = _install(_pip_words(options, names), None, with_constraints)
        _shim_new_uv()
        return code

    command_class.run = run


def _pip_words(options: Any, names: list[str]) -> list[str]:
    """Spell pip's parsed options. They include what its variables and its settings files say."""
    words = [*names, *options.editables]
    words += [f"--requirement={path}" for path in options.requirements]
    words += [f"--constraint={path}" for path in options.constraints]
    if options.upgrade:
        words.append("--upgrade")
    return words


def _shim_new_uv() -> None:
    """A job that had no uv has no shim, so that `command -v uv` tells the truth. pip may have brought one."""
    import shutil
    from contextlib import suppress

    with suppress(OSError, KeyError):
        link = _job()["late_uv"]
        if link and shutil.which("uv"):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(os.path.join(os.environ[FOLDER], "shims", "uv", "uv"), link)


def main(uv: str, words: list[str]) -> int:
    """Run one command of the real uv that may install, and return its exit code."""
    import signal
    import subprocess

    def run(files: list[str]) -> int:
        command = [uv, *words]
        if files:
            end = command.index("--") if "--" in command else len(command)
            command[end:end] = [f"--constraint={path}" for path in (*_hidden_constraints(words), *files)]
        child = subprocess.Popen(command, close_fds=False)  # `-r <(...)` is an open descriptor
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda received, _: child.send_signal(received))
        return child.wait()

    _site_folders.extend(_job()["path"])
    code = _install(words, uv, run)
    return code if code >= 0 else 128 - code


def _hidden_constraints(words: list[str]) -> list[str]:
    """uv reads UV_CONSTRAINT only if the command has no such option, and ours must not hide the user's."""
    if any(word.startswith(("-c", "--constraint")) for word in words):
        return []
    return os.environ.get("UV_CONSTRAINT", "").split()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
