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
from os.path import realpath

TYPE_CHECKING = False  # importing `typing` would slow every probe down
if TYPE_CHECKING:
    from typing import Any

STATE = ".pinsmith"
JOURNAL = "journal.json"
OPEN_JOURNAL = os.path.join(STATE, "open", JOURNAL)
CHOICES = os.path.join(STATE, "choices.json")
CONDA_META = os.path.join(sys.prefix, "conda-meta")
HEADER = re.compile(r"\n(name|version|requires-dist|requires-python):(.*)", re.IGNORECASE | re.ASCII)
FIRST_PACKAGE = re.compile(rb"/__init__\.py,[^,\n]*,[1-9]")  # in a RECORD: one that is not empty
RECORD_HEAD = 8192  # bytes; the rows are sorted, so a package's __init__.py is among the first


def read(path: str) -> str:
    """Return a file's text, or nothing if it cannot be read."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def headers(path: str) -> dict[str, list[str]]:
    """Return the values of the metadata headers that HEADER lists, by lower-case name.

    The description after the headers can be a hundred times their size, so reading stops there.
    """
    data = b""
    with open(path, "rb", buffering=0) as file:
        while b"\n\n" not in data:
            block = file.read(16384)
            if not block:
                break
            data = (data + block).replace(b"\r\n", b"\n")
    text = data.partition(b"\n\n")[0].decode("utf-8-sig", "replace")
    text = text.replace("\n ", " ").replace("\n\t", " ")  # an indented line continues the one above
    values: dict[str, list[str]] = {}
    for key, value in HEADER.findall("\n" + text):
        values.setdefault(key.lower(), []).append(value.strip())
    return values


def egg_requirements(text: str) -> list[str]:
    """Turn a requires.txt, whose sections are `[extra:marker]`, into Requires-Dist lines."""
    lines = []
    conditions: list[str] = []
    for line in map(str.strip, text.splitlines()):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            conditions = []
            if marker:
                conditions.append(f"({marker})")
            if extra:
                conditions.append(f'extra == "{extra}"')
        elif line and conditions:
            lines.append(line + " ; " + " and ".join(conditions))
        elif line:
            lines.append(line)
    return lines


def direct_url(text: str) -> dict[str, Any]:
    """Read a direct_url.json. One that is damaged gives nothing."""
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


def is_listed_by_conda(name: str, version: str) -> bool:
    """Return whether conda installed this package. Some of conda's have no INSTALLER file."""
    if not os.path.isdir(CONDA_META):
        return False
    wanted = f"{name}-{version}".lower().replace("_", "-")
    for file_name in os.listdir(CONDA_META):  # NAME-VERSION-BUILD.json
        if file_name.rpartition("-")[0].replace("_", "-") == wanted:
            return True
    return False


def package(folder: str, entry: str, named: str = "") -> dict[str, Any]:
    """Read one .dist-info or .egg-info. `named` stands in for an entry whose own name says nothing."""
    info = os.path.join(folder, entry)
    is_wheel = entry.endswith(".dist-info")
    # The entry's name is all that we have if the metadata cannot be read.
    name, _, version = os.path.splitext(named or entry)[0].partition("-")
    row: dict[str, Any] = {"name": name, "version": version.split("-")[0], "location": folder, "info": entry}

    file_name = "METADATA" if is_wheel else "PKG-INFO"
    is_folder = is_wheel or os.path.isdir(info)  # an old .egg-info is the file itself
    try:
        metadata = headers(os.path.join(info, file_name) if is_folder else info)
    except OSError as error:
        return dict(row, problem=f"its {file_name} cannot be read ({error.strerror})")
    if not first(metadata, "name") or not first(metadata, "version"):
        return dict(row, problem=f"its {file_name} gives no name and version")

    row["name"] = first(metadata, "name")
    row["version"] = first(metadata, "version")
    row["requires"] = metadata.get("requires-dist", [])
    row["requires_python"] = first(metadata, "requires-python")
    if is_wheel:
        row.update(wheel_origin(info, row["name"], row["version"]))
        return row
    if not row["requires"]:
        row["requires"] = egg_requirements(read(os.path.join(info, "requires.txt")))
    row["editable"] = not version  # only `setup.py develop` leaves the version out of the name
    return row


def first(metadata: dict[str, list[str]], header: str) -> str | None:
    """Return the first value of a header, or None if it is absent."""
    return metadata[header][0] if header in metadata else None


def wheel_origin(info: str, name: str, version: str) -> dict[str, Any]:
    """Return which tool installed a wheel, and from which URL if it was not from an index."""
    installer = read(os.path.join(info, "INSTALLER")).strip()
    if not installer and is_listed_by_conda(name, version):
        installer = "conda"
    origin: dict[str, Any] = {"installer": installer or None}
    text = read(os.path.join(info, "direct_url.json"))
    if text and installer != "conda":  # conda's names the folder that it was built in
        origin.update(direct_url(text))
    return origin


def egg(path: str) -> list[dict[str, Any]]:
    """Read the package in an .egg, which is a folder or a zip file on sys.path."""
    name = os.path.basename(path)[: -len(".egg")] + ".egg-info"
    if os.path.isdir(path):
        return [package(path, "EGG-INFO", name)]
    import tempfile  # here, since zipped eggs are rare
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
    """Read every package in these folders, in their order."""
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


def main_file(row: dict[str, Any]) -> str | None:
    """Return the file that stands for a package's code, by its RECORD."""
    try:
        with open(os.path.join(row["location"], row["info"], "RECORD"), "rb", buffering=0) as file:
            head = file.read(RECORD_HEAD)
    except OSError:
        return None
    for match in FIRST_PACKAGE.finditer(head):
        folder = head[head.rfind(b"\n", 0, match.start()) + 1 : match.start()]
        if folder.replace(b"_", b"").isalnum() and not is_namespace(folder.decode(), row["name"], head):
            return folder.decode() + "/__init__.py"
    return largest_code_file(head)


def is_namespace(folder: str, name: str, record: bytes) -> bool:
    """`backports.tarfile` is in backports/tarfile. Many packages share that outer folder, and do no harm."""
    words = re.split(r"[-_.]", name.lower())
    return len(words) > 1 and words[0] == folder and f"{folder}/{words[1]}".encode() in record


def largest_code_file(record: bytes) -> str | None:
    """Return the largest module or library in the start of a RECORD."""
    sizes = {}
    for line in record.decode(errors="replace").splitlines()[:-1]:  # the last line may be cut
        path, _, rest = line.partition(",")
        size = rest.partition(",")[2]
        is_code = path.endswith((".py", ".so")) or ".so." in path
        if (
            is_code
            and size.isdecimal()
            and size != "0"
            and not path.endswith("__init__.py")
            and path[0] != "."
        ):
            sizes[path] = int(size)
    return max(sizes, key=sizes.__getitem__, default=None)


def note_shared_files(rows: list[dict[str, Any]]) -> dict[str, list[str]]:
    """Mark the packages whose main file is gone. Return the main files that several packages claim."""
    owners: dict[str, list[str]] = {}
    for row in rows:
        if row.get("installer") not in ("pip", "uv") or row.get("editable"):
            continue  # conda and apt move files after the RECORD is made
        # Most packages have a folder of their own name. Only the others cost a look at their RECORD.
        path = f"{row['location']}/{row['name'].lower().replace('-', '_')}/__init__.py"
        if not os.access(path, os.F_OK):
            file = main_file(row)
            if file is None:
                continue
            path = f"{row['location']}/{file}"
            if not os.path.lexists(path) and not os.path.exists(path + "c"):  # a slim image keeps bytecode
                row["lost_file"] = file
                continue
        owners.setdefault(path, []).append(row["name"])
    return {path: names for path, names in owners.items() if len(names) > 1}


def can_write(path: str) -> bool:
    """Return whether the folder can be written to, or created."""
    path = os.path.abspath(path)
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return os.path.isdir(path) and os.access(path, os.W_OK | os.X_OK)


def markers() -> dict[str, str]:
    """Return the values of PEP 508's environment markers."""
    if sys.platform == "linux" and sys.implementation.name == "cpython":  # `platform` is slow to import
        system, _, release, build, machine = os.uname()
        implementation, full_version = "CPython", sys.version.split()[0]
    else:
        import platform

        system, release, build = platform.system(), platform.release(), platform.version()
        machine = platform.machine()
        implementation, full_version = platform.python_implementation(), platform.python_version()
    return {
        "implementation_name": sys.implementation.name,
        "implementation_version": "{}.{}.{}".format(*sys.implementation.version[:3]),
        "os_name": os.name,
        "platform_machine": machine,
        "platform_python_implementation": implementation,
        "platform_release": release,
        "platform_system": system,
        "platform_version": build,
        "python_full_version": full_version.rstrip("+"),
        "python_version": "{}.{}".format(*sys.version_info[:2]),
        "sys_platform": sys.platform,
    }


def glibc() -> str | None:
    """Return the version of glibc, or None on a system without it."""
    try:
        text = os.confstr("CS_GNU_LIBC_VERSION") or ""  # "glibc 2.35"
    except (AttributeError, ValueError, OSError):
        return None
    return text.partition(" ")[2] or None


def may_hold_packages(entry: str) -> bool:
    """Return whether an entry of sys.path is a folder or a zipped egg."""
    return os.path.isdir(entry) or (entry.endswith(".egg") and os.path.isfile(entry))


def search_path(target: str) -> list[str]:
    """Return the entries of sys.path that may hold packages, with the target among them."""
    path = [realpath(entry) for entry in sys.path if may_hold_packages(entry)]
    if target not in path:  # it does not exist yet; once it does, it comes before the other site folders
        sites = [realpath(folder) for folder in site.getsitepackages()]
        positions = [path.index(folder) for folder in sites if folder in path]
        path.insert(min(positions, default=len(path)), target)
    return list(dict.fromkeys(path))


def install_folders(paths: dict[str, str], is_venv: bool) -> dict[str, Any]:
    """Return where packages would be installed, and which folders an install may remove them from."""
    target = realpath(paths["purelib"])
    prefixes = dict.fromkeys([target, realpath(paths["platlib"])], realpath(paths["data"]))
    if site.ENABLE_USER_SITE and not is_venv:
        user_site = realpath(site.getusersitepackages())
        prefixes[user_site] = realpath(site.getuserbase())
        if not can_write(target):
            target = user_site
    return {
        "path": search_path(target),
        "target": target,
        # The target counts even if this user cannot write to it: a plan is what its owner would do.
        "removable": [folder for folder in prefixes if folder == target or can_write(folder)],
        "prefixes": prefixes,
        "writable": can_write(target),
    }


def interpreter(paths: dict[str, str]) -> dict[str, Any]:
    """Describe this Python. `paths` is the result of `sysconfig.get_paths()`."""
    is_venv = sys.prefix != sys.base_prefix
    if is_venv:
        kind = "venv"
    elif os.path.isdir(CONDA_META):
        kind = "conda"
    else:
        kind = "system"
    environment = markers()
    managed = not is_venv and os.path.isfile(os.path.join(paths["stdlib"], "EXTERNALLY-MANAGED"))
    return {
        "executable": sys.executable,
        "version": environment["python_full_version"],
        "markers": environment,
        "glibc": glibc(),
        "kind": kind,
        "prefix": realpath(sys.prefix),
        "externally_managed": managed,
        **install_folders(paths, is_venv),
    }


def first_holding(folders: list[str], name: str) -> str | None:
    """Return the path of this file in the first folder that has it, or None."""
    for folder in folders:
        path = os.path.join(folder, name)
        if os.path.exists(path):
            return path
    return None


def newest(folders: list[str], name: str) -> str | None:
    """Return the path of the newest copy of this file in the folders, or None."""
    paths = [os.path.join(folder, name) for folder in folders]
    return max(filter(os.path.exists, paths), key=os.path.getmtime, default=None)


def collect() -> dict[str, Any]:
    """Return the whole report: the interpreter, its packages, and the state that pinsmith keeps there."""
    paths = sysconfig.get_paths()
    python = interpreter(paths)
    # Look for a journal before and after the scan, since another process may be installing meanwhile.
    journal = first_holding(python["path"], OPEN_JOURNAL)
    rows = packages(python["path"])
    if journal is None:
        journal = first_holding(python["path"], OPEN_JOURNAL)
    return {
        "python": python,
        "packages": rows,
        "sharing_files": note_shared_files(rows),
        "open_journal": os.path.dirname(journal) if journal else None,
        "choices": newest(python["path"], CHOICES),
        "python_h": os.path.exists(os.path.join(paths["include"], "Python.h")),
    }


if __name__ == "__main__":
    print("\n" + json.dumps(collect()))  # on a line of its own: a .pth file may have printed something
