"""An exact package to install, and its files."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class File:
    """A wheel or a source archive."""

    url: str
    sha256: str | None = None
    size: int | None = None
    uploaded: datetime | None = None


@dataclass(frozen=True)
class Pin:
    """One exact package to install."""

    name: str
    version: str
    url: str | None = None  # a direct source, such as a repository at a commit
    index: str | None = None  # the pinned index that serves it; None for the default ones
    wheels: tuple[File, ...] = ()  # those that suit the image
    sdist: File | None = None
    editable: bool = False

    def __str__(self) -> str:
        return f"{self.name} @ {self.url}" if self.url else f"{self.name}=={self.version}"

    @property
    def file(self) -> File | None:
        """The file that would be installed: the first wheel, or else the source archive."""
        return self.wheels[0] if self.wheels else self.sdist

    @property
    def files(self) -> list[File]:
        """The wheels, and then the source archive."""
        if self.sdist is None:
            return list(self.wheels)
        return [*self.wheels, self.sdist]

    @property
    def needs_build(self) -> bool:
        """Whether it has to be built from source."""
        return not self.wheels
