"""`preflight --deep`: install the predicted packages into a temporary venv, and run the job's imports.

This runs the code of those packages, and none of the project's. That code gets none of this machine's
variables but the few below, and an empty home folder. It is no sandbox: it can still read files.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from pinsmith.base import folders, versions
from pinsmith.base.credentials import strip_credentials
from pinsmith.base.errors import OperationFailed, PinsmithError
from pinsmith.base.place import Place
from pinsmith.base.progress import Progress
from pinsmith.base.text import listed
from pinsmith.builds import faults
from pinsmith.builds.model import Install
from pinsmith.checks.finding import Finding, Report, Skipped
from pinsmith.commands.preflight.findings import ImageJudge
from pinsmith.commands.preflight.resolution import Chosen, Resolvers
from pinsmith.deep import deep_check
from pinsmith.index.indexes import IndexedUv
from pinsmith.index.uv import BuildFailed, Uv
from pinsmith.knowledge.goal import Goal
from pinsmith.knowledge.job import Job
from pinsmith.session import context
from pinsmith.session.options import Options

_PASSED_ON = ("PATH", "LANG", "LC_ALL", "TMPDIR", "SYSTEMROOT", "SSL_CERT_FILE", "SSL_CERT_DIR")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")  # for what a build downloads
_SWITCH = re.compile(r"[\w,.=-]*")
_TOOLS = ("pip", "wheel", "setuptools")


def examine(judge: ImageJudge, resolvers: Resolvers, progress: Progress) -> Report:
    """Return what the real imports show."""
    with folders.scratch() as folder:
        venv = _Venv(judge, resolvers, folder)
        with progress.working("Installing the packages into a temporary venv"):
            outcomes = venv.fill()
        with _only_variables(_harmless(os.environ, folder)):
            seen = _run_imports(judge, venv.python, resolvers.is_trusted, progress)
    for finding in seen.findings:
        if venv.left_out:
            finding = faults.unsure(finding, f"This was run without {listed(venv.left_out)}.")
        outcomes.append(judge.placed(judge.weighed(finding)))
    return Report().extended([*outcomes, *seen.skipped])


def _run_imports(judge: ImageJudge, python: str, is_trusted: bool, progress: Progress) -> Report:
    options, case = Options(python=python, gpu="none"), judge.case
    snapshot = context.finish_probe(context.start_probe(options), options, case.knowledge)
    imports = tuple(each for each in case.job.imports if not judge.is_absent(each.module))
    goal = replace(case.goal, job=replace(case.job, imports=imports), implied=())
    if not is_trusted:
        goal = _with_only_switches(goal)
    return deep_check.examine(replace(case, snapshot=snapshot, goal=goal), False, Report(), False, progress)


def _with_only_switches(goal: Goal) -> Goal:
    """Drop each variable that could name a file, as PYTHONPATH does. The project's code would run."""
    imports = []
    job = goal.job or Job()
    for each in job.imports:
        variables = tuple(variable for variable in each.variables if _SWITCH.fullmatch(variable.value))
        imports.append(replace(each, variables=variables))
    profile = goal.profile
    if profile:
        env = {name: value for name, value in profile.env.items() if _SWITCH.fullmatch(value or "")}
        profile = replace(profile, env=env)
    return replace(goal, job=replace(job, imports=tuple(imports)), profile=profile)


def _harmless(variables: Mapping[str, str], folder: str) -> dict[str, str]:
    kept = {name: variables[name] for name in (*_PASSED_ON, deep_check.TIMEOUT) if name in variables}
    kept |= {name: strip_credentials(value) for name, value in variables.items() if name.upper() in _PROXIES}
    os.makedirs(os.path.join(folder, "home"), exist_ok=True)
    return kept | {"HOME": os.path.join(folder, "home"), "UV_NO_CONFIG": "1"}


@contextmanager
def _only_variables(variables: Mapping[str, str]) -> Iterator[None]:
    """Every child that starts in this block gets only these."""
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _is_source(chosen: Chosen) -> bool:
    is_built_from_url = chosen.pin.url and not chosen.pin.wheels and chosen.package.version
    return bool(chosen.sdist or is_built_from_url)


class _Venv:
    def __init__(self, judge: ImageJudge, resolvers: Resolvers, folder: str) -> None:
        self._judge, self._resolvers, self._folder = judge, resolvers, folder
        self._image = judge.prediction.snapshot
        self._uv = resolvers.session(Install(Place(judge.build.title, 1)), self._image).uv
        self.python = os.path.join(folder, "venv", "bin", "python")
        self.left_out: list[str] = []

    def fill(self) -> list[Finding | Skipped]:
        """Make the venv, and install the wheels and then the source archives."""
        self._create()
        self._install_base_tools()
        chosen = self._judge.prediction.chosen
        sources = {name: each for name, each in chosen.items() if _is_source(each)}
        self._install_wheels(self._image.packages.keys() - sources.keys())
        outcomes: list[Finding | Skipped] = list(filter(None, map(self._build, sources.values())))
        if self.left_out:
            outcomes.append(Skipped("imports", f"{listed(self.left_out)} could not be installed here"))
        return outcomes

    def _install_wheels(self, names: set[str]) -> None:
        """Each comes from the indexes of its own install. Of the base, only what the job needs is taken."""
        by_uv: dict[int, tuple[IndexedUv, list[str]]] = {}
        for name in sorted(names):
            package, own = self._image.packages[name], self._judge.prediction.chosen.get(name)
            if not own and (name in _TOOLS or name not in self._judge.case.closure):
                continue
            if package.version:
                uv = own.session.uv if own else self._uv
                pin = str(own.pin) if own and own.pin.version else f"{name}=={package.public_version}"
                by_uv.setdefault(id(uv), (uv, []))[1].append(pin)
            elif package.requires is None:
                self.left_out.append(name)
        for uv, pins in by_uv.values():
            self._install(uv, pins, "--no-build", *self._with_dependencies(pins))

    def _install_base_tools(self) -> None:
        """A base image comes with these, so the user's index need not have them."""
        for name in _TOOLS:
            package = self._image.packages.get(name)
            if package and name not in self._judge.prediction.chosen:
                pin = f"{name}=={package.public_version}" if package.version else name
                with suppress(PinsmithError):
                    self._install(self._uv, [pin], "--no-build", "--no-deps")

    def _with_dependencies(self, pins: list[str]) -> list[str]:
        """A base image's list does not say what its packages need, so uv has to add that."""
        packages = self._image.packages
        of_the_base = packages.keys() - self._judge.prediction.chosen.keys() - set(_TOOLS)
        if all(packages[name].requires is not None for name in of_the_base & self._judge.case.closure):
            return ["--no-deps"]
        pins = [
            f"{each.name}=={each.public_version}"
            for each in packages.values()
            if each.version and not each.url
        ]
        return [f"--overrides={self._written('overrides.txt', pins)}"]

    def _written(self, name: str, lines: list[str]) -> Path:
        path = Path(self._folder, name)
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return path

    def _create(self) -> None:
        """uv may fetch the Python, into the temporary folder."""
        minor = versions.minor(self._image.python.version or "")
        pyenv = os.environ.get("PYENV_ROOT") or folders.in_home(".pyenv") or self._folder
        of_pyenv = glob.glob(os.path.join(glob.escape(pyenv), "versions", f"{minor}.*", "bin", "python"))
        uv, venv = Uv(self._uv.env), os.path.join(self._folder, "venv")
        arguments = ["venv", "--no-project", "--clear", f"--directory={self._folder}", venv]
        for python in [*sorted(of_pyenv)[-1:], minor]:
            with suppress(PinsmithError):
                uv.run([*arguments, f"--python={python}", "--no-python-downloads"])
                return
        downloads = os.path.join(self._folder, "python")
        try:
            uv.run([*arguments, f"--python={minor}"], UV_PYTHON_INSTALL_DIR=downloads)
        except PinsmithError:
            message = f"--deep needs Python {minor}, which is not here and cannot be fetched"
            hint = f"Install it, such as with `uv python install {minor}`, or drop --deep."
            raise OperationFailed(message, hint) from None

    def _install(self, uv: IndexedUv, pins: list[str], *flags: str) -> None:
        path = self._written("pins.txt", pins)
        uv.pip("install", [f"--python={self.python}", f"--requirements={path}", *flags])

    def _build(self, chosen: Chosen) -> Finding | None:
        """What compiles against torch or CUDA would take an hour, so it is left out."""
        package, sdist = chosen.package, chosen.sdist
        if sdist and sdist.may_compile and "torch" in sdist.setup_imports:
            self.left_out.append(package.name)
            return None
        uv = chosen.session.uv
        try:
            self._install(replace(uv, env=_harmless(uv.env, self._folder)), [str(chosen.pin)], "--no-deps")
        except BuildFailed as error:
            self.left_out.append(package.name)
            what, fix = f"{package} does not build", "choose a release that has a wheel"
            finding = faults.error(faults.SOURCE_BUILD, package.name, Place("", 0), what, fix, error.message)
            finding = self._judge.placed(replace(finding, file=None))
            if sdist and (sdist.may_compile or self._judge.prediction.installs[package.name].unisolated):
                return faults.unsure(finding, "The image may have tools that this machine lacks.")
            return finding
        return None
