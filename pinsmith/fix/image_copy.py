"""A temporary copy of the image, in which packages can be swapped and removed."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from pinsmith.fix.mirror import mirror
from pinsmith.image.collector import STATE
from pinsmith.image.snapshot import Snapshot
from pinsmith.modules.file_index import package_folders


class ImageCopy:
    """Its site-packages is made of links into mirrors of the image's, so the image stays as it is."""

    def __init__(self, snapshot: Snapshot, scratch: str) -> None:
        python = snapshot.python
        self.image_python = python.executable or ""
        self.root = os.path.join(os.path.realpath(scratch), "copy")
        self.bin = os.path.join(self.root, "bin")
        self.python = os.path.join(self.bin, "python")
        self.bytecode = os.path.join(scratch, "bytecode")  # for PYTHONPYCACHEPREFIX
        self._minor = python.markers["python_version"]
        self._is_venv = python.kind == "venv"
        self._site = os.path.join(self.root, "lib", f"python{self._minor}", "site-packages")
        self._mirrors = os.path.join(os.path.realpath(scratch), "mirrors")
        self._prefixes = python.prefixes
        self._mirrored = [folder for folder in python.path if folder in (*python.removable, python.target)]
        self._inherited = [folder for folder in package_folders(snapshot) if folder not in self._mirrored]
        self._witness = os.path.join(self.root, "started")
        self._swapped: list[str] = []

    @property
    def was_used(self) -> bool:
        """Whether its Python has started since it was last arranged."""
        return os.path.exists(self._witness)

    def arrange(self, staged_site: str, outgoing: Collection[str]) -> None:
        """The image without the `outgoing` files, and with those of `staged_site`."""
        shutil.rmtree(self.root, ignore_errors=True)
        os.makedirs(self.bin)
        mirrors = {folder: self._mirror_of(folder) for folder in self._mirrored}
        gone: set[str] = set()
        for folder, copy in mirrors.items():
            gone.update(
                copy + path.removeprefix(folder) for path in outgoing if path.startswith(folder + os.sep)
            )
        holders = {
            str(folder) for each in set(map(os.path.dirname, gone)) for folder in Path(each, "_").parents
        }
        _link(self._site, [staged_site, *mirrors.values()], gone, holders, staged_site)
        os.makedirs(self._site, exist_ok=True)
        lines = [f"import site; site.addsitedir({self._mirror_of(folder)!a})" for folder in self._inherited]
        lines.append(f"import os; os.close(os.open({self._witness!a}, os.O_CREAT))")
        Path(self._site, "~pinsmith-copy.pth").write_text("\n".join(lines) + "\n", encoding="ascii")
        self._add_interpreter()
        for site in (staged_site, *self._mirrored):
            self._add_programs(self._prefix_of(site))
        self._share_bytecode(_entries(staged_site))

    def command(self, words: Sequence[str]) -> list[str]:
        """The same command, where it names the image's interpreter or one of its scripts by path."""
        image_bin = os.path.dirname(self.image_python)
        scripts = (str(self._prefix_of(site) / "bin") for site in self._mirrored)
        folders = set(map(os.path.realpath, [image_bin, *scripts]))

        def moved(word: str) -> str:
            folder, name = os.path.split(word)
            if os.path.isfile(word) and folder and os.path.realpath(folder) in folders:
                return os.path.join(self.bin, name) if os.path.exists(os.path.join(self.bin, name)) else word
            return word.replace(image_bin + os.sep, self.bin + os.sep) if self._is_venv else word

        return list(map(moved, words))

    def _mirror_of(self, folder: str) -> str:
        """A folder of the user's own code, such as an editable install's, is used as it is."""
        if folder not in self._mirrored and not folder.endswith("-packages"):
            return folder
        number = [*self._mirrored, *self._inherited].index(folder)
        return mirror(folder, os.path.join(self._mirrors, str(number)))

    def _prefix_of(self, site: str) -> Path:
        return Path(self._prefixes.get(site) or Path(site).parents[2])

    def _add_interpreter(self) -> None:
        real = os.path.realpath(self.image_python)
        for name in {"python", "python3", f"python{self._minor}", os.path.basename(self.image_python)}:
            os.symlink(real, os.path.join(self.bin, name))
        os.symlink("lib", os.path.join(self.root, "lib64"))
        settings = f"home = {os.path.dirname(real)}\ninclude-system-site-packages = false\n"
        Path(self.root, "pyvenv.cfg").write_text(settings, encoding="utf-8")

    def _add_programs(self, prefix: Path) -> None:
        """A script's first line names the image's interpreter, so each gets a copy that names ours."""
        for name in _entries(str(prefix / "bin")):
            source, path = prefix / "bin" / name, Path(self.bin, name)
            if os.path.lexists(path) or not (source.is_file() and os.access(source, os.R_OK | os.X_OK)):
                continue
            with open(source, "rb") as file:
                first, second = file.readline(500), file.readline(500)
                is_long = second.startswith(b"'''exec'")  # as pip writes one for a long path
                if not (first.startswith(b"#!") and (b"python" in first or is_long)):
                    path.symlink_to(source)
                    continue
                body = file.read().partition(b"\n")[2] if is_long else second + file.read()
            start = f"#!/bin/sh\n'''exec' {shlex.quote(self.python)} \"$0\" \"$@\"\n' '''\n"
            path.write_bytes(os.fsencode(start) + body)
            path.chmod(0o755)
        for name in ("share", "etc", "include"):
            if (prefix / name).is_dir() and not os.path.lexists(path := Path(self.root, name)):
                path.symlink_to(prefix / name)

    def _share_bytecode(self, swapped: list[str]) -> None:
        """What the first run compiled serves the trials. Python would not notice every swapped file."""
        cache = self.bytecode + self._site
        for name in {*self._swapped, *swapped, "__pycache__"}:
            shutil.rmtree(os.path.join(cache, name), ignore_errors=True)
        os.makedirs(cache, exist_ok=True)
        for name in os.listdir(cache):
            if name.endswith(".pyc"):
                os.unlink(os.path.join(cache, name))
        self._swapped = swapped


def _entries(folder: str) -> list[str]:
    return sorted(os.listdir(folder)) if os.path.isdir(folder) else []


def _link(destination: str, sources: list[str], gone: set[str], holders: set[str], staged: str) -> None:
    """One link for each entry, but for folders that are shared or that lose a file, such as `google`."""
    found: dict[str, list[str]] = {}
    for source in sources:
        for name in _entries(source):
            if name not in (STATE, "__pycache__") and (path := os.path.join(source, name)) not in gone:
                found.setdefault(name, []).append(path)
    for name, paths in found.items():
        first = paths[0]
        hides_the_rest = not first.startswith(staged) and os.path.exists(os.path.join(first, "__init__.py"))
        paths = paths[:1] if hides_the_rest and first not in holders else paths
        if os.path.isdir(first) and (len(paths) > 1 or first in holders):
            _link(os.path.join(destination, name), paths, gone, holders, staged)
        else:
            os.makedirs(destination, exist_ok=True)
            os.symlink(first, os.path.join(destination, name))
