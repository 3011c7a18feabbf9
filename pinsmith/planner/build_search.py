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
    why: str
    pin: Pin | None = None  # None where the installed one stays
    note: str = ""


class BuildSearch:
    """Looks for builds for one image, and remembers what it found."""

    def __init__(self, case: Case, index_session: IndexSession) -> None:
        self._case, self._index_session, self._table = case, index_session, case.knowledge.torch
        self._found: dict[tuple[str, str, str], TorchChoice] = {}

    def find(self, name: str, wanted: str, label: str) -> TorchChoice:
        """The package in the versions `wanted` and the build `label`, or the nearest build that will do."""
        key = (name, wanted, label)
        if key not in self._found:
            self._found[key] = self._rebuild(*key) or self._search(*key)
        return self._found[key]

    def on_pinned_index(self, name: str, wanted: str, label: str) -> TorchChoice | None:
        """The package in exactly this build, if PyTorch's index has it."""
        lookup = pinned_index.look_up(self._index_session, name, wanted, label)
        if lookup.has_failed:
            raise _not_found(lookup, f"a {name} for {label}")
        if lookup.pin and lookup.pin.version.endswith(f"+{label}"):
            return self._member(lookup.pin)
        return None

    def _member(self, pin: Pin) -> TorchChoice:
        package = self._index_session.metadata.of([pin])[0]
        if pin.wheels and self._table.is_rebuild(urls.file_name(pin.wheels[0].url)):
            package = replace(package, rebuilt=True)
        return TorchChoice(package, "", pin)

    def _rebuild(self, name: str, wanted: str, label: str) -> TorchChoice | None:
        """The default index's fixed wheel of torch, which PyTorch's index is not known to have."""
        version = wanted.removeprefix("==")
        if name != TORCH or version not in self._table.rebuilds:
            return None
        default = self._case.build_of(Package(TORCH, version))
        if default is None or default.label != label:
            return None
        with suppress(Unsatisfiable, OperationFailed):
            choice = self._member(self._index_session.resolver.alone([f"{TORCH}==={version}"])[TORCH])
            if choice.package.rebuilt:
                note = f"torch {version} comes from the default index, whose wheel has a fix for cuBLAS."
                return replace(choice, note=note)
        return None

    def _search(self, name: str, wanted: str, label: str) -> TorchChoice:
        lookup = pinned_index.look_up(self._index_session, name, wanted, label)
        if lookup.pin is None and not lookup.has_failed and (choice := self._unlabelled(name, wanted, label)):
            return choice
        for pin in self._candidates(name, wanted, label, lookup.pin):
            choice = self._member(pin)
            build = self._case.build_of(choice.package)
            if not label or (build and build.label == label):
                kind = "the same build"
            elif self._another_build_will_do(name, label):
                kind = f"its {build.label} build" if build else "a build that is not known"
            else:
                continue
            if pin.index or not lookup.trouble:
                return choice
            note = f"{lookup.trouble}, so {name} comes from the default index, in {kind}."
            return replace(choice, note=note)
        raise _not_found(lookup, f"{name}{wanted}+{label}")

    def _another_build_will_do(self, name: str, label: str) -> bool:
        wanted = builds.from_label(label) or Build()
        if not wanted.cuda and not wanted.cpu_only:  # the default index has nothing for other vendors
            return False
        # Without a GPU any torch runs. Whether a companion's build loads is for the check to say.
        return name != TORCH or not (self._case.snapshot.hardware.gpus or self._case.other_device)

    def _unlabelled(self, name: str, wanted: str, label: str) -> TorchChoice | None:
        """PyTorch's index has aarch64 wheels without a label, such as the CUDA torchvision up to 0.24.1."""
        index, machine = (
            self._index_session.torch_index,
            self._case.snapshot.python.markers.get("platform_machine"),
        )
        if name == TORCH or machine != "aarch64" or not index or not wanted.startswith("==") or "*" in wanted:
            return None
        version = wanted.removeprefix("==")  # as a range, so that no label is asked for
        pin = pinned_index.look_up(self._index_session, name, f">={version},<={version}", label).pin
        if pin is None:
            return None
        choice = self._member(replace(pin, index=index.replace("{build}", label)))
        return replace(choice, package=replace(choice.package, build=builds.from_label(label)))

    def _candidates(self, name: str, wanted: str, label: str, pinned: Pin | None) -> Iterator[Pin]:
        resolver = self._index_session.resolver
        is_exact = wanted.startswith("==") and "*" not in wanted
        labelled = pinned_index.labelled(name, wanted, label)
        if pinned:
            yield pinned
        for requirement in dict.fromkeys([labelled, f"{name}={wanted}" if is_exact else labelled]):
            with suppress(Unsatisfiable):
                yield resolver.alone([requirement])[name]


def _not_found(lookup: Lookup, wanted: str) -> NoPlan | OperationFailed:
    """An index that failed may well have the package, so that is no verdict on the plan."""
    message = f"{lookup.trouble or 'no pinned index is set'}, and the default one lacks {wanted}"
    return OperationFailed(message, _HINT) if lookup.has_failed else NoPlan(message, _HINT)
