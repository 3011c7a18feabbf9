"""A Python that answers uv's questions about itself, and runs nothing else.

To learn what a source archive requires, uv may run its setup.py. That is a stranger's code. `--no-build`
would prevent it, but uv would then pass over every release that has no wheel, which pip does not. So uv is
told to build in this environment, where every build ends before its first line. The failure names the
release, and pinsmith then reads its files as text.
"""

from __future__ import annotations

import glob
import os
import subprocess
import venv
from pathlib import Path

from pinsmith.base.errors import OperationFailed

# Python runs this line as it starts. uv asks with -I, and never builds with it.
_LOCK = (
    "import os, sys; "
    "(sys.flags.isolated and 'get_interpreter_info import main' in ' '.join(sys.orig_argv[:6])) "
    "or os._exit(97)\n"
)
_REFUSED = 97


def create(folder: str) -> str:
    """Make the environment in a new folder, and return its Python."""
    venv.EnvBuilder(symlinks=os.name == "posix").create(folder)
    python = os.path.join(folder, *(("bin", "python") if os.name == "posix" else ("Scripts", "python.exe")))
    for site in glob.glob(os.path.join(glob.escape(folder), "**", "site-packages"), recursive=True):
        Path(site, "refuse.pth").write_text(_LOCK, encoding="utf-8")
    if subprocess.run([python, "-c", ""], capture_output=True, check=False).returncode != _REFUSED:
        hint = "Install pinsmith on another Python, such as with: uv tool install --python 3.12"
        raise OperationFailed("this Python cannot keep uv from running a package's build script", hint)
    return python
