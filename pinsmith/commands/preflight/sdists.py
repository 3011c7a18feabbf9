"""What a source archive says of itself, and whether it will build.

It is read as text: nothing is unpacked, and nothing is run.
"""

from __future__ import annotations

import ast
import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from email.parser import HeaderParser
from functools import cache
from typing import NamedTuple

from pinsmith.base import urls, versions
from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place
from pinsmith.base.text import MEGABYTE, read_bytes, syntax_tree_or_none
from pinsmith.builds import faults, tables
from pinsmith.builds.model import EVERYTHING, Base, Install
from pinsmith.checks.finding import WARNING, Finding
from pinsmith.commands.preflight.store import Store
from pinsmith.image.snapshot import Package, Snapshot
from pinsmith.index.pins import File
from pinsmith.index.web import Web
from pinsmith.knowledge import toml
from pinsmith.requirements import setup_files

LARGEST = 60 * MEGABYTE
_LARGEST_UNPACKED = 1000 * MEGABYTE
_MOST_ENTRIES = 100_000
_WANTED = re.compile(r"PKG-INFO|pyproject\.toml|setup\.(py|cfg)|([^/]+/)?[^/]+\.egg-info/requires\.txt")
_CODE = re.compile(r"(?!tests?/).+/(?!test_)\w+(?<!_test)\.py")
_COMPILED = (".c", ".cc", ".cpp", ".cu", ".pyx", ".rs", ".f90")
_COMPILING_BACKENDS = ("mesonpy", "maturin", "scikit_build_core")
_FALLBACK = re.compile(r"optional\s*=|CCompilerError|BuildFailed|DistutilsPlatformError|CompileError")
_BUILD_CONSTRAINTS = ("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "UV_BUILD_CONSTRAINT")
_ALWAYS_ISOLATES = ">=25.3"  # an older pip runs a lone setup.py beside the installed packages


@dataclass(frozen=True)
class Sdist:
    """The facts of one source archive."""

    requires: list[str] | None = None  # None if only a build can tell
    requires_python: str | None = None
    build_requires: list[str] | None = None  # None without a pyproject.toml
    setup_imports: list[str] = field(default_factory=list)  # the modules that setup.py is sure to import
    own_modules: list[str] = field(default_factory=list)  # those that setup.py finds beside itself
    may_compile: bool = False
    must_compile: bool = False
    names: list[str] = field(default_factory=list)  # of its modules and folders, at any depth
    # An extension that its code imports -> the modules without which setup.py silently leaves it out.
    fragile_extensions: dict[str, list[str]] = field(default_factory=dict)


def read(file: File | None, web: Web, store: Store) -> Sdist:
    """Return the facts of an archive. Of one that is too large or cannot be read, nothing is known."""
    if file is None or (file.size or 0) > LARGEST:
        return Sdist()
    key = f"archive {file.url} {file.sha256}"
    with suppress(TypeError):
        return Sdist(**store.get(key))
    try:
        sdist = of_archive(_download(file, web))
    except (OSError, EOFError, BadInput, tarfile.TarError, zipfile.BadZipFile, zlib.error, RuntimeError):
        return Sdist()
    if file.sha256:
        store.put(key, asdict(sdist))
    return sdist


def _download(file: File, web: Web) -> bytes:
    path = urls.local_path(file.url)
    if path:
        return read_bytes(path, LARGEST)
    data = bytearray()
    for block in web.blocks(file.url):
        data += block
        if len(data) > LARGEST:
            raise OSError("the archive is too large")
    return bytes(data)


def of_archive(data: bytes) -> Sdist:
    """Return the facts of a tar or zip archive."""
    texts = {path: content.decode(errors="replace") for path, content in _entries(data, _WANTED)}
    headers = HeaderParser().parsestr(texts.get("PKG-INFO", ""))
    system, build_requires = toml.Table({}, ""), None
    if "pyproject.toml" in texts:
        system = toml.Table(toml.parse(texts["pyproject.toml"], ""), "").table("build-system")
        build_requires = list(system.texts("requires"))
    tree = syntax_tree_or_none(texts.get("setup.py", ""))
    code = [path for path in texts if path.endswith((".py", ".pyx"))]
    may_compile, must_compile = _compiles(texts, tree, system.text("build-backend"))
    return Sdist(
        requires=_requires([str(line) for line in headers.get_all("Requires-Dist", [])], texts),
        requires_python=headers["Requires-Python"] and str(headers["Requires-Python"]),
        build_requires=build_requires,
        setup_imports=sorted(_imports(tree.body)) if tree else [],
        own_modules=sorted({path.split("/")[0].removesuffix(".py") for path in code}),
        may_compile=may_compile,
        must_compile=must_compile,
        names=sorted({part.partition(".")[0] for path in code for part in path.split("/")[:3]}),
        fragile_extensions=dict(_fragile_extensions(tree, data)) if tree else {},
    )


def _fragile_extensions(tree: ast.Module, data: bytes) -> Iterator[tuple[str, list[str]]]:
    """Find each Extension that is made in a `try` with an import, and that the package cannot do without."""
    for statement in tree.body:
        if not isinstance(statement, ast.Try):
            continue
        for name in _extension_names(statement):
            importing = re.compile(rf"^(import|from) {re.escape(name)}\b".encode(), re.MULTILINE)
            if any(importing.search(code) for _, code in _entries(data, _CODE)):
                yield name, sorted(_imports(statement.body))


def _extension_names(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Extension"):
            named = [keyword.value for keyword in node.keywords if keyword.arg == "name"]
            for value in [*node.args[:1], *named]:
                if isinstance(value, ast.Constant):
                    yield str(value.value)


def _compiles(texts: dict[str, str], tree: ast.Module | None, backend: str) -> tuple[bool, bool]:
    """Return whether the build may need a compiler, and whether it is sure to."""
    if not any(path.endswith(_COMPILED) for path in texts):
        return False, False
    setup = texts.get("setup.py", "")
    may_compile = (not setup or "ext" in setup.lower()) and backend != "flit_core.buildapi"
    has_extension = tree is not None and _has_extension(tree) and not _FALLBACK.search(setup)
    return may_compile, has_extension or backend.startswith(_COMPILING_BACKENDS)


def _entries(data: bytes, wanted: re.Pattern[str]) -> Iterator[tuple[str, bytes]]:
    """Each file's path below the top folder. Only the wanted ones have their content."""
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for entry in archive.infolist()[:_MOST_ENTRIES]:
                path = entry.filename.partition("/")[2]
                yield path, archive.open(entry).read(MEGABYTE) if wanted.fullmatch(path) else b""
        return
    with tarfile.open(fileobj=io.BytesIO(data), mode="r|*") as tar:
        for number, member in enumerate(tar):
            if number > _MOST_ENTRIES or member.offset + member.size > _LARGEST_UNPACKED:
                raise OSError("the archive is too large")
            path = member.name.removeprefix("./").partition("/")[2]
            file = tar.extractfile(member) if member.isfile() and wanted.fullmatch(path) else None
            yield path, file.read(MEGABYTE) if file else b""


def _requires(declared: list[str], texts: dict[str, str]) -> list[str] | None:
    """setuptools writes requires.txt only if there is something to require."""
    if not declared:
        listed = next((text for path, text in texts.items() if path.endswith(".egg-info/requires.txt")), None)
        if listed is not None:
            declared = list(_from_egg_info(listed))
        elif not any(path.endswith(".egg-info/PKG-INFO") for path in texts):
            in_setup = setup_files.install_requires(texts.get("setup.py", "setup()"))
            if in_setup is None:
                return None
            declared = [text for text, _ in in_setup] + setup_files.in_setup_cfg(texts.get("setup.cfg", ""))
    parsed = [versions.requirement(" ".join(line.split())) for line in declared]
    return [str(requirement) for requirement in parsed if requirement and not requirement.url]


def _from_egg_info(text: str) -> Iterator[str]:
    """A heading such as `[extra:python_version < "3.9"]` holds for the lines below it."""
    marker = ""
    for line in map(str.strip, text.splitlines()):
        if line.startswith("["):
            extra, _, condition = line.strip("[]").partition(":")
            parts = []
            if condition:
                parts.append(f"({condition})")
            if extra:
                parts.append(f'extra == "{extra}"')
            marker = " ; " + " and ".join(parts)
        elif line:
            yield line + marker


def _imports(statements: list[ast.stmt]) -> set[str]:
    modules: set[str] = set()
    for statement in statements:
        if isinstance(statement, ast.Import):
            modules.update(alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom) and statement.level == 0:
            modules.add(statement.module or "")
    return {module.partition(".")[0] for module in modules}


def _has_extension(tree: ast.Module) -> bool:
    """Whether it makes an Extension, or calls cythonize, under no condition."""
    for statement in tree.body:
        if not isinstance(statement, ast.Assign | ast.Expr):
            continue
        nodes = list(ast.walk(statement))
        calls = [ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)]
        is_plain = not any(isinstance(node, ast.IfExp | ast.BoolOp) for node in nodes)
        if is_plain and any(call.endswith(("Extension", "cythonize")) for call in calls):
            return _always_passed(tree)
    return False


def _always_passed(tree: ast.Module) -> bool:
    """Whether `ext_modules` is given once, and its value does not depend on a condition."""
    keywords = [node for node in ast.walk(tree) if isinstance(node, ast.keyword)]
    values = [keyword.value for keyword in keywords if keyword.arg == "ext_modules"]
    if len(values) != 1 or isinstance(values[0], ast.IfExp):
        return False
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    assigned = [name.id for name in names if isinstance(name.ctx, ast.Store)]
    return assigned.count(ast.unparse(values[0])) <= 1


class _FailingBuild(NamedTuple):
    """builds.toml describes the keys."""

    releases: str
    cause: str
    python: str = ""
    fix: str = ""
    unless_set: tuple[str, ...] = ()  # variables
    by_new_tools: bool = False


@cache
def _failing_builds() -> list[_FailingBuild]:
    return [row.record(_FailingBuild) for row in toml.table_named("builds").rows("failing_builds")]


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
        finding = (
            self._known_failure() or self._lacks_module() or self._lacks_tool() or self._loses_extension()
        )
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

    def _known_failure(self) -> Finding | None:
        install, python = self.install, self.image.python.version or ""
        has_own_tools = install.unisolated or not install.variables.isdisjoint(_BUILD_CONSTRAINTS)
        for known in _failing_builds():
            name = versions.name_in(known.releases)
            if name != self.package.name or not install.variables.isdisjoint(known.unless_set):
                continue
            is_in_range = versions.within(self.package.version, known.releases.removeprefix(name))
            is_avoided = known.by_new_tools and has_own_tools
            if is_in_range and versions.holds_python(known.python, python) and not is_avoided:
                return self._error(f", and {known.cause}", known.fix or self._usual_fix)
        return None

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
        is_ready_made = self.base.is_image or EVERYTHING in self.base.may_hold  # so its pip may be old
        if self.install.is_uv or self.sdist.build_requires is not None or not is_ready_made:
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
