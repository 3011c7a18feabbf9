"""The image's Python and platform, in uv's flags and in the tags of wheels."""

from __future__ import annotations

import re
import sys
from functools import cache

from packaging import tags

from pinsmith.base import versions
from pinsmith.image.snapshot import Interpreter, Snapshot

MUSL = "musl"  # in place of the version of glibc
_GLIBC_MINORS = (17, 28, *range(31, 41))  # those that uv can plan for
_USUAL_GLIBC = "2.35"  # Ubuntu 22.04, for a list, which does not say
_MANYLINUX = re.compile(r"manylinux_(\d+_\d+)_")
# What uv calls them.
_MACHINE_NAMES = {"amd64": "x86_64", "arm64": "aarch64"}
_OTHER_SYSTEMS = {"darwin": "apple-darwin", "win32": "pc-windows-msvc"}


def target_flags(snapshot: Snapshot, stand_in: str = sys.executable) -> list[str]:
    """Tell uv which interpreter to work for. For a saved image, uv runs the `stand_in`."""
    python = snapshot.python
    is_live = snapshot.origin is None and python.executable
    flags = [f"--python={python.executable if is_live else stand_in}"]
    if python.version:
        flags.append(f"--python-version={python.version}")
    if not is_live:
        flags.append(f"--python-platform={_platform(python)}")
    return flags


def suits(wheel_name: str, python: Interpreter) -> bool:
    """Whether the tags in a wheel's file name let this Python install it."""
    interpreters, abis, platforms = wheel_name.removesuffix(".whl").split("-")[-3:]
    accepted = python_tags(python.version)
    pairs = [(interpreter, abi) for interpreter in interpreters.split(".") for abi in abis.split(".")]
    if accepted.isdisjoint(pairs):
        return False
    return any(_runs_on(platform, python) for platform in platforms.split("."))


@cache
def python_tags(version: str | None) -> frozenset[tuple[str, str]]:
    """Return each pair of an interpreter's tag and an ABI's tag that this Python accepts."""
    numbers = versions.numbers(version)[:2] if version else sys.version_info[:2]
    cpython = "cp" + "".join(map(str, numbers))
    abis = [cpython, f"{cpython}m"] if numbers < (3, 8) else [cpython]
    found = [
        *tags.cpython_tags(numbers, abis, ["any"]),
        *tags.compatible_tags(numbers, cpython, ["any"]),
    ]
    return frozenset((tag.interpreter, tag.abi) for tag in found)


def _runs_on(platform: str, python: Interpreter) -> bool:
    if platform == "any":
        return True
    machine = python.markers.get("platform_machine", "").lower()
    system = python.markers.get("sys_platform", "")
    if system == "darwin":
        return platform.startswith("macosx") and platform.endswith((machine, "universal2"))
    if system == "win32":
        return platform == f"win_{machine}"
    if not platform.endswith(_MACHINE_NAMES.get(machine, machine)):
        return False
    if python.glibc == MUSL:
        return platform.startswith(("musllinux", "linux"))
    needed = _MANYLINUX.match(platform)
    if needed:
        return versions.numbers(needed[1]) <= _glibc(python)
    return platform.startswith(("manylinux", "linux"))


def _glibc(python: Interpreter) -> tuple[int, ...]:
    return versions.numbers(python.glibc or _USUAL_GLIBC)[:2]


def _platform(python: Interpreter) -> str:
    machine = python.markers.get("platform_machine", "").lower()
    machine = _MACHINE_NAMES.get(machine, machine)
    system = python.markers.get("sys_platform", "")
    if system in _OTHER_SYSTEMS:
        return f"{machine}-{_OTHER_SYSTEMS[system]}"
    if python.glibc == MUSL:
        return f"{machine}-unknown-linux-musl"
    supported = [minor for minor in _GLIBC_MINORS if (2, minor) <= _glibc(python)]
    return f"{machine}-manylinux_2_{max(supported, default=_GLIBC_MINORS[0])}"
