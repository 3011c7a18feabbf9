"""python -m tools.certify [PROFILE...]: certify the shipped profiles, from an empty image and from Colab's.

The --state folder records each pass. After a stop, a run on the same day goes on with the rest.
"""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from pinsmith.base.errors import BadInput
from pinsmith.base.text import read_text
from pinsmith.commands.profiles import scratch_image, view
from pinsmith.commands.profiles.certify import certify
from pinsmith.commands.profiles.scratch_image import StartImage
from pinsmith.knowledge import profiles
from pinsmith.knowledge.proven import EMPTY
from pinsmith.output import console
from pinsmith.session.options import Options
from tools import entry

_COLAB = "colab"
# A release for an older Python nearly always suits the newer ones too.
_PYTHON_OF_EMPTY = "3.11"


def main(argv: Sequence[str] | None = None) -> int:
    """Certify each profile from each start. Returns 0 if all of them pass."""
    parser = argparse.ArgumentParser(prog="python -m tools.certify", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROFILE", help="default: all that are shipped")
    parser.add_argument("--colab", type=Path, metavar="FOLDER", help="a clone of googlecolab/backend-info")
    parser.add_argument("--only", choices=(EMPTY, _COLAB), help="certify from this start alone")
    parser.add_argument("--state", type=Path, default=Path("build", "certify"), metavar="FOLDER")
    args = parser.parse_args(argv)

    starts = [] if args.only == _COLAB else [(StartImage(), _PYTHON_OF_EMPTY)]
    if args.only != EMPTY:
        starts.append(_colab(args.colab))
    # Compiling is half of a short job's time. With one path for all environments, they share their bytecode.
    folder = str(args.state.resolve() / "image")
    os.environ.setdefault("PYTHONPYCACHEPREFIX", str(args.state.resolve() / "bytecode"))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    failures = 0
    for start, python in starts:
        for name in args.names or profiles.shipped_names():
            if not _certify(name, replace(start, folder=folder), python, args.state / str(date.today())):
                failures += 1
    return 1 if failures else 0


def _colab(folder: Path | None) -> tuple[StartImage, str]:
    """Read the packages and the Python of Colab's GPU image, as Google publishes them."""
    hint = "Give --colab a clone of https://github.com/googlecolab/backend-info, or pass --only empty."
    if folder is None:
        raise BadInput("Colab's package list is missing", hint)
    python = re.search(r"^Python (3\.\d+)", read_text(str(folder / "os-info-gpu.txt")), re.MULTILINE)
    if python is None:
        raise BadInput(f"{folder / 'os-info-gpu.txt'} names no Python", hint)
    return scratch_image.read_start(str(folder / "pip-freeze.gpu.txt"), _COLAB), python[1]


def _certify(name: str, start: StartImage, python: str, state: Path) -> bool:
    """Certify one profile, unless it has passed today and has not been edited since."""
    profile = profiles.load(name)
    mark = state / f"{profile.name}.{start.name}.passed"
    edited = max(Path(path).stat().st_mtime for path in profile.files)
    if mark.exists() and mark.stat().st_mtime >= edited:
        console.tell(f"{profile.name} from {start.name} has passed today.")
        return True
    certificate = certify(name, start, Options(python_version=python), console)
    view.show_certificate(certificate)
    if certificate.proven:
        state.mkdir(parents=True, exist_ok=True)
        mark.touch()
    return certificate.proven is not None


if __name__ == "__main__":
    entry.run(main)
