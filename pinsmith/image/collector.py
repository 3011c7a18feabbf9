"""Runs in the target interpreter, and prints what it finds there as one line of JSON.

The image may be too broken to import anything, so this file uses only the standard library of
Python 3.8, imports no installed package, and reads no more of METADATA than its headers.
"""

from __future__ import annotations

import sys

if __name__ == "__main__" and not getattr(sys.flags, "safe_path", False):
    del sys.path[0]  # this file's own folder

import json
import os
import re
import site
import sysconfig

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

STATE = ".pinsmith"
JOURNAL = "journal.json"
OPEN_JOURNAL = os.path.join(STATE, "open", JOURNAL)
CHOICES = os.path.join(STATE, "choices.json")
HEADER = re.compile(r"\n(name|version|requires-dist|requires-python):(.*)", re.IGNORECASE | re.ASCII)


def read(path: str) -> str | None:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except OSError:
        return None


def headers(path: str) -> dict[str, list[str]]:
    """Those that matter. A description can be a hundred times their size, so reading stops at it."""
    data = b""
    with open(path, "rb", buffering=0) as file:
        while b"\n\n" not in data:
            block = file.read(16384)
            if not block:
                break
            data = (data + block).replace(b"\r\n", b"\n")
    text = data.partition(b"\n\n")[0].decode("utf-8-sig", "replace")
    found: dict[str, list[str]] = {}
    for key, value in HEADER.findall("\n" + text.replace("\n ", " ").replace("\n\t", " ")):
        found.setdefault(key.lower(), []).append(value.strip())
    return found


def egg_requirements(text: str) -> list[str]:
    """requires.txt, whose sections are `[extra:marker]`, as Requires-Dist lines."""
    lines, condition = [], ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            parts = [f"({marker})"] * bool(marker) + [f'extra == "{extra}"'] * bool(extra)
            condition = " ; " + " and ".join(parts) if parts else ""
        else:
            lines.append(line + condition)
    return lines


def direct_url(text: str) -> dict[str, Any]:
    try:
        data = json.loads(text)
        url, vcs = data["url"], data.get("vcs_info")
        if vcs:
            url = "{}+{}@{}".format(vcs["vcs"], url, vcs["commit_id"])
        if data.get("subdirectory"):
            url += "#subdirectory=" + data["subdirectory"]
        return {"url": str(url), "editable": bool(data.get("dir_info", {}).get("editable"))}
    except (ValueError, KeyError, TypeError, AttributeError):
        return {}


def conda_if_listed(row: dict[str, Any]) -> str | None:
    """Some of conda's packages have no INSTALLER file."""
    records = os.path.join(sys.prefix, "conda-meta")  # of files named NAME-VERSION-BUILD.json
    stems = (name.rpartition("-")[0] for name in (os.listdir(records) if os.path.isdir(records) else ()))
    wanted = "{name}-{version}".format(**row).lower().replace("_", "-")
    return "conda" if wanted in (stem.replace("_", "-") for stem in stems) else None


def package(folder: str, entry: str, named: str = "") -> dict[str, Any]:
    """Read one .dist-info or .egg-info. `named` stands in for an entry whose own name says nothing."""
    info = os.path.join(folder, entry)
    is_wheel = entry.endswith(".dist-info")
    name, _, version = os.path.splitext(named or entry)[0].partition("-")
    row: dict[str, Any] = {"name": name, "version": version.split("-")[0], "location": folder, "info": entry}
    metadata = os.path.join(info, "METADATA" if is_wheel else "PKG-INFO")
    try:
        found = headers(metadata if is_wheel or os.path.isdir(info) else info)
    except OSError as error:
        return dict(row, problem=f"its {os.path.basename(metadata)} cannot be read ({error.strerror})")
    if not found.get("name", [""])[0] or not found.get("version", [""])[0]:
        return dict(row, problem=f"its {os.path.basename(metadata)} gives no name and version")
    row.update(name=found["name"][0], version=found["version"][0], requires=found.get("requires-dist", []))
    row["requires_python"] = found.get("requires-python", [None])[0]
    if is_wheel:
        row["installer"] = (read(os.path.join(info, "INSTALLER")) or "").strip() or conda_if_listed(row)
        text = read(os.path.join(info, "direct_url.json"))
        if text and row["installer"] != "conda":  # conda's names the folder that it was built in
            row.update(direct_url(text))
    else:
        row["requires"] = row["requires"] or egg_requirements(read(os.path.join(info, "requires.txt")) or "")
        row["editable"] = not version  # only `setup.py develop` leaves the version out of the name
    return row


def egg(path: str) -> list[dict[str, Any]]:
    """The package in an .egg, which is a folder or a zip file on sys.path."""
    name = os.path.basename(path)[: -len(".egg")] + ".egg-info"
    if os.path.isdir(path):
        return [package(path, "EGG-INFO", name)]
    import tempfile
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
            archive.extractall(
                folder, set(archive.namelist()) & {"EGG-INFO/PKG-INFO", "EGG-INFO/requires.txt"}
            )
            return [dict(package(folder, "EGG-INFO", name), location=path)]
    except (OSError, zipfile.BadZipFile):
        return []


def packages(folders: list[str]) -> list[dict[str, Any]]:
    rows = []
    for folder in folders:
        if folder.endswith(".egg"):
            rows += egg(folder)
            continue
        try:
            entries = sorted(os.listdir(folder))
        except OSError:
            continue
        for entry in entries:
            # pip parks a package that it is replacing under a name that starts with "~".
            if entry.endswith((".dist-info", ".egg-info")) and not entry.startswith(("~", ".")):
                rows.append(package(folder, entry))
    return rows


def can_write(path: str) -> bool:
    """Whether the folder can be written to, or made."""
    path = os.path.abspath(path)
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return os.path.isdir(path) and os.access(path, os.W_OK | os.X_OK)


def markers() -> dict[str, str]:
    import platform

    version = sys.implementation.version
    return {
        "implementation_name": sys.implementation.name,
        "implementation_version": "{}.{}.{}".format(*version[:3]),
        "os_name": os.name,
        "platform_machine": platform.machine(),
        "platform_python_implementation": platform.python_implementation(),
        "platform_release": platform.release(),
        "platform_system": platform.system(),
        "platform_version": platform.version(),
        "python_full_version": platform.python_version().rstrip("+"),
        "python_version": "{}.{}".format(*sys.version_info[:2]),
        "sys_platform": sys.platform,
    }


def glibc() -> str | None:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    except (AttributeError, ValueError, OSError):
        return None


def may_hold_packages(entry: str) -> bool:
    return os.path.isdir(entry) or (entry.endswith(".egg") and os.path.isfile(entry))


def interpreter(paths: dict[str, str]) -> dict[str, Any]:
    real = os.path.realpath
    is_venv = sys.prefix != sys.base_prefix
    is_conda = os.path.isdir(os.path.join(sys.prefix, "conda-meta"))
    own = [real(paths["purelib"]), real(paths["platlib"])]
    user = [real(site.getusersitepackages())] if site.ENABLE_USER_SITE and not is_venv else []
    target = own[0] if can_write(own[0]) or not user else user[0]
    path = [real(entry) for entry in sys.path if may_hold_packages(entry)]
    if target not in path:  # it does not exist yet
        sites = [path.index(real(folder)) for folder in site.getsitepackages() if real(folder) in path]
        path.insert(min(sites, default=len(path)), target)
    managed = not is_venv and os.path.isfile(os.path.join(paths["stdlib"], "EXTERNALLY-MANAGED"))
    environment = markers()
    # The target counts even if this user cannot write to it: a plan is what its owner would do.
    removable = [folder for folder in dict.fromkeys(own + user) if folder == target or can_write(folder)]
    prefixes = dict.fromkeys(own, real(paths["data"]))
    prefixes.update(dict.fromkeys(user, real(site.getuserbase())))
    return {
        "executable": sys.executable,
        "version": environment["python_full_version"],
        "markers": environment,
        "glibc": glibc(),
        "kind": "venv" if is_venv else "conda" if is_conda else "system",
        "path": list(dict.fromkeys(path)),
        "target": target,
        "removable": removable,
        "prefixes": prefixes,
        "writable": can_write(target),
        "externally_managed": managed,
    }


def first_holding(folders: list[str], name: str) -> str | None:
    paths = (os.path.join(folder, name) for folder in folders)
    return next((path for path in paths if os.path.exists(path)), None)


def newest(folders: list[str], name: str) -> str | None:
    paths = [os.path.join(folder, name) for folder in folders]
    return max(filter(os.path.exists, paths), key=os.path.getmtime, default=None)


def collect() -> dict[str, Any]:
    paths = sysconfig.get_paths()
    python = interpreter(paths)
    # Looked for on both sides of the scan, which another process's install may overlap.
    journal = first_holding(python["path"], OPEN_JOURNAL)
    rows = packages(python["path"])
    journal = journal or first_holding(python["path"], OPEN_JOURNAL)
    return {
        "python": python,
        "packages": rows,
        "open_journal": journal and os.path.dirname(journal),
        "choices": newest(python["path"], CHOICES),
        "python_h": os.path.exists(os.path.join(paths["include"], "Python.h")),
    }


if __name__ == "__main__":
    print("\n" + json.dumps(collect()))  # on a line of its own: a .pth file may have printed something
