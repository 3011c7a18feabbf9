"""A temporary copy of the image, in which packages can be swapped and removed."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from pinsmith.image.collector import STATE
from pinsmith.image.snapshot import Snapshot
from pinsmith.repair import bytecode
from pinsmith.repair.mirror import mirror, mirror_path
from pinsmith.source.file_index import package_folders


class ImageCopy:
    """A virtual environment that looks like the image, with some packages changed.

    Each of the image's site folders is copied once, as a mirror. For each trial, the copy's own
    site-packages is built again from links: to the staged packages first, and then into the mirrors.
    """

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
        self._started_marker = os.path.join(self.root, "started")
        self._swapped: list[str] = []

    @property
    def was_used(self) -> bool:
        """Whether its Python has started since it was last arranged."""
        return os.path.exists(self._started_marker)

    def arrange(self, staged_site: str, outgoing: Collection[str]) -> None:
        """Build the copy: the image without the `outgoing` files, and with those of `staged_site`."""
        shutil.rmtree(self.root, ignore_errors=True)
        os.makedirs(self.bin)
        self._add_packages(staged_site, outgoing)
        self._add_startup_file()
        self._add_interpreter()
        for site in (staged_site, *self._mirrored):
            prefix = self._prefix_of(site)
            self._add_programs(prefix)
            self._add_data_folders(prefix)
        self._drop_stale_bytecode(_entries(staged_site))
        self._lend_bytecode()

    def command(self, words: Sequence[str]) -> list[str]:
        """Return the command, with each path to the image's interpreter or scripts leading to the copy."""
        image_bin = os.path.dirname(self.image_python)
        bin_folders = {os.path.realpath(image_bin)}
        for site in self._mirrored:
            bin_folders.add(os.path.realpath(self._prefix_of(site) / "bin"))

        command = []
        for word in words:
            folder, name = os.path.split(word)
            if folder and os.path.isfile(word) and os.path.realpath(folder) in bin_folders:
                in_copy = os.path.join(self.bin, name)
                command.append(in_copy if os.path.exists(in_copy) else word)
            elif self._is_venv:  # the path may be inside a shell line
                command.append(word.replace(image_bin + os.sep, self.bin + os.sep))
            else:
                command.append(word)
        return command

    def _add_packages(self, staged_site: str, outgoing: Collection[str]) -> None:
        sources = [staged_site]
        gone = set()
        for folder in self._mirrored:
            mirrored = self._mirror_of(folder)
            sources.append(mirrored)
            for path in outgoing:
                if path.startswith(folder + os.sep):
                    gone.add(mirrored + path.removeprefix(folder))
        _Linker(staged_site, gone).link(self._site, sources)
        os.makedirs(self._site, exist_ok=True)

    def _add_startup_file(self) -> None:
        """Have the copy's Python add the inherited site folders, and leave a mark that it started."""
        lines = [f"import site; site.addsitedir({self._mirror_of(folder)!a})" for folder in self._inherited]
        lines.append(f"import os; os.close(os.open({self._started_marker!a}, os.O_CREAT))")
        Path(self._site, "~pinsmith-copy.pth").write_text("\n".join(lines) + "\n", encoding="ascii")

    def _mirror_of(self, folder: str) -> str:
        """A folder of the user's own code, such as an editable install's, is used as it is."""
        if folder not in self._mirrored and not folder.endswith("-packages"):
            return folder
        return mirror(folder, self._mirror_root(folder))

    def _mirror_root(self, folder: str) -> str:
        number = [*self._mirrored, *self._inherited].index(folder)
        return os.path.join(self._mirrors, str(number))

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
            source = prefix / "bin" / name
            path = Path(self.bin, name)
            if os.path.lexists(path) or not (source.is_file() and os.access(source, os.R_OK | os.X_OK)):
                continue
            code = _python_code(source)
            if code is None:
                path.symlink_to(source)
                continue
            header = f"#!/bin/sh\n'''exec' {shlex.quote(self.python)} \"$0\" \"$@\"\n' '''\n"
            path.write_bytes(os.fsencode(header) + code)
            path.chmod(0o755)

    def _add_data_folders(self, prefix: Path) -> None:
        for name in ("share", "etc", "include"):
            path = Path(self.root, name)
            if (prefix / name).is_dir() and not os.path.lexists(path):
                path.symlink_to(prefix / name)

    def _drop_stale_bytecode(self, swapped: list[str]) -> None:
        """Trials share their bytecode, and Python would not notice every file that was swapped."""
        cache = self.bytecode + self._site
        for name in {*self._swapped, *swapped, "__pycache__"}:
            shutil.rmtree(os.path.join(cache, name), ignore_errors=True)
        os.makedirs(cache, exist_ok=True)
        for name in os.listdir(cache):
            if name.endswith(".pyc"):
                os.unlink(os.path.join(cache, name))
        self._swapped = swapped

    def _lend_bytecode(self) -> None:
        places = dict.fromkeys(self._mirrored, self._site)
        for folder in self._inherited:
            if folder.endswith("-packages"):
                places[folder] = str(mirror_path(folder, self._mirror_root(folder)))
        for folder, place in places.items():
            for name in _entries(folder):
                cache = os.path.join(self.bytecode + place, name)
                if name not in (STATE, *self._swapped) and not os.path.exists(cache):
                    bytecode.lend(os.path.join(folder, name), cache)


def _entries(folder: str) -> list[str]:
    return sorted(os.listdir(folder)) if os.path.isdir(folder) else []


def _python_code(program: Path) -> bytes | None:
    """Return a Python script without the lines that name its interpreter, or None for another program."""
    with open(program, "rb") as file:
        first, second = file.readline(500), file.readline(500)
        if not first.startswith(b"#!"):
            return None
        if second.startswith(b"'''exec'"):  # pip writes three lines for a long path
            file.readline()
            return file.read()
        if b"python" in first:
            return second + file.read()
    return None


class _Linker:
    """Merges site folders with as few links as it can."""

    def __init__(self, staged_site: str, gone: set[str]) -> None:
        self._staged_site = staged_site
        self._gone = gone
        self._incomplete: set[str] = set()  # folders that lose a file, at any depth
        for folder in {os.path.dirname(path) for path in gone}:
            self._incomplete.add(folder)
            self._incomplete.update(str(parent) for parent in Path(folder).parents)

    def link(self, destination: str, sources: list[str]) -> None:
        """Link each entry. A folder that is shared, such as `google`, or that loses a file, is merged."""
        for name, paths in self._paths_by_name(sources).items():
            path = os.path.join(destination, name)
            if self._must_merge(paths):
                self.link(path, paths)
            else:
                os.makedirs(destination, exist_ok=True)
                os.symlink(paths[0], path)

    def _paths_by_name(self, sources: list[str]) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for source in sources:
            for name in _entries(source):
                path = os.path.join(source, name)
                if name not in (STATE, "__pycache__") and path not in self._gone:
                    paths.setdefault(name, []).append(path)
        return paths

    def _must_merge(self, paths: list[str]) -> bool:
        first = paths[0]
        if not os.path.isdir(first):
            return False
        if first in self._incomplete:
            return True
        if len(paths) == 1:
            return False
        if first.startswith(self._staged_site):
            return True  # an install writes into the folder that is there
        # Of two site folders, a regular package in the first hides the second. A namespace package does not.
        return not os.path.exists(os.path.join(first, "__init__.py"))
