"""Whether a package that has no wheel will build. Its files are read, and it is not built."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.builds import faults, tables
from pinsmith.builds.model import EVERYTHING, Base, Install
from pinsmith.checks.finding import WARNING, Finding
from pinsmith.commands.preflight.sdists import Sdist
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.requirements.place import Place

_ALWAYS_ISOLATES = ">=25.3"  # an older pip runs a lone setup.py beside the installed packages


@dataclass(frozen=True)
class SdistBuild:
    """One package to build, and the image before its install."""

    package: Package
    sdist: Sdist
    install: Install
    image: Snapshot
    base: Base
    is_exact: bool  # all of the image's packages are known
    place: Place

    def judge(self) -> Finding | None:
        """Return why the build fails, or a warning that it compiles, or None."""
        finding = self._lacks_module() or self._lacks_tool() or self._loses_extension()
        if finding or not self.sdist.may_compile:
            return finding
        why, fix = "It is compiled during the install, which is slow and may fail.", self._usual_fix
        if "gcc" in self.install.lacks:
            why, fix = "It may need a C compiler, and the image has none.", tables.tool_fix("gcc")
        return replace(self._error("", fix, why), severity=WARNING)

    @property
    def _usual_fix(self) -> str:
        return f"choose a release of {self.package.name}, or a Python, for which there is a wheel"

    def _error(self, problem: str, fix: str, why: str = faults.STOPS) -> Finding:
        what = f"{self.package} has no wheel for Python {self.image.python.version}{problem}"
        return faults.error(faults.SOURCE_BUILD, self.package.name, self.place, what, fix, why)

    def _lacks_module(self) -> Finding | None:
        for module, provider in tables.setup_imports().items():
            if module not in self.sdist.setup_imports or module in self.sdist.own_modules:
                continue
            finding = self._without(module, provider)
            if finding:
                return replace(finding, id=faults.BUILD_IMPORT)
        return None

    def _loses_extension(self) -> Finding | None:
        for extension, modules in self.sdist.fragile_extensions.items():
            for module in sorted(tables.setup_imports().keys() & set(modules)):
                lack = self._without(module, tables.setup_imports()[module])
                if lack:
                    what = f"{self.package} will be built without {extension}, so importing it will fail"
                    why = f"Its setup.py leaves that out if it cannot import {module}, as in this install."
                    finding = faults.error(faults.BUILD_IMPORT, self.package.name, self.place, what, "", why)
                    return replace(finding, severity=WARNING, fix=lack.fix)  # the install itself succeeds
        return None

    def _without(self, module: str, provider: str) -> Finding | None:
        """`provider` is the requirement that has the module."""
        name, problem = versions.name_in(provider), f", and its setup.py imports {module}"
        installed, wanted = self.image.packages.get(name), versions.specifier(provider.removeprefix(name))
        is_there = installed is not None and versions.satisfies(installed.version, wanted)
        may_be_there = is_there or (installed is None and not self.is_exact)
        if self.install.unisolated & {EVERYTHING, self.package.name}:
            if may_be_there:
                return None
            fix = f"install `{provider}` in an earlier command"
            return self._error(f"{problem}, which is not installed yet", fix)
        if self._is_build_requirement(name, is_capped=bool(wanted)):
            return None
        fix = (
            f"use a prebuilt wheel; or install `{provider}` first, and then "
            f"{self.package.name} in a command of its own with --no-build-isolation"
        )
        finding = self._error(problem, fix, f"The build is isolated, and has no {module}. {faults.STOPS}")
        if may_be_there and self._may_skip_isolation():
            return faults.unsure(finding, "An older pip than 25.3 does not isolate this build, and succeeds.")
        return finding

    def _is_build_requirement(self, name: str, is_capped: bool) -> bool:
        for requirement in filter(None, map(versions.requirement, self.sdist.build_requires or ())):
            has_module = versions.has_cap(requirement.specifier) or not is_capped
            if has_module and name in versions.name_in(requirement.name):
                return True
        # An old Python gets an old release, which still has the module.
        return is_capped and not versions.within(self.image.python.version or "", ">=3.9")

    def _may_skip_isolation(self) -> bool:
        if self.install.is_uv or self.sdist.build_requires is not None or not self.base.is_image:
            return False
        pip = self.image.packages.get("pip")
        if pip and versions.within(pip.version, _ALWAYS_ISOLATES):
            return False
        return "wheel" in self.image.packages or "wheel" in self.base.may_hold or not self.is_exact

    def _lacks_tool(self) -> Finding | None:
        needed = ["gcc"] if self.sdist.must_compile else []
        for need in tables.build_needs():
            if self.package.name in need.packages and self.install.variables.isdisjoint(need.unless_set):
                needed.insert(0, need.tool)
        for tool in needed:
            if tool in self.install.lacks:
                problem = f", and the image has no {tables.tool_title(tool).removeprefix('a ')} to build it"
                return self._error(problem, f"{tables.tool_fix(tool)}; or use a prebuilt wheel")
        return None
