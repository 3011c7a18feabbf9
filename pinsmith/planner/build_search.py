"""Find one build of torch or of a companion: on PyTorch's index, the default one, or its maker's page."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pinsmith.base import urls, versions
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.errors import NoPlan, OperationFailed
from pinsmith.checks import companions
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding
from pinsmith.image import builds
from pinsmith.image.snapshot import BuildFacts, Package
from pinsmith.index import torch_index
from pinsmith.index.pins import File, Pin
from pinsmith.index.session import IndexSession
from pinsmith.index.torch_index import IndexAnswer
from pinsmith.index.uv import Unsatisfiable
from pinsmith.index.web import HttpError
from pinsmith.knowledge import wheels
from pinsmith.knowledge.requirement import Requirement
from pinsmith.knowledge.torch import TORCH, is_official

_HINT = "Name a mirror of PyTorch's index with --torch-index URL, or ask for another torch==VERSION."
NO_HOST = "none"


@dataclass(frozen=True)
class TorchChoice:
    """torch or a companion, as it will be after the plan."""

    package: Package
    why: str  # the reason for the change, or for keeping it
    pin: Pin | None = None  # None where the installed one stays
    note: str = ""


class BuildSearch:
    """Looks for builds for one image, and remembers what it found."""

    def __init__(self, case: Case, index_session: IndexSession) -> None:
        self._case = case
        self._index_session = index_session
        self._table = case.knowledge.torch
        self._cache: dict[tuple[str, str, str], TorchChoice] = {}

    def find(self, name: str, specifier: str, label: str) -> TorchChoice:
        """Find the package in the build `label`, or in the nearest build that works. Raise if none does."""
        key = (name, specifier, label)
        if key not in self._cache:
            choice = self._rebuilt_torch(name, specifier, label)
            if choice is None:
                choice = self._search(name, specifier, label)
            self._cache[key] = choice
        return self._cache[key]

    def on_pinned_index(self, name: str, specifier: str, label: str) -> TorchChoice | None:
        """Find the package in exactly this build, if PyTorch's index has it."""
        lookup = torch_index.look_up(self._index_session, name, specifier, label)
        if lookup.has_failed:
            raise _not_found(lookup, f"a {name} for {label}")
        if lookup.pin and lookup.pin.version.endswith(f"+{label}"):
            return self._choice(lookup.pin)
        return None

    def _choice(self, pin: Pin) -> TorchChoice:
        package = self._index_session.metadata.of([pin])[0]
        if pin.wheels and self._table.is_rebuild(urls.file_name(pin.wheels[0].url)):
            package = replace(package, rebuilt=True)
        return TorchChoice(package, "", pin)

    def _rebuilt_torch(self, name: str, specifier: str, label: str) -> TorchChoice | None:
        """Find the default index's fixed wheel of torch, which PyTorch's index is not known to have."""
        version = specifier.removeprefix("==")
        if name != TORCH or version not in self._table.rebuilds:
            return None
        default_build = self._case.build_of(Package(TORCH, version))
        if default_build is None or default_build.label != label:
            return None
        with suppress(Unsatisfiable, OperationFailed):
            choice = self._choice(self._index_session.resolver.alone([f"{TORCH}==={version}"])[TORCH])
            if choice.package.rebuilt:
                note = f"torch {version} comes from the default index, whose wheel has a fix for cuBLAS."
                return replace(choice, note=note)
        return None

    def _search(self, name: str, specifier: str, label: str) -> TorchChoice:
        lookup = torch_index.look_up(self._index_session, name, specifier, label)
        if lookup.pin and not self._index_session.hashes_for(self._case.goal).allows(lookup.pin):
            lookup = IndexAnswer(trouble=f"your hashes are not those of the {name} on PyTorch's index")
        if lookup.pin is None and not lookup.has_failed:
            unlabelled = self._unlabelled(name, specifier, label)
            if unlabelled:
                return unlabelled

        for pin in self._candidates(name, specifier, label, lookup.pin):
            choice = self._choice(pin)
            build = self._describe_build(choice.package, label)
            if build is None:
                continue
            if pin.index or not lookup.trouble:
                return choice
            note = f"{lookup.trouble}, so {name} comes from the default index, in {build}."
            return replace(choice, note=note)
        raise _not_found(lookup, f"{name}{specifier}+{label}")

    def _describe_build(self, package: Package, label: str) -> str | None:
        """Say which build the package is, or return None if it cannot replace the build `label`."""
        build = self._case.build_of(package)
        if not label or (build and build.label == label):
            return "the same build"
        if not self._another_build_will_do(package.name, label):
            return None
        if build is None:
            return "a build that is not known"
        return f"its {build.label} build"

    def _another_build_will_do(self, name: str, label: str) -> bool:
        wanted = builds.from_label(label) or BuildFacts()
        if not wanted.cuda and not wanted.cpu_only:  # the default index has nothing for other vendors
            return False
        # Without a GPU any torch runs. Whether a companion's build loads is for the check to say.
        return name != TORCH or not (self._case.snapshot.hardware.gpus or self._case.other_device)

    def _unlabelled(self, name: str, specifier: str, label: str) -> TorchChoice | None:
        """PyTorch's index has aarch64 wheels without a label, such as the CUDA torchvision up to 0.24.1."""
        index = self._index_session.torch_index
        machine = self._case.snapshot.python.markers.get("platform_machine")
        if name == TORCH or machine != "aarch64" or not index or not torch_index.is_exact(specifier):
            return None
        version = specifier.removeprefix("==")
        as_range = f">={version},<={version}"  # a range is looked up without a label
        pin = torch_index.look_up(self._index_session, name, as_range, label).pin
        if pin is None:
            return None
        choice = self._choice(replace(pin, index=index.replace("{build}", label)))
        return replace(choice, package=replace(choice.package, build=builds.from_label(label)))

    def _candidates(self, name: str, specifier: str, label: str, pinned: Pin | None) -> Iterator[Pin]:
        """Yield the pinned index's wheel, and then the default index's, with the label and without."""
        if pinned:
            yield pinned
        requirements = [torch_index.labelled(name, specifier, label)]
        if torch_index.is_exact(specifier):
            requirements.append(f"{name}={specifier}")  # `===` matches no version that has a label
        for requirement in requirements:
            with suppress(Unsatisfiable):
                yield self._index_session.resolver.alone([requirement])[name]


def _not_found(lookup: IndexAnswer, wanted: str) -> NoPlan | OperationFailed:
    """An index that failed may well have the package, so its failure does not prove that no plan exists."""
    message = f"{lookup.trouble or 'no pinned index is set'}, and the default one lacks {wanted}"
    if lookup.has_failed:
        return OperationFailed(message, _HINT)
    return NoPlan(message, _HINT)


# Take the maker's own wheel of a package that would compile for an hour, such as flash-attn.
#
# 1. Skip a package that is installed and suits torch, that the user gives by URL, or that the user's own
#    index has a wheel of.
# 2. Look in the table for the releases with a wheel for this torch, CUDA, C++ ABI and Python.
# 3. Read each wheel's metadata. Skip a wheel that the host does not have.
# 4. If none fits, the package is built from source. Name the nearest torch that has a wheel.


class Prebuilt:
    """The makers' wheels for one case."""

    def __init__(self, case: Case, index_session: IndexSession) -> None:
        self._case = case
        self._index_session = index_session
        self._table = wheels.load()
        self._host = (index_session.wheel_host or self._table.host).rstrip("/")
        self._cache: dict[str, TorchChoice | None] = {}

    def among(self, names: Collection[str]) -> list[str]:
        """Pick the packages that the table may supply."""
        case, session = self._case, self._index_session
        if self._host == NO_HOST or session.uv.wants_source or session.settings.no_index:
            return []
        decided = {requirement.name for requirement in case.asked if requirement.parsed.url} | case.omitted
        return sorted(self._table.repositories.keys() & set(names) - decided)

    def choices(
        self, name: str, torch: TorchChoice, requirements: Sequence[Requirement]
    ) -> Iterator[TorchChoice]:
        """Steps 1 to 3. Yield the wheels that the requirements allow, the best first."""
        limits = [each.parsed.specifier for each in requirements if each.name == name]

        def is_allowed(version: str) -> bool:
            return all(versions.satisfies(version, limit) for limit in limits)

        installed, target = self._case.snapshot.packages.get(name), self._target(torch.package)
        if target is None or (installed and is_allowed(installed.version) and self._stays(installed, torch)):
            return
        if any(release.wheel for release in self._index_session.catalog.releases(name) or ()):
            return
        for release in self._table.of(name):
            if is_allowed(release.version) and target.torch in release.torch_releases(target):
                url = f"{self._host}/{self._table.path(release, target)}"
                if url not in self._cache:
                    self._cache[url] = self._read(release, url)
                choice = self._cache[url]
                if choice:
                    yield replace(choice, why=f"its maker's wheel for {torch.package}")

    def why_none(self, name: str, torch: Package | None) -> str:
        """Step 4."""
        target = self._target(torch) if torch else None
        if target is None:
            return f"The maker's wheels of {name} are only for PyTorch's own CUDA builds on Linux."
        own = versions.numbers(target.torch)[1]
        others = [
            (minor, release.version)
            for release in self._table.of(name)
            for minor in release.torch_releases(target)
        ]
        text = f"No known wheel of {name} fits {torch}, Python {target.python} and the job."
        if not others:
            return text
        minor, version = min(others, key=lambda other: abs(versions.numbers(other[0])[1] - own))
        return f"{text} The nearest torch that has one is {minor}, with {name} {version}."

    def _stays(self, installed: Package, torch: TorchChoice) -> bool:
        if installed.from_source_tree:
            return True
        if torch.pin and not self._case.build_of(installed):
            return False  # it was built for the torch that goes
        companion = self._case.knowledge.torch.companions[installed.name]
        return not isinstance(companions.examine(self._case, companion, installed, torch.package), Finding)

    def _target(self, torch: Package) -> wheels.Target | None:
        """A vendor's torch, and conda's, may have another ABI."""
        build, python = self._case.build_of(torch), self._case.snapshot.python
        if not (build and build.cuda and python.version and python.markers.get("sys_platform") == "linux"):
            return None
        if not is_official(torch) or torch.installer == "conda":
            return None
        machine = python.markers.get("platform_machine", "")
        label = build.nearest_label or ""
        return wheels.Target(
            versions.minor(torch.version), label, build.cuda_major, versions.minor(python.version), machine
        )

    def _read(self, release: wheels.WheelRelease, url: str) -> TorchChoice | None:
        pin = Pin(release.package, release.version, url, wheels=(File(url),))
        try:
            self._index_session.web.get(url, {"Range": "bytes=0-0"}).close()
        except OSError as error:
            if isinstance(error, HttpError) and error.status == 404:
                return None
        else:
            return TorchChoice(self._index_session.metadata.of([pin])[0], "", pin)
        package = Package(pin.name, pin.version, (TORCH,), url=strip_credentials(url))
        note = f"{package.url} cannot be read now. So the plan lacks what {pin.name} needs besides torch."
        return TorchChoice(package, "", pin, note)
