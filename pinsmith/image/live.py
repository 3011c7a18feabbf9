"""A Snapshot of a live interpreter, and of what training needs from its machine. No library is loaded."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pinsmith.base import folders
from pinsmith.base.credentials import as_recorded, expand, like, strip_credentials
from pinsmith.base.text import normalise, read, read_text
from pinsmith.image import builds, snapshot
from pinsmith.image.collector import can_write
from pinsmith.image.snapshot import Choices, Hardware, Host, Interpreter, Package, Snapshot

_CUDA_LIBRARY = re.compile(r"lib(cu|nvJ|nccl)\w*\.so\.\d+")
_SYSTEM_MOUNT = re.compile(r"/(proc|sys|dev|etc|run|usr|lib|lib64|bin|sbin|var|boot|snap)(/|$)|/$")
_TIMEOUT = 5


def snapshot_of(collected: dict[str, Any], hardware: Hardware, build_files: Mapping[str, str]) -> Snapshot:
    """Turn the collector's report into a Snapshot.

    `build_files` names, for each compiled package, the file in it that tells its build.
    """
    choices = _read_choices(collected["choices"])
    written_urls = _urls_as_written(choices)
    packages: dict[str, Package] = {}
    hidden = []
    for row in collected["packages"]:  # in the order of sys.path, so the first copy wins
        package = _package(row, written_urls)
        if package.name in packages:
            hidden.append(package)
        else:
            packages[package.name] = package
    for path, names in collected["sharing_files"].items():
        from pinsmith.image import records  # here, since few images have such packages

        packages |= records.overwritten(path, [packages[name] for name in set(map(normalise, names))])
    for name in build_files.keys() & packages.keys():
        build = builds.from_file(packages[name], build_files[name])
        packages[name] = replace(packages[name], build=build)
    return Snapshot(
        python=_interpreter(collected["python"]),
        packages=dict(sorted(packages.items())),
        hidden=tuple(hidden),
        hardware=hardware,
        host=examine_host(collected["python_h"]),
        choices=choices,
        open_journal=collected["open_journal"],
    )


def variables(names: Iterable[str], persisted: Mapping[str, str | None]) -> dict[str, str | None]:
    """Return the named variables as a program in the image would see them, without secret values."""
    environment = {**os.environ, **persisted}
    return {name: as_recorded(name, environment.get(name)) for name in sorted(names)}


def _urls_as_written(choices: Choices) -> dict[str, str]:
    """Map each recorded requirement whose URL refers to a variable to that URL, by package name."""
    written = {}
    for text in (*choices.requirements, *choices.overrides):
        if "${" in text and "@" in text:
            expand(text)  # so that the token is known if uv prints it
            name, _, url = text.partition("@")
            written[normalise(name.partition("[")[0].strip())] = url.strip().partition(" ")[0]
    return written


def _read_choices(path: str | None) -> Choices:
    if not path:
        return Choices()
    return snapshot.from_json(Choices, read_text(path), path)


def _interpreter(row: dict[str, Any]) -> Interpreter:
    fields = {**row, "path": tuple(row["path"]), "removable": tuple(row["removable"])}
    return Interpreter(**fields)


def _package(row: dict[str, Any], written_urls: Mapping[str, str]) -> Package:
    name = normalise(row["name"])
    fields = {**row, "name": name}
    if "requires" in row:
        # Only a line with an "@" has a URL. The test saves the gate thousands of calls.
        fields["requires"] = tuple(
            strip_credentials(line) if "@" in line else line for line in row["requires"]
        )
    if "url" in row:
        fields["url"] = like(written_urls.get(name, ""), strip_credentials(row["url"]))
    return Package(**fields)


def examine_host(python_h: bool) -> Host:
    """Look at the compilers, the user, the folders and the CUDA libraries of this machine."""
    places = {"home": folders.home(), "cache": os.environ.get("HF_HOME") or folders.cache()}
    with suppress(FileNotFoundError):
        places["cwd"] = os.getcwd()
    uid = os.getuid() if hasattr(os, "getuid") else None
    compilers = [os.environ.get("CC", "").partition(" ")[0], "gcc", "clang"]  # where Triton looks
    libraries = _libraries_on_path()
    return Host(
        c_compiler=any(shutil.which(name) for name in compilers if name),
        python_h=python_h,
        uid=uid,
        uid_has_name=uid is None or _has_name(uid),
        unwritable=_unwritable(places),
        cuda_libraries=_toolkit_libraries(libraries),
        mounts=_mounts(),
        cuda_runtimes=cuda_runtimes(libraries),
    )


def _unwritable(places: dict[str, str | None]) -> dict[str, str]:
    """Return the places that cannot be written. One that this user does not have gets an empty path."""
    unwritable = {}
    for role, path in places.items():
        if not path:
            unwritable[role] = ""
        elif not can_write(path):
            unwritable[role] = path
    return unwritable


def _has_name(uid: int) -> bool:
    """Return whether `getpass.getuser()` would work, which torch calls to name its cache."""
    import pwd

    if any(os.environ.get(name) for name in ("LOGNAME", "USER", "LNAME", "USERNAME")):
        return True
    try:
        return bool(pwd.getpwuid(uid))
    except KeyError:
        return False


def _libraries_on_path() -> list[str]:
    """Return the CUDA libraries on LD_LIBRARY_PATH, each under the file name that has its full version."""
    paths = []
    for folder in _path_folders():
        with suppress(OSError):
            for name in filter(_CUDA_LIBRARY.fullmatch, sorted(os.listdir(folder))):
                real_name = os.path.basename(os.path.realpath(os.path.join(folder, name)))
                paths.append(os.path.join(folder, real_name))
    return list(dict.fromkeys(paths))


def _toolkit_libraries(libraries: list[str]) -> tuple[str, ...]:
    """Keep the libraries outside any package. A package's own copy hides those that come after it."""
    paths, hidden = [], set()
    for path in libraries:
        name = os.path.basename(path).partition(".so")[0]
        if "-packages/" in path:
            hidden.add(name)
        elif name not in hidden:
            paths.append(path)
    return tuple(paths)


def cuda_runtimes(libraries: Iterable[str]) -> tuple[str, ...]:
    """Return the CUDA majors of the runtime libraries among these paths."""
    majors = re.findall(r"/libcudart\.so\.(\d+)", "\n".join(libraries))
    return tuple(sorted(set(majors)))


def _mounts() -> tuple[str, ...]:
    """Return the mount points that could keep a job's results."""
    points = set()
    for line in (read("/proc/self/mounts") or "").splitlines():
        fields = line.split()
        if len(fields) < 3:
            continue
        point, file_system = fields[1:3]
        if file_system not in ("tmpfs", "overlay") and not _SYSTEM_MOUNT.match(point):
            points.add(point)
    return tuple(sorted(points))


def _path_folders() -> list[str]:
    """Return the folders on LD_LIBRARY_PATH, in order."""
    return [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if folder]


def cached_libraries() -> list[str]:
    """Return the paths in ldconfig's cache, in the loader's order. This starts a process."""
    program = shutil.which("ldconfig") or "/sbin/ldconfig"  # only root has /sbin on PATH
    try:
        done = subprocess.run(
            [program, "-p"], stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return re.findall(r" => (/.*)", done.stdout)


def find_library(name: str) -> str | None:
    """Return the real file that the loader takes for a library: from LD_LIBRARY_PATH, or its cache."""
    for folder in _path_folders():
        path = os.path.join(folder, name)
        if os.path.exists(path):
            return os.path.realpath(path)
    for path in cached_libraries():
        if os.path.basename(path) == name and os.path.exists(path):
            return os.path.realpath(path)
    return None
