"""`install --venv DIR`: a fresh environment instead of the image's."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from pinsmith.base import versions
from pinsmith.base.errors import BadInput, OperationFailed
from pinsmith.base.progress import Progress
from pinsmith.index import settings, uv
from pinsmith.session.context import load_context
from pinsmith.session.options import InstallOptions, Options
from pinsmith.transaction import filesystem, state

_VENV_PARTS = ("bin", "lib", "lib64", "include", "pyvenv.cfg", "CACHEDIR.TAG", ".gitignore")


@contextmanager
def fresh(options: Options, install_options: InstallOptions, progress: Progress) -> Iterator[str]:
    """Create the virtual environment, or reuse one that exists, and yield its folder.

    A new one is removed if the install fails. A dry run gets a temporary one.
    """
    folder = os.path.abspath(install_options.venv or "")
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise _not_a_venv(folder)
    if install_options.dry_run and not _is_venv(folder):
        _require_empty(folder)
        with tempfile.TemporaryDirectory(prefix="pinsmith-") as scratch:
            _create(scratch, options, progress)
            yield scratch
        return
    with _locked_folder(folder, progress):
        if _is_venv(folder):
            yield folder
        else:
            _require_empty(folder)
            with _removed_on_failure(folder, options, progress):
                yield folder


@contextmanager
def _locked_folder(folder: str, progress: Progress) -> Iterator[None]:
    """Make the folder, and keep other pinsmiths out of it. Remove it if it stays empty."""
    missing = [path for path in (Path(folder), *Path(folder).parents) if not path.exists()]

    def open_folder() -> int:
        os.makedirs(folder, exist_ok=True)
        return os.open(folder, os.O_RDONLY)

    def tell_waiting() -> None:
        progress.tell(f"Waiting for another pinsmith in {folder}.")

    with state.locked(folder, open_folder, tell_waiting):
        try:
            yield
        finally:
            with suppress(OSError):
                for path in missing:
                    path.rmdir()


@contextmanager
def _removed_on_failure(folder: str, options: Options, progress: Progress) -> Iterator[None]:
    """Create the environment. After a failure, remove the files that were created, and no other."""
    _create(folder, options, progress)
    created = {}  # path -> its modification time
    for path in filesystem.walk(folder):
        if _is_venv_part(path, folder):
            created[path] = os.lstat(path).st_mtime_ns
    subfolders = []
    for path, _, _ in os.walk(folder):
        if path != folder and _is_venv_part(path, folder):
            subfolders.append(path)
    try:
        yield
    except BaseException:
        is_in_use = any(Path(folder).glob("lib/*/site-packages/*.dist-info"))
        if not is_in_use:
            for path in (*_unchanged(created), *filesystem.bytecode_of(created)):
                os.unlink(path)
            filesystem.prune(subfolders, folder)
        raise


def _is_venv_part(path: str, folder: str) -> bool:
    """Whether this is a part of a new environment, rather than something that was saved beside it."""
    top = Path(path).relative_to(folder).parts[0]
    return top in _VENV_PARTS


def _unchanged(times: dict[str, int]) -> Iterator[str]:
    for path, modified in times.items():
        if os.path.lexists(path) and os.lstat(path).st_mtime_ns == modified:
            yield path


def _is_venv(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "pyvenv.cfg"))


def _require_empty(folder: str) -> None:
    if os.path.isdir(folder) and os.listdir(folder):
        raise _not_a_venv(folder)


def _not_a_venv(folder: str) -> BadInput:
    return BadInput(
        f"{folder} exists, and is not a virtual environment", "Give --venv a new or empty folder."
    )


def _create(folder: str, options: Options, progress: Progress) -> None:
    python = _choose_python(options)
    flags = ["--no-project", "--allow-existing", f"--python={python}"]
    user_settings = settings.load(None)
    if options.no_cache or user_settings.no_cache:
        flags.append("--no-cache")
    with progress.working(f"Making a virtual environment with {python}"):
        try:
            uv.Uv(user_settings.env).run(["venv", *flags, folder])
        except OperationFailed as error:
            raise OperationFailed(error.message, "Install that Python, and name it with --python.") from None


def _choose_python(options: Options) -> str:
    """The image's own Python if the profile accepts it. If not, a range, which uv finds or fetches."""
    case = load_context(replace(options, requirements=(), requirement_files=())).case
    if options.python_version:
        return options.python_version
    profile, python = case.goal.profile, case.snapshot.python
    if profile is None or versions.within(python.version or "", profile.python):
        return python.executable or ""
    release = case.knowledge.torch.release(profile.torch_install or "")
    ranges = [profile.python]
    if release:
        ranges.append(release.python)
    return ",".join(text for text in ranges if text)
