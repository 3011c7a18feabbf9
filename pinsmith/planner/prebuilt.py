"""Take the maker's own wheel of a package that would compile for an hour, such as flash-attn.

1. Skip a package that is installed and suits torch, that the user gives by URL, or that the user's own
   index has a wheel of.
2. Look in the table for the releases with a wheel for this torch, CUDA, C++ ABI and Python.
3. Read each wheel's metadata. Skip a wheel that the host does not have.
4. If none fits, the package is built from source. Name the nearest torch that has a wheel.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.credentials import strip_credentials
from pinsmith.checks import companions
from pinsmith.checks.case import Case
from pinsmith.checks.finding import Finding
from pinsmith.image.snapshot import Package
from pinsmith.index.pins import File, Pin
from pinsmith.index.session import IndexSession
from pinsmith.index.web import HttpError
from pinsmith.knowledge import wheels
from pinsmith.knowledge.requirement import Requirement
from pinsmith.knowledge.torch import TORCH, is_official
from pinsmith.planner.build_search import TorchChoice

NO_HOST = "none"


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
