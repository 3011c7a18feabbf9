"""Follow uv's output while it runs, and say how far it is."""

from __future__ import annotations

import re
from collections.abc import Callable

from pinsmith.base import stages
from pinsmith.base.text import counted, size

_BUILDING = re.compile(r"Building (.+)")
# uv names only the downloads of more than 1 MiB. Older releases say "Downloading" at the end too.
_STARTED = re.compile(r"Downloading (\S+) \(([\d.]+)([KMG])iB\)")
_FINISHED = re.compile(r"Download(?:ed|ing) (\S+)")
_DONE = re.compile(r"(Prepared|Installed) (\d+) package.*")
_BYTES = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_LARGE = 100 << 20


class UvProgress:
    """Reads the lines of one run of uv. `tell` gets a line for slow work: a build, or a large download."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._sizes: dict[str, int] = {}
        self._finished: set[str] = set()

    def read(self, line: str) -> None:
        """Take uv's next line."""
        line = line.strip()
        if building := _BUILDING.fullmatch(line):
            self._tell(f"Building {building[1]} from source, which can take a long time.")
            stages.report(f"building {building[1]}")
        elif started := _STARTED.fullmatch(line):
            self._start(started[1], round(float(started[2]) * _BYTES[started[3]]))
        elif finished := _FINISHED.fullmatch(line):
            self._finished.add(finished[1])
            self._report_downloads()
        elif done := _DONE.fullmatch(line):
            verb = "downloaded" if done[1] == "Prepared" else "unpacked"
            stages.report(f"{counted(int(done[2]), 'package')} {verb}")

    def _start(self, name: str, bytes_to_get: int) -> None:
        self._sizes[name] = bytes_to_get
        if bytes_to_get >= _LARGE:
            self._tell(f"Downloading {name} ({size(bytes_to_get)})")
        self._report_downloads()

    def _report_downloads(self) -> None:
        done = [number for name, number in self._sizes.items() if name in self._finished]
        stages.report(
            f"{len(done)} of {counted(len(self._sizes), 'download')}, "
            f"{size(sum(done))} of {size(sum(self._sizes.values()))}"
        )
