"""Stop if an index was skipped, and an installed package that the plan needs may have come from it.

Anybody can take the name of a private package on a public index. No installer records which index it
used, so the sign of a private package is that no other index has its installed version.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from pinsmith.base import versions
from pinsmith.image.snapshot import Snapshot
from pinsmith.index.indexes import Indexes, is_from_an_index
from pinsmith.index.pins import Pin
from pinsmith.index.uv import BuildFailed, Unsatisfiable, missing_packages


def is_installed(snapshot: Snapshot, pin: Pin) -> bool:
    """Whether the image has the pin's version."""
    installed = snapshot.packages.get(pin.name)
    return installed is not None and installed.parsed_version == versions.version(pin.version)


class PrivatePackages:
    """Checks the installed packages of one image, each only once."""

    def __init__(self, snapshot: Snapshot, find: Callable[[list[str]], object]) -> None:
        """`find` looks for requirements on the indexes, and raises Unsatisfiable if one is not there."""
        self._snapshot = snapshot
        self._find = find
        self._public: set[str] = set()

    def check(self, pins: Collection[Pin], indexes: Indexes) -> None:
        """Raise if the installed version of one of these pins can only have come from a skipped index."""
        if not indexes.dead:
            return
        unchecked = {pin.name for pin in pins if self._may_be_private(pin)}
        while unchecked:
            public = self._some_public(unchecked, indexes)
            self._public |= public
            unchecked -= public

    def _some_public(self, names: set[str], indexes: Indexes) -> set[str]:
        """Return at least one of the names that another index has. Raise at a name that none has."""
        installed = self._snapshot.packages
        try:
            self._find([f"{name}=={installed[name].version}" for name in sorted(names)])
        except BuildFailed:  # uv got as far as a build, so an index has it
            pass
        except Unsatisfiable as error:
            private = missing_packages(error.message) & names
            if private:
                raise indexes.stop_for_private(installed[min(private)]) from None
            # An index has those that uv names, but with no file that suits the image.
            if error.mentions & names:
                return error.mentions & names
        return set(names)

    def _may_be_private(self, pin: Pin) -> bool:
        installed = self._snapshot.packages.get(pin.name)
        if installed is None or installed.url or installed.parsed_version is None or pin.name in self._public:
            return False
        return is_from_an_index(installed) or not is_installed(self._snapshot, pin)
