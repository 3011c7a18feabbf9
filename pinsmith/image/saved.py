"""A Snapshot from a file: saved JSON, a list from pip, uv or conda, or a bug report."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pinsmith.base import versions
from pinsmith.base.errors import BadInput
from pinsmith.base.text import normalise, read_text
from pinsmith.image import package_list
from pinsmith.image.snapshot import BuildFacts, Gpu, Hardware, Interpreter, Package, Snapshot, from_json

# A lock that pinsmith cannot read -> the command that makes a list from it.
_OTHER_TOOLS_LOCKS = {
    "pdm.lock": "pdm export --without-hashes",
    "Pipfile.lock": "pipenv requirements",
}

# A list does not say what it was made on, and GPU images are nearly all this.
_LINUX = {
    "implementation_name": "cpython",
    "os_name": "posix",
    "platform_machine": "x86_64",
    "platform_python_implementation": "CPython",
    "platform_release": "",
    "platform_system": "Linux",
    "platform_version": "",
    "sys_platform": "linux",
}
_LONGEST_LINE = 500  # a longer one is a list of CPU flags or the like
_VERSION = r"v?(\d[\w.+!-]*\w|\d)"
_MARKDOWN = re.compile(r"[`*]")
# As in "- PyTorch version (GPU?): 2.6.0+cu124 (True)".
_STATED = re.compile(rf"\W*(\w[\w. -]{{0,40}}?) version(?: \([^)]*\))? ?: ?{_VERSION}", re.IGNORECASE)
_TAGGED = re.compile(r"\W*\[(?:pip\d?|conda|uv)\] (.*)")
_FILTERED = re.compile(r"\b(?:list|freeze)\b[^|]*\| ?(?:e?grep|rg|findstr|select-string)\b", re.IGNORECASE)
_SHOWN_NAME, _SHOWN_VERSION = re.compile(r"Name: ([\w.-]+)"), re.compile(rf"Version: {_VERSION}")
_BANNER_LINE = re.compile(r"Fast \S+.* patching|CUDA Toolkit ?[:=]|Bfloat16 ?=")
_BANNER_NAME = re.compile(r"\bUnsloth(?::.*? release)? (\d{4}[\d.]*\d)")
_BANNER_PACKAGE = re.compile(rf"\b(Transformers|Torch|Pytorch|Triton|Xformers|vLLM) ?[:=] {_VERSION}")
_GPU_LINE = re.compile(
    r"\W*(?:GPU \d+|GPU type|GPU models.*?|accelerator|CUDA device)\S* ?:|.*Max memory:", re.I
)
_GPU_NAME = re.compile(r"\b(?:NVIDIA|Tesla|Quadro|GeForce|GRID) [\w -]*\w")
_TORCH_CUDA = re.compile(r"(?:CUDA used to build PyTorch|CUDA Toolkit) ?[:=] ?(\d\d)\.(\d)\b")
_PLATFORM = re.compile(
    r"\b(?:platform|OS) ?[:=] ?(?:Microsoft )?(Windows|macOS|Darwin|Linux\S*aarch64)", re.I
)

_PYTHON, _DRIVER = "python", "nvidia-driver"
_NAMES = {"pytorch": "torch", "hf-hub": "huggingface-hub", "huggingface-hub": "huggingface-hub"}
_BUILD_TOOLS = ("gcc", "clang", "cmake", "nvcc", "git", "conda", "docker")
_GPU_SOFTWARE = ("cuda", "cudnn", "cann", "rocm", "hip", "driver", "nccl")
_NOT_PACKAGES = (*_BUILD_TOOLS, *_GPU_SOFTWARE, "os", "libc", "ubuntu", "kernel", "ffmpeg")
_MAC = {"sys_platform": "darwin", "platform_system": "Darwin", "platform_machine": "arm64"}
_MARKERS = {
    "windows": {"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt"},
    "macos": _MAC,
    "darwin": _MAC,
}


def load(path: str) -> Snapshot:
    """Read a saved snapshot, a list of packages or a bug report. `empty` is an image with nothing in it."""
    if path == "empty":
        return Snapshot(Interpreter(markers=_LINUX), {}, origin="an empty image")
    _refuse_if_lock(path)
    text = read_text(path).strip()
    if text.startswith("{"):
        snapshot = from_json(Snapshot, text, path)
        packages = {package.name: package for package in snapshot.packages.values()}
        return replace(snapshot, packages=packages, origin=path)

    report = _parse_report(text, path)
    if report is None:
        return _of_list(text, path)
    if not report.is_filtered:
        with suppress(BadInput):
            whole = _of_list(text, path)
            if report.stated.keys() <= whole.packages.keys():
                return whole  # the report's lines were only a header above a list
    return _of_report(report)


def _of_report(report: BugReport) -> Snapshot:
    if not report.packages:
        raise BadInput(f"{report.path} lists no packages", "Give the output of `pip freeze`.")
    python = Interpreter(markers=_LINUX | report.markers)
    snapshot = Snapshot(
        python, report.packages, hardware=report.hardware, origin=report.path, is_partial=True
    )
    if report.python:
        return with_python_version(snapshot, report.python)
    return snapshot


def _of_list(text: str, path: str) -> Snapshot:
    packages = package_list.parse(text, path)
    python = packages.pop("python", None)  # conda lists it
    snapshot = Snapshot(Interpreter(markers=_LINUX), packages, origin=path)
    if python:
        return with_python_version(snapshot, python.version)
    return snapshot


def _refuse_if_lock(path: str) -> None:
    name = os.path.basename(path)
    if name in _OTHER_TOOLS_LOCKS:
        command = _OTHER_TOOLS_LOCKS[name]
        hint = f"Make a list from it with `{command} > list.txt`, and give list.txt in its place."
    elif re.fullmatch(r"pylock.*\.toml", name):
        hint = "To compare an image with it, pass it to --lock in place of --from."
    else:
        return
    raise BadInput(f"{path} is a lock, not a list of what is installed", hint)


def with_python_version(snapshot: Snapshot, version: str) -> Snapshot:
    """Return the snapshot as it would be with this Python, given as 3.12 or 3.12.4."""
    if not re.fullmatch(r"3\.\d+(\.\d+)?", version):
        raise BadInput(f"{version!r} is not a Python version", "Write it as 3.12 or 3.12.4.")
    if (snapshot.python.version or "").startswith(version + "."):
        return snapshot  # it is that Python already, and knows its patch number
    major, minor, *patch = version.split(".")
    full_version = version if patch else f"{version}.0"
    markers = {
        **snapshot.python.markers,
        "python_version": f"{major}.{minor}",
        "python_full_version": full_version,
        "implementation_version": full_version,
    }
    return replace(snapshot, python=replace(snapshot.python, version=version, markers=markers))


# What people paste into a bug report, as a partial image.
#
# It reads `collect_env`, the `env` command of transformers, trl and their like, unsloth's banner, `pip show`,
# and a list that went through grep. Other lines are passed over: a report is mostly about other things.


@dataclass
class BugReport:
    """What a report says of an image."""

    path: str
    stated: dict[str, Package] = field(default_factory=dict)  # in the report's own forms
    listed: dict[str, Package] = field(default_factory=dict)  # in the forms of pip and conda
    is_filtered: bool = False  # it shows a list that went through grep
    python: str | None = None
    markers: dict[str, str] = field(default_factory=dict)  # those that differ from Linux on x86-64
    gpus: list[str] = field(default_factory=list)
    driver: str | None = None
    torch_build: BuildFacts | None = None

    @property
    def hardware(self) -> Hardware:
        """The GPUs and their driver, as far as it names them."""
        return Hardware(tuple(map(Gpu, self.gpus)) or None, self.driver)

    @property
    def packages(self) -> dict[str, Package]:
        """All its packages. A stated version is that of the copy which was imported, so it comes first."""
        packages = dict(self.listed)
        for name, package in self.stated.items():
            if name not in packages or package.label or packages[name].public_version != package.version:
                packages[name] = package
        torch = packages.get("torch")
        if torch and not torch.label and not torch.build:
            packages["torch"] = replace(torch, build=self.torch_build)
        return dict(sorted(packages.items()))


def _parse_report(text: str, path: str) -> BugReport | None:
    """Read a report. Return None for a text with no line that only a report has."""
    report = BugReport(path)
    lines = [" ".join(_MARKDOWN.sub("", line[:_LONGEST_LINE]).split()) for line in text.splitlines()]
    tagged: dict[str, Package] = {}
    for number, line in enumerate(lines, 1):
        _read_stated(report, line, number)
        _read_shown(report, lines[number - 2] if number > 1 else "", line, number)
        _read_machine(report, line)
        report.is_filtered |= bool(_FILTERED.search(line))
        tag = _TAGGED.match(line)
        package = package_list.package_in(tag[1] if tag else line.lstrip("-> "))
        if package and package.parsed_version:  # "GPU 0: NVIDIA L4" has the form of a line of `pip list`
            (tagged if tag else report.listed).setdefault(package.name, package)
    if not (report.stated or tagged or report.is_filtered):
        return None
    for name, package in tagged.items():
        report.listed[name] = package
        report.stated.setdefault(name, package)
    python = report.listed.pop(_PYTHON, None)  # conda lists it
    report.python = report.python or (python.version if python else None)
    return report


def _read_stated(report: BugReport, line: str, number: int) -> None:
    if _BANNER_LINE.search(line):
        found = [("unsloth", version) for version in _BANNER_NAME.findall(line)]
        for label, version in [*found, *_BANNER_PACKAGE.findall(line)]:
            _add(report, label, version, number)
        return
    stated = _STATED.match(line)
    if stated is None:
        return
    label, version = normalise(stated[1].replace(" ", "-")), stated[2]
    if label == _PYTHON:
        report.python = report.python or ".".join(map(str, versions.numbers(version[:20])[:3]))
    elif label == _DRIVER:
        report.driver = version if re.fullmatch(r"\d{3}(\.\d{1,3}){0,2}", version) else None
    elif label in _NAMES or (" " not in stated[1] and label not in _NOT_PACKAGES):
        _add(report, label, version, number)


def _read_shown(report: BugReport, above: str, line: str, number: int) -> None:
    name, version = _SHOWN_NAME.fullmatch(above), _SHOWN_VERSION.fullmatch(line)
    if name and version:
        _add(report, name[1], version[1], number)


def _add(report: BugReport, label: str, version: str, number: int) -> None:
    name = _NAMES.get(normalise(label), normalise(label))
    package = Package(name, version.lower())
    earlier = report.stated.setdefault(name, package)
    if earlier.public_version != package.public_version:
        raise BadInput(
            f"{report.path}:{number}: {name} is listed as both {earlier.version} and {package.version}",
            "Keep the report of one environment.",
        )
    if package.label:
        report.stated[name] = package


def _read_machine(report: BugReport, line: str) -> None:
    if _GPU_LINE.match(line):
        report.gpus += [
            name for name in dict.fromkeys(_GPU_NAME.findall(line)) if name not in report.gpus[:8]
        ]
    cuda = _TORCH_CUDA.search(line)
    if cuda:
        report.torch_build = BuildFacts(f"cu{cuda[1]}{cuda[2]}", f"{cuda[1]}.{cuda[2]}")
    platform = _PLATFORM.search(line)
    if platform:
        report.markers = _MARKERS.get(platform[1].lower(), {"platform_machine": "aarch64"})
