"""The trial environment: a temporary copy of the image, with a plan laid over it."""

from __future__ import annotations

import os
import shlex
import shutil
import struct
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pinsmith.base.errors import BadInput
from pinsmith.base.folders import names_in
from pinsmith.base.progress import Progress
from pinsmith.checks.case import Case
from pinsmith.image.collector import STATE
from pinsmith.image.target import environment, users_path
from pinsmith.index.resolver import Resolver
from pinsmith.observer.observation import loading_without_path
from pinsmith.planner.plan import Plan
from pinsmith.repair import mirror, runner
from pinsmith.repair.runner import Repetition, Run
from pinsmith.session import uv_project
from pinsmith.session.context import Context, probe_again
from pinsmith.source.module_index import package_folders
from pinsmith.transaction import files, staging_area

Variables = Mapping[str, str | None]  # None unsets


class TrialEnvironment:
    """A virtual environment that looks like the image. It protects the image's files, and confines nothing.

    Each of the image's site folders has a mirror. For each plan, the environment's own site-packages
    is built again from links: to the staged packages first, and then into the mirrors.
    """

    def __init__(self, context: Context, resolver: Resolver, progress: Progress) -> None:
        python = context.snapshot.python
        self._context = context
        # With links, a trial could write into uv's cache.
        self._uv = replace(resolver.uv, flags=(*resolver.uv.flags, "--link-mode=copy"))
        self._scratch = os.path.realpath(tempfile.mkdtemp(prefix="trials-", dir=resolver.scratch))
        self._image_python = python.executable or ""
        self._root = os.path.join(self._scratch, "copy")
        self._bin = os.path.join(self._root, "bin")
        self._python = os.path.join(self._bin, "python")
        self._minor = python.markers["python_version"]
        self._is_venv = python.kind == "venv"
        self._site = os.path.join(self._root, "lib", f"python{self._minor}", "site-packages")
        self._prefixes = python.prefixes
        self._writable = [folder for folder in python.path if folder in (*python.removable, python.target)]
        self._inherited = [each for each in package_folders(context.snapshot) if each not in self._writable]
        self._mirrors = self._places_of_mirrors()
        self._started_marker = os.path.join(self._root, "started")
        self._repetition = Repetition(context.options.restart, progress)
        self._compiled = Path(
            mirror.bytecode_folder(self._scratch), os.path.relpath(self._site, self._scratch)
        )
        self._swapped: list[str] = []  # the top-level names of the last plan's packages
        self._plan: Plan | None = None
        self._is_used = False  # something has run since the plan was laid over it

    def run_code(self, plan: Plan, variables: Variables, code: str, timeout: float) -> Run:
        """Run Python that only imports and inspects."""
        self._arrange(plan, must_be_fresh=True)
        env = self._variables(plan, variables)
        run = runner.run_code(self._python, code, {**env, mirror.READ_ONLY: "1"}, self._scratch, timeout)
        if "Permission denied" not in run.log:
            return run
        self._arrange(plan, must_be_fresh=True)  # it wants to write, so it needs real copies
        return runner.run_code(self._python, code, env, self._scratch, timeout)

    def run_command(
        self, plan: Plan, variables: Variables, words: Sequence[str], timeout: float, fail_on: Sequence[str]
    ) -> Run:
        """Run the user's command. Raise BadInput if it misses the changed packages."""
        self._arrange(plan, must_be_fresh=True)
        for site, place in self._mirrors.items():
            mirror.fill(site, place)
        for_uv_run = uv_project.trial_variables(words, self._image_python, self._root)
        env = self._variables(plan, {**for_uv_run, **variables})
        log = os.path.join(self._scratch, "command.log")
        with self._repetition.one_run(words) as observation, loading_without_path(self._site):
            run = runner.run(
                self._in_copy(words), observation.environment(env, timeout), log, timeout, fail_on
            )
        run = runner.with_live_failure(run, observation)
        if plan.changes and not os.path.exists(self._started_marker):
            raise BadInput(
                f"the command does not start {self._image_python}, or starts it by a path of its own",
                "Have it call `python`, or name the interpreter that it uses with --python.",
            )
        return run

    def case_with(self, plan: Plan, variables: Variables) -> Case:
        """Return the image as it would be with this plan. Its files are there until the next plan."""
        self._arrange(plan, must_be_fresh=False)
        case = self._context.case
        in_copy = replace(case.snapshot, python=replace(case.snapshot.python, executable=self._python))
        probed = probe_again(replace(self._context, case=replace(case, snapshot=in_copy)))
        return replace(case, snapshot=replace(probed, env=probed.env | dict(variables)))

    def hand_over_bytecode(self) -> None:
        """Give the image what the trials have compiled, so that the job need not compile it again.

        Bytecode holds the time and the size of its source. Those must be the copy's, and become the image's.
        """
        site = Path(self._context.snapshot.python.target or "")
        for path in self._compiled.glob("**/__pycache__/*.pyc"):
            name = path.relative_to(self._compiled)
            source = name.parent.parent / f"{name.name.partition('.')[0]}.py"
            with suppress(OSError):
                data, ours, theirs = path.read_bytes(), Path(self._site, source), site / source
                if data[8:16] == _stamp(ours) and ours.read_bytes() == theirs.read_bytes():
                    (site / name).parent.mkdir(exist_ok=True)
                    draft = site / f"{name}.{os.getpid()}"
                    draft.write_bytes(data[:8] + _stamp(theirs) + data[16:])
                    draft.replace(site / name)

    def _variables(self, plan: Plan, variables: Variables) -> dict[str, str]:
        settings = {
            "PATH": os.pathsep.join([self._bin, users_path()]),
            "PYTHONDONTWRITEBYTECODE": None,  # it goes to the copy, so that each file is compiled once
            "VIRTUAL_ENV": self._root,
        }
        return environment(settings, plan.env, variables)

    def _arrange(self, plan: Plan, must_be_fresh: bool) -> None:
        """Stage the plan's packages, and put them into the copy in the place of the old ones."""
        if plan is not self._plan or (must_be_fresh and self._is_used):
            self._plan = None
            snapshot = self._context.snapshot
            prefix = os.path.join(self._scratch, "staged")
            shutil.rmtree(prefix, ignore_errors=True)
            staged_site = staging_area.stage(plan.steps, snapshot, self._uv, prefix, bytecode=False)
            outgoing = files.departure(snapshot, {change.name for change in plan.changes}).files
            self._build(staged_site, outgoing)
            self._drop_bytecode(names_in(staged_site))
        self._plan, self._is_used = plan, True

    def _drop_bytecode(self, swapped: list[str]) -> None:
        """Python would not notice every file that was swapped: two may have one size and one second."""
        for name in {*self._swapped, *swapped, "__pycache__"}:
            shutil.rmtree(self._compiled / name, ignore_errors=True)
        self._swapped = swapped

    def _build(self, staged_site: str, outgoing: Collection[str]) -> None:
        """Build the copy: the image without the `outgoing` files, and with those of `staged_site`."""
        shutil.rmtree(self._root, ignore_errors=True)
        os.makedirs(self._bin)
        for site, place in self._mirrors.items():
            mirror.refresh(site, place, skipped=STATE)
            _add_neighbours(site, place)
        self._add_packages(staged_site, outgoing)
        self._add_startup_files()
        self._add_interpreter()
        for site in (staged_site, *self._writable):
            prefix = self._prefix_of(site)
            self._add_programs(prefix)
            self._add_data_folders(prefix)

    def _places_of_mirrors(self) -> dict[str, str]:
        """A folder of the user's own code, such as an editable install's, is used as it is."""
        sites = [*self._writable, *(folder for folder in self._inherited if folder.endswith("-packages"))]
        places = {}
        for number, site in enumerate(sites):
            places[site] = os.path.join(self._scratch, f"mirror-{number}", *Path(site).parts[-3:])
        return places

    def _in_copy(self, words: Sequence[str]) -> list[str]:
        """Return the command, with each path to the image's interpreter or scripts leading to the copy."""
        image_bin = os.path.dirname(self._image_python)
        bin_folders = {os.path.realpath(image_bin)}
        for site in self._writable:
            bin_folders.add(os.path.realpath(self._prefix_of(site) / "bin"))

        command = []
        for word in words:
            folder, name = os.path.split(word)
            if folder and os.path.isfile(word) and os.path.realpath(folder) in bin_folders:
                in_copy = os.path.join(self._bin, name)
                command.append(in_copy if os.path.exists(in_copy) else word)
            elif self._is_venv:  # the path may be inside a shell line
                command.append(word.replace(image_bin + os.sep, self._bin + os.sep))
            else:
                command.append(word)
        return command

    def _add_packages(self, staged_site: str, outgoing: Collection[str]) -> None:
        gone = set()
        for site in self._writable:
            for path in outgoing:
                if path.startswith(site + os.sep):
                    gone.add(self._mirrors[site] + path.removeprefix(site))
        sources = [staged_site, *(self._mirrors[site] for site in self._writable)]
        _Linker(staged_site, gone).link(self._site, sources)
        os.makedirs(self._site, exist_ok=True)

    def _add_startup_files(self) -> None:
        """Python reads these in the order of their names. The guard comes before any package's own file."""
        shutil.copyfile(mirror.__file__, os.path.join(self._site, "_pinsmith_mirror.py"))
        first = f"import _pinsmith_mirror; _pinsmith_mirror.guard({self._mirrors!a}, {self._scratch!a})\n"
        Path(self._site, "!pinsmith-copy.pth").write_text(first, encoding="ascii")
        last = [
            f"import site; site.addsitedir({self._mirrors.get(each, each)!a})" for each in self._inherited
        ]
        last.append(f"import os; os.close(os.open({self._started_marker!a}, os.O_CREAT))")
        Path(self._site, "~pinsmith-copy.pth").write_text("\n".join(last) + "\n", encoding="ascii")

    def _prefix_of(self, site: str) -> Path:
        return Path(self._prefixes.get(site) or Path(site).parents[2])

    def _add_interpreter(self) -> None:
        real = os.path.realpath(self._image_python)
        for name in {"python", "python3", f"python{self._minor}", os.path.basename(self._image_python)}:
            os.symlink(real, os.path.join(self._bin, name))
        os.symlink("lib", os.path.join(self._root, "lib64"))
        settings = f"home = {os.path.dirname(real)}\ninclude-system-site-packages = false\n"
        Path(self._root, "pyvenv.cfg").write_text(settings, encoding="utf-8")

    def _add_programs(self, prefix: Path) -> None:
        """A script's first line names the image's interpreter, so each gets a copy that names ours."""
        for name in names_in(str(prefix / "bin")):
            source = prefix / "bin" / name
            path = Path(self._bin, name)
            if os.path.lexists(path) or not (source.is_file() and os.access(source, os.R_OK | os.X_OK)):
                continue
            code = _python_code(source)
            if code is None:
                path.symlink_to(source)
                continue
            header = f"#!/bin/sh\n'''exec' {shlex.quote(self._python)} \"$0\" \"$@\"\n' '''\n"
            path.write_bytes(os.fsencode(header) + code)
            path.chmod(0o755)

    def _add_data_folders(self, prefix: Path) -> None:
        for name in ("share", "etc", "include"):
            path = Path(self._root, name)
            if (prefix / name).is_dir() and not os.path.lexists(path):
                path.symlink_to(prefix / name)


def _stamp(source: Path) -> bytes:
    status = source.stat()
    return struct.pack("<II", int(status.st_mtime) % 2**32, status.st_size % 2**32)


def _add_neighbours(site: str, place: str) -> None:
    """conda's compiled modules find their libraries at `../../..`, so a mirror gets the same neighbours."""
    for real_parent, parent in zip(Path(site).parents[:3], Path(place).parents, strict=False):
        for neighbour in names_in(str(real_parent)):
            if not os.path.lexists(parent / neighbour):
                (parent / neighbour).symlink_to(real_parent / neighbour)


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
            for name in names_in(source):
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
