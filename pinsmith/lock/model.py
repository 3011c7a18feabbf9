"""A Lock: every package of an image as exact files, and pinsmith's own `[tool.pinsmith]` table."""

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
    """What a pylock.toml holds."""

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
    remove: tuple[str, ...] = ()  # the image must not have these
    first: tuple[str, ...] = ()  # installed before any other change
    last: tuple[str, ...] = ()  # the --no-deps set
    unisolated: tuple[str, ...] = ()  # built with --no-build-isolation
    built: dict[str, File] = field(default_factory=dict)  # wheels that were built for the wheelhouse

    def misfit(self, python: Interpreter) -> str | None:
        """Say why this lock is not for that interpreter. Returns None if it is."""
        if python.version and not versions.within(python.markers["python_full_version"], self.python):
            return f"it is for Python {self.python}, and the image has {python.version}"
        if self.environments and not any(self._holds(marker, python) for marker in self.environments):
            here = f"{python.markers.get('sys_platform')} on {python.markers.get('platform_machine')}"
            return f"it is for {' or '.join(self.environments)}, and the image is {here}"
        return None

    def pins_for(self, python: Interpreter) -> dict[str, Pin]:
        """Return the pins whose markers hold for that interpreter, by name."""
        pins: dict[str, Pin] = {}
        for pin, marker in self._marked_pins():
            if not self._holds(marker, python):
                continue
            if pin.name in pins:
                raise BadInput(f"{self.path} lists {pin.name} twice for one Python", "Write the lock again.")
            pins[pin.name] = pin
        return pins

    def packages_for(self, python: Interpreter) -> dict[str, Package]:
        """Return the packages of an image that follows this lock, sorted by name."""
        packages = {name: Package(name, version) for name, version in self.supplied.items()}
        for name, pin in self.pins_for(python).items():
            packages[name] = Package(name, pin.version, url=pin.url, editable=pin.editable)
        return {
            name: replace(packages[name], build=builds.from_label(self.builds.get(name)))
            for name in sorted(packages)
        }

    def wheel_names(self) -> set[str]:
        """Name the files that a wheelhouse may hold for the packages that are locked by URL."""
        files = list(self.built.values())
        for pin in self.pins:
            if pin.url:
                files += pin.wheels
        return {file_name(file.url) for file in files}

    def without(self, names: Collection[str]) -> Lock:
        """Return a lock that says nothing about these packages."""
        kept = [(pin, marker) for pin, marker in self._marked_pins() if pin.name not in names]
        return replace(
            self,
            pins=tuple(pin for pin, _ in kept),
            markers=tuple(marker for _, marker in kept),
            supplied={name: version for name, version in self.supplied.items() if name not in names},
            remove=tuple(name for name in self.remove if name not in names),
        )

    def as_profile(self, job: Collection[str]) -> Profile:
        """Make the profile of a lock that has variables, but no profile that can be loaded.

        It is a whole profile, not only the variables: its windows say which locked packages are the job,
        and reports name it. Its reference is `none`, so the image does not record it.
        """
        locked = {*self.supplied, *(pin.name for pin in self.pins)}
        windows = {}
        for name in sorted(locked & {*job, *self.first, *self.last}):
            windows[name] = Window(name, first=name in self.first, no_deps=name in self.last)
        return Profile(self.path, "none", windows=windows, env=self.env)

    def _marked_pins(self) -> list[tuple[Pin, str]]:
        if not self.markers:
            return [(pin, "") for pin in self.pins]
        return list(zip(self.pins, self.markers, strict=True))

    def _holds(self, marker: str, python: Interpreter) -> bool:
        try:
            return not marker or Marker(marker).evaluate({**python.markers, "extra": ""})
        except (ValueError, KeyError):
            raise BadInput(f"{self.path}: cannot evaluate the marker {marker!r}", "Correct it.") from None
