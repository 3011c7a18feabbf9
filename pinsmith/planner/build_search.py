"""Find one build of torch or of a companion: on PyTorch's index, or else on the default one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from pinsmith.base import urls
from pinsmith.base.errors import NoPlan, OperationFailed
from pinsmith.checks.case import Case
from pinsmith.image import builds
from pinsmith.image.snapshot import Build, Package
from pinsmith.index import pinned_index
from pinsmith.index.pinned_index import Lookup
from pinsmith.index.pins import Pin
from pinsmith.index.session import IndexSession
from pinsmith.index.uv import Unsatisfiable
from pinsmith.knowledge.torch import TORCH

_HINT = "Name a mirror of PyTorch's index with --torch-index URL, or ask for another torch==VERSION."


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
        lookup = pinned_index.look_up(self._index_session, name, specifier, label)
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
        lookup = pinned_index.look_up(self._index_session, name, specifier, label)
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
        wanted = builds.from_label(label) or Build()
        if not wanted.cuda and not wanted.cpu_only:  # the default index has nothing for other vendors
            return False
        # Without a GPU any torch runs. Whether a companion's build loads is for the check to say.
        return name != TORCH or not (self._case.snapshot.hardware.gpus or self._case.other_device)

    def _unlabelled(self, name: str, specifier: str, label: str) -> TorchChoice | None:
        """PyTorch's index has aarch64 wheels without a label, such as the CUDA torchvision up to 0.24.1."""
        index = self._index_session.torch_index
        machine = self._case.snapshot.python.markers.get("platform_machine")
        if name == TORCH or machine != "aarch64" or not index or not pinned_index.is_exact(specifier):
            return None
        version = specifier.removeprefix("==")
        as_range = f">={version},<={version}"  # a range is looked up without a label
        pin = pinned_index.look_up(self._index_session, name, as_range, label).pin
        if pin is None:
            return None
        choice = self._choice(replace(pin, index=index.replace("{build}", label)))
        return replace(choice, package=replace(choice.package, build=builds.from_label(label)))

    def _candidates(self, name: str, specifier: str, label: str, pinned: Pin | None) -> Iterator[Pin]:
        """Yield the pinned index's wheel, and then the default index's, with the label and without."""
        if pinned:
            yield pinned
        requirements = [pinned_index.labelled(name, specifier, label)]
        if pinned_index.is_exact(specifier):
            requirements.append(f"{name}={specifier}")  # `===` matches no version that has a label
        for requirement in requirements:
            with suppress(Unsatisfiable):
                yield self._index_session.resolver.alone([requirement])[name]


def _not_found(lookup: Lookup, wanted: str) -> NoPlan | OperationFailed:
    """An index that failed may well have the package, so its failure does not prove that no plan exists."""
    message = f"{lookup.trouble or 'no pinned index is set'}, and the default one lacks {wanted}"
    if lookup.has_failed:
        return OperationFailed(message, _HINT)
    return NoPlan(message, _HINT)
