"""The incident's image, for real: 3 GB of downloads once, and hard links after that."""

import json
from pathlib import Path

from uv import find_uv_bin

from tests.support.images import Image, run

SNAPSHOT = Path(__file__).parents[2] / "examples" / "space-l4-broken.json"
BROKEN = {name: row["version"] for name, row in json.loads(SNAPSHOT.read_text())["packages"].items()}
FRESH = {n: v for n, v in BROKEN.items() if n not in ("peft", "torchvision", "trl", "unsloth", "unsloth-zoo")}
L4 = ("--profile", "unsloth-l4", "--gpu", "L4", "--driver", "555.42.06")


def real_image(root, versions):
    assert run(find_uv_bin(), "venv", "--python", "3.11", root).code == 0
    image = Image(root, create=False)
    image.site = image.root / "lib" / "python3.11" / "site-packages"
    return (
        image.uv_install(*(f"{name}=={version}" for name, version in versions.items())) if versions else image
    )


def identities(folder):
    """Each file's inode, size and time: equal only if nothing has replaced or rewritten it."""
    files = (path for path in Path(folder).rglob("*") if {"__pycache__", ".pinsmith"}.isdisjoint(path.parts))
    return {
        path: (s.st_ino, s.st_size, s.st_mtime_ns) if not path.is_dir() else ()
        for path in files
        if (s := path.lstat())
    }
