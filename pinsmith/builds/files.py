"""Which of the project's files an image has, and where."""

from __future__ import annotations

import glob
import os
import posixpath
from dataclasses import dataclass, field, replace

from pinsmith.base import confinement

MOUNT = "/project"  # where a project is taken to be, if nothing copies it


@dataclass
class Files:
    """A path in the image leads to a file of the project through the last copy that covers it."""

    context: str  # the project's folder on this machine
    copies: list[tuple[str, str]] = field(default_factory=list)  # (path in the image, path here)
    folder: str = "/"  # the working folder in the image
    is_complete: bool = True  # no file comes from anywhere else

    @classmethod
    def mounted(cls, context: str) -> Files:
        """Return the files of a project that is used where it lies."""
        return cls(context, [(MOUNT, context)], MOUNT)

    @property
    def is_image(self) -> bool:
        """Whether it has only the files that were copied."""
        return (MOUNT, self.context) not in self.copies

    @property
    def has_scripts(self) -> bool:
        """Whether any of the project's code may have been copied."""
        return any(os.path.isdir(here) or here.endswith(".py") for _, here in self.copies)

    def copy(self) -> Files:
        """Return the same files, for a later stage to add to."""
        return replace(self, copies=list(self.copies))

    def absolute(self, path: str, folder: str = "") -> str:
        """Return a path in the image. A relative one starts at `folder`, or else at the working folder."""
        return posixpath.normpath(posixpath.join(folder or self.folder, path))

    def add(self, source: str, target: str) -> bool:
        """Copy as Docker does. Return False if the project has no such file."""
        pattern = os.path.join(glob.escape(self.context), posixpath.normpath(f"/{source}").lstrip("/"))
        paths = [os.path.normpath(path) for path in sorted(glob.glob(pattern))]
        destination = self.absolute(target)
        is_folder = target.endswith(("/", ".")) or destination == self.folder
        for path in paths:
            if os.path.isdir(path) or not is_folder:
                self.copies.append((destination, path))
            if not os.path.isdir(path):  # the target may be a folder that is there already
                self.copies.append((posixpath.join(destination, os.path.basename(path)), path))
        return bool(paths)

    def find(self, path: str, folder: str = "") -> str | None:
        """Return where a file or a folder of the image is on this machine, if it is the project's."""
        wanted = self.absolute(path, folder)
        for target, source in reversed(self.copies):
            if wanted == target or wanted.startswith(target.rstrip("/") + "/"):
                here = os.path.normpath(os.path.join(source, posixpath.relpath(wanted, target)))
                if os.path.exists(here) and confinement.allows(here):
                    return here
        return None

    def find_package(self, path: str) -> str | None:
        """As `find`, for what pip installs. Its folder may have been copied one file at a time."""
        described_in = (self.find(posixpath.join(path, name)) for name in ("pyproject.toml", "setup.py"))
        for file in filter(None, described_in):
            return os.path.dirname(file) or "."
        return self.find(path)

    def is_missing(self, path: str, folder: str = "") -> bool:
        """Return whether the image is known to lack a path that `find` does not find."""
        wanted = self.absolute(path, folder)
        if not self.is_complete or path.startswith("~"):
            return False
        if self.is_image:
            return True
        here = os.path.join(self.context, posixpath.relpath(wanted, MOUNT))
        return wanted.startswith(f"{MOUNT}/") and not os.path.lexists(here)
