"""A Lock: every package of an image as exact files, and what the standard has no place for."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from packaging.markers import Marker

from pinsmith.base import versions
from pinsmith.base.errors import BadInput
from pinsmith.base.urls import file_name
from pinsmith.image import builds
from pinsmith.image.snapshot import Choices, Hardware, Interpreter, Package
from pinsmith.index.pins import File, Pin
from pinsmith.knowledge.profiles import Profile, Window

FORMAT = 1
OWN_NAME = "pinsmith"  # not locked, so that a lock never replaces the tool that applies it


@dataclass(frozen=True)
class Lock:
    path: str
    pins: tuple[Pin, ...]
    markers: tuple[str, ...] = ()  # one for each pin, in a lock for many platforms
    python: str = ""
    environments: tuple[str, ...] = ()  # markers, of which one must hold
    # From here on, [tool.pinsmith]
    choices: Choices | None = None  # None in another tool's lock
    env: dict[str, str | None] = field(default_factory=dict)
    hardware: Hardware = field(default_factory=Hardware)
    supplied: dict[str, str] = field(default_factory=dict)  # name -> version; no index has these
    builds: dict[str, str] = field(default_factory=dict)  # name -> label, for the torch family
    remove: tuple[str, ...] = ()
    first: tuple[str, ...] = ()
    last: tuple[str, ...] = ()
    unisolated: tuple[str, ...] = ()
    built: dict[str, File] = field(default_factory=dict)  # the wheelhouse's wheels of what comes as source

    def misfit(self, python: Interpreter) -> str | None:
        """Why this lock is not for that interpreter."""
        if python.version and not versions.within(python.markers["python_full_version"], self.python):
            return f"it is for Python {self.python}, and the image has {python.version}"
        if self.environments and not any(self._holds(each, python) for each in self.environments):
            here = f"{python.markers.get('sys_platform')} on {python.markers.get('platform_machine')}"
            return f"it is for {' or '.join(self.environments)}, and the image is {here}"
        return None

    def pins_for(self, python: Interpreter) -> dict[str, Pin]:
        found: dict[str, Pin] = {}
        for pin, marker in zip(self.pins, self.markers or [""] * len(self.pins), strict=True):
            if self._holds(marker, python) and found.setdefault(pin.name, pin) is not pin:
                raise BadInput(f"{self.path} lists {pin.name} twice for one Python", "Write the lock again.")
        return found

    def packages_for(self, python: Interpreter) -> dict[str, Package]:
        """As an image that follows the lock would have them."""
        packages = [Package(name, version) for name, version in self.supplied.items()]
        packages += [
            Package(p.name, p.version, url=p.url, editable=p.editable) for p in self.pins_for(python).values()
        ]
        return {
            package.name: replace(package, build=builds.from_label(self.builds.get(package.name)))
            for package in sorted(packages, key=lambda package: package.name)
        }

    def wheel_names(self) -> set[str]:
        """The files that may stand in a wheelhouse for a package that is locked by URL."""
        direct = (file for pin in self.pins if pin.url for file in pin.wheels)
        return {file_name(file.url) for file in (*direct, *self.built.values())}

    def without(self, names: Collection[str]) -> Lock:
        kept = [number for number, pin in enumerate(self.pins) if pin.name not in names]
        return replace(
            self,
            pins=tuple(self.pins[number] for number in kept),
            markers=self.markers and tuple(self.markers[number] for number in kept),
            supplied={name: version for name, version in self.supplied.items() if name not in names},
            remove=tuple(name for name in self.remove if name not in names),
        )

    def stand_in(self, job: Collection[str]) -> Profile:
        """A profile of the lock's own variables and order, which an image remembers as `none`."""
        locked = {*self.supplied, *(pin.name for pin in self.pins)}
        windows = {
            name: Window(name, first=name in self.first, no_deps=name in self.last)
            for name in sorted(locked & {*job, *self.first, *self.last})
        }
        return Profile(self.path, "none", windows=windows, env=self.env)

    def _holds(self, marker: str, python: Interpreter) -> bool:
        try:
            return not marker or Marker(marker).evaluate({**python.markers, "extra": ""})
        except (ValueError, KeyError):
            raise BadInput(f"{self.path}: cannot evaluate the marker {marker!r}", "Correct it.") from None
