"""Everything that the probe learned about an image, and its way to JSON and back."""

from __future__ import annotations

import dataclasses
import json
import types
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast, get_args, get_origin, get_type_hints

from pinsmith.base.credentials import shortened
from pinsmith.base.errors import BadInput

if TYPE_CHECKING:
    from packaging.version import Version

_HIDDEN_MEMORY_MIB = 1024 * 1024  # only large cards do not report their memory: shared memory, or MIG
FORMAT = 1
T = TypeVar("T")


@dataclass(frozen=True)
class BuildFacts:
    """What a compiled package was built against."""

    label: str | None = None  # "cu128", "cpu", "rocm6.4", or a vendor's
    cuda: str | None = None  # "12.8"
    hip: str | None = None
    torch: str | None = None  # the torch release that a companion was compiled for

    @property
    def cpu_only(self) -> bool:
        """Whether the build is for no GPU or other device."""
        return not self.cuda and not self.hip and self.label in (None, "cpu")

    @property
    def cuda_major(self) -> str:
        """The `12` of CUDA 12.8. Empty for a build without CUDA."""
        return (self.cuda or "").partition(".")[0]

    @property
    def nearest_label(self) -> str | None:
        """The label or, for a torch that has none, that of the official build whose companions suit it."""
        if self.label or self.hip:
            return self.label
        if self.cuda:
            return "cu" + self.cuda.replace(".", "")
        return "cpu"


@dataclass(frozen=True)
class Package:
    """One installed distribution."""

    name: str  # normalised
    version: str  # as in its metadata; empty where a list does not say
    requires: tuple[str, ...] | None = None  # None where unknown, as in a list
    requires_python: str | None = None
    location: str | None = None  # the folder on sys.path
    info: str | None = None  # its .dist-info or .egg-info in that folder
    installer: str | None = None
    url: str | None = None  # of a direct install; `git+https://host/repo@commit` for a checkout
    editable: bool = False
    build: BuildFacts | None = None
    problem: str | None = None  # why its metadata cannot be trusted
    damage: str | None = None  # how its files differ from its RECORD, if they were compared
    lost_file: str | None = None  # its main file, if that is gone or is another package's
    overwritten_by: str | None = None  # the package whose copy of the files that they share is on disk
    rebuilt: bool = False  # a later wheel of the same version, which fixes a fault of the first

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()

    @cached_property
    def parsed_version(self) -> Version | None:
        """The version for comparing, or None if it is missing or not valid."""
        from pinsmith.base import versions  # here, since recovery must load without `packaging`

        return versions.version(self.version)

    @property
    def public_version(self) -> str:
        """The version without its build label: `2.10.0` of `2.10.0+cu128`."""
        return self.version.partition("+")[0]

    @property
    def label(self) -> str:
        """The build label in the version, or nothing: `cu128` of `2.10.0+cu128`."""
        return self.version.partition("+")[2]

    @property
    def from_source_tree(self) -> bool:
        """Whether it is an editable or VCS install. That is somebody's own work, so a plan keeps it."""
        return self.editable or (self.url or "").startswith(("git+", "hg+", "svn+", "bzr+"))


@dataclass(frozen=True)
class Interpreter:
    """The image's Python, and the folders that it imports from and installs to."""

    executable: str | None = None  # None for a list
    version: str | None = None
    markers: dict[str, str] = field(default_factory=dict)  # PEP 508's environment
    glibc: str | None = None
    kind: str | None = None  # "venv", "conda" or "system"
    prefix: str | None = None  # the real path of sys.prefix
    path: tuple[str, ...] = ()  # the folders of sys.path, and the target, in order
    target: str | None = None  # where packages would be installed
    removable: tuple[str, ...] = ()  # folders whose packages an install may take away
    writable: bool = True
    externally_managed: bool = False
    prefixes: dict[str, str] = field(default_factory=dict)  # a site folder -> where its scripts and data go


@dataclass(frozen=True)
class Gpu:
    """One NVIDIA card."""

    name: str
    capability: str | None = None  # "8.9"
    memory_mib: int | None = None


@dataclass(frozen=True)
class Hardware:
    """The GPUs and their driver."""

    gpus: tuple[Gpu, ...] | None = None  # in CUDA's order. None where unknown; empty where there is none
    driver: str | None = None
    compat_driver: str | None = None  # of the cuda-compat library that the loader finds
    detail: str | None = None  # why there is no GPU, or no answer
    driver_mismatch: bool = False  # the driver's libraries are not those of its kernel module

    @property
    def training_gpus(self) -> tuple[Gpu, ...]:
        """The cards to judge by: CUDA's first, which a job takes, and the fastest if that is another."""
        if not self.gpus:
            return ()
        fastest = max(self.gpus, key=estimated_speed)
        return tuple(dict.fromkeys([self.gpus[0], fastest]))


def estimated_speed(gpu: Gpu) -> float:
    """Return a number by which to rank cards as CUDA does. nvidia-smi does not report CUDA's own ranking.

    Memory tells a display card from a real one. The cube puts a new 10 GB card ahead of an old 24 GB one.
    """
    memory = gpu.memory_mib or _HIDDEN_MEMORY_MIB
    try:
        return memory * float(gpu.capability or 1) ** 3
    except (ValueError, OverflowError):  # from a snapshot that somebody edited
        return 0


@dataclass(frozen=True)
class Host:
    """What training needs from the machine, besides packages."""

    c_compiler: bool = True
    python_h: bool = True
    uid: int | None = None
    uid_has_name: bool = True
    unwritable: dict[str, str] = field(default_factory=dict)  # "home", "cache" or "cwd" -> its path
    cuda_libraries: tuple[str, ...] = ()  # on LD_LIBRARY_PATH, outside any package; links resolved
    mounts: tuple[str, ...] = ()  # mount points that could hold results
    cuda_runtimes: tuple[str, ...] = ()  # the CUDA majors whose libcudart the loader finds


@dataclass(frozen=True)
class VersionChange:
    """How a repair moved one package."""

    before: str
    after: str


@dataclass(frozen=True)
class Choices:
    """What the user asked for, as `install` records it in the image."""

    profile: str | None = None
    requirements: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    omits: tuple[str, ...] = ()
    ignores: tuple[str, ...] = ()
    persisted_env: dict[str, str | None] = field(default_factory=dict)
    # A requirement -> the files that asked for it. One that was typed, or stored without this key, has none.
    origins: dict[str, tuple[str, ...]] = field(default_factory=dict)
    repairs: dict[str, VersionChange] = field(
        default_factory=dict
    )  # by package; the job's installs keep them


@dataclass(frozen=True)
class Snapshot:
    """One image, as plain data: live, read from a file, or predicted by a plan."""

    python: Interpreter
    packages: dict[str, Package]  # the first copy of each on sys.path
    hidden: tuple[Package, ...] = ()  # the copies that come later on sys.path
    hardware: Hardware = Hardware()
    env: dict[str, str | None] = field(default_factory=dict)  # None: unset. Absent: not recorded
    platform: str | None = None
    host: Host | None = None
    choices: Choices = field(default_factory=Choices)
    open_journal: str | None = None  # the folder of a change that did not finish
    origin: str | None = None  # the file that it was read from; None for a live image
    is_partial: bool = False  # from a bug report: a package that it does not list may be installed too

    def package_from(self, url: str) -> Package | None:
        """Return the package that was installed from this file or repository, at any revision."""
        from pinsmith.base.urls import same_source  # here, since few jobs name a URL

        return next(
            (each for each in self.packages.values() if each.url and same_source(each.url, url)), None
        )

    def may_hold(self, name: str) -> bool:
        """Return whether it is unknown if this package is installed."""
        return self.is_partial and name not in self.packages

    @property
    def title(self) -> str:
        """What every report calls the image."""
        where = self.origin or self.python.executable or "an empty image"
        if self.python.version:
            return f"{where} (Python {self.python.version})"
        return where


def to_json(value: Any) -> dict[str, Any]:
    """Return a dataclass as a JSON object, with the format's number."""
    return {"format": FORMAT, **dataclasses.asdict(value)}


def from_json(kind: type[T], text: str, source: str) -> T:
    """Read a dataclass from JSON. A key that is absent takes its default, and an unknown key is skipped."""
    hint = "Write it again with pinsmith."
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{source} is not valid JSON: {error}", hint) from None
    file_format = data.get("format") if isinstance(data, dict) else None
    if isinstance(file_format, int) and file_format > FORMAT:
        raise BadInput(
            f"{source} has format {file_format}, and this pinsmith reads {FORMAT}", "Upgrade pinsmith."
        )
    if file_format != FORMAT:
        raise BadInput(f'{source} is not a pinsmith {kind.__name__.lower()}: it has no "format": 1', hint)
    try:
        return cast(T, _decode(kind, data, ""))
    except TypeError as error:
        raise BadInput(f"{source}: {error}", hint) from None


@cache
def _fields(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


def _decode(kind: Any, value: Any, key: str) -> Any:
    """Turn a JSON value into the annotated type `kind`. `key` is its path, for the error."""
    container, arguments = get_origin(kind), get_args(kind)
    if container is types.UnionType:  # always `X | None`
        if value is None:
            return None
        return _decode(arguments[0], value, key)
    if container is tuple:
        _expect(list, value, key)
        return tuple(_decode(arguments[0], item, key) for item in value)
    if container is dict:
        _expect(dict, value, key)
        return {name: _decode(arguments[1], item, f"{key}.{name}") for name, item in value.items()}
    if dataclasses.is_dataclass(kind):
        _expect(dict, value, key)
        return _decode_dataclass(kind, value, key)
    _expect(kind, value, key)
    return value


def _decode_dataclass(kind: Any, data: dict[str, Any], key: str) -> Any:
    fields = {}
    for name, field_kind in _fields(kind).items():
        if name in data:
            fields[name] = _decode(field_kind, data[name], f"{key}.{name}")
    return kind(**fields)


def _expect(kind: type, value: Any, key: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{key.lstrip('.')} cannot be {shortened(json.dumps(value), 60)}")
