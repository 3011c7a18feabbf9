"""Let a copy of the image use the image's bytecode. To compile torch again takes longer than a trial."""

from __future__ import annotations

import os

_CACHE = "__pycache__"


def lend(folder: str, cache: str) -> None:
    """Link the bytecode below `folder` into `cache`, in the layout of PYTHONPYCACHEPREFIX.

    Python checks each file against its source. It replaces a stale one by a rename, so it never
    writes through a link into the image.
    """
    for parent, folders, _ in os.walk(folder):
        if _CACHE not in folders:
            continue
        folders.remove(_CACHE)
        destination = cache + parent.removeprefix(folder)
        try:
            os.makedirs(destination, exist_ok=True)
            for name in os.listdir(os.path.join(parent, _CACHE)):
                os.symlink(os.path.join(parent, _CACHE, name), os.path.join(destination, name))
        except OSError:
            continue  # Python compiles what is missing
