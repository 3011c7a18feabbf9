"""The images that a Modal script declares, and the functions that run in each. The script is not run."""

from __future__ import annotations

import ast
import os
import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from pinsmith.base import versions
from pinsmith.base.errors import BadInput
from pinsmith.base.place import Place
from pinsmith.base.text import syntax_tree_or_none
from pinsmith.builds import docker, faults, tables
from pinsmith.builds.arguments import Argument
from pinsmith.builds.commands import Shell
from pinsmith.builds.files import Content, Files, FileState
from pinsmith.builds.installs import Collector
from pinsmith.builds.machine import SYSTEM, Machine
from pinsmith.builds.model import ANY_PACKAGE, PYTHON_TOOLS, Base, Build
from pinsmith.checks.finding import Finding
from pinsmith.image.snapshot import Package
from pinsmith.requirements import kinds, shell
from pinsmith.requirements.shell import ShellCommand, Word
from pinsmith.requirements.shell_words import UNKNOWN

MOST_CALLS = 200  # in one image
_REMOTE = ("function", "cls")
_WEB_DECORATORS = ("fastapi_endpoint", "web_endpoint")
_NO_PACKAGES = ("entrypoint", "cmd", "shell", "run_function")
_COPIES = "/.modal"  # Modal copies only the files that a step names
_INTO_THE_IMAGE = {"UV_PROJECT_ENVIRONMENT": "/usr/local", "POETRY_VIRTUALENVS_CREATE": "false"}
# A keyword of a step -> the option of its installer.
_OPTIONS = {
    "index_url": "--index-url",
    "extra_index_url": "--extra-index-url",
    "find_links": "--find-links",
    "groups": "--group",
    "extras": "--extra",
    "with_": "--with",
    "without": "--without",
    "only": "--only",
}
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
MOST_MODULES = 50  # of the project, that one script leads to
MOST_STEPS = 5000  # to work out one value. Names that double one another would never end
_DEEPEST = 50
_LONGEST_TEXT = 10_000


def builds_of(path: str, text: str) -> list[Build]:
    """Return a Build for each image that a function runs in. There is none for any other script."""
    tree = syntax_tree_or_none(text)
    if tree is None or not any(_decorated(tree, _REMOTE)):
        return []
    values = _Values(path, tree)
    if not any(_imports_modal(each) for module in values.modules.values() for each in module.body):
        return []
    by_image: dict[ast.expr | None, list[tuple[_Definition, ast.Call]]] = {}
    for definition, decorator in _decorated(tree, _REMOTE):
        image = _keywords_of(decorator).get("image") or _image_of_app(decorator, values)
        by_image.setdefault(image and values.followed(image), []).append((definition, decorator))

    builds = []
    for image, functions in by_image.items():
        build = _Image(path, values).build(image)
        own = [_lines_of(definition) for definition, _ in functions]
        foreign = {file: _foreign_lines(module, image, values) for file, module in values.modules.items()}
        foreign[path] = [lines for lines in foreign[path] if lines not in own]
        build.start = replace(build.start, scripts=[path], running_lines={path: own}, foreign_lines=foreign)
        build.start.modules.update(tables.modal().modules)
        for definition, _ in functions:
            build.start.imports += [("fastapi", Place(path, line)) for line in _web_endpoints(definition)]
        build.gpu = _gpu_of([decorator for _, decorator in functions], values)
        builds.append(build)
    return builds


def _gpu_of(decorators: list[ast.Call], values: _Values) -> str:
    """Return the GPU, as in `gpu="L4:2"`, if all the functions that name one agree."""
    named = {tuple(values.texts(_keywords_of(decorator).get("gpu"))) for decorator in decorators}
    named.discard(())
    if len(named) != 1:
        return ""
    return named.pop()[0].partition(":")[0].rstrip("!+")


def _imports_modal(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ImportFrom):
        return statement.module == "modal"
    return isinstance(statement, ast.Import) and any(alias.name == "modal" for alias in statement.names)


def _decorated(tree: ast.Module, names: tuple[str, ...]) -> Iterator[tuple[_Definition, ast.Call]]:
    for statement in tree.body:
        if isinstance(statement, _Definition):
            for decorator in statement.decorator_list:
                if isinstance(decorator, ast.Call) and _last_name(decorator.func) in names:
                    yield statement, decorator


def _web_endpoints(definition: _Definition) -> list[int]:
    """Return the line of each decorator that makes Modal import fastapi."""
    calls = [node for node in ast.walk(definition) if isinstance(node, ast.Call)]
    return [call.lineno for call in calls if _last_name(call.func) in _WEB_DECORATORS]


def _lines_of(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _image_of_app(decorator: ast.Call, values: _Values) -> ast.expr | None:
    """None stands for Modal's default image. An app that is not seen may have any."""
    app = values.followed(getattr(decorator.func, "value", decorator))
    if isinstance(app, ast.Call) and _last_name(app.func) in ("App", "Stub"):
        return _keywords_of(app).get("image")
    return app


def _foreign_lines(tree: ast.Module, image: ast.expr | None, values: _Values) -> list[range]:
    """`with other_image.imports():` lets its imports fail in this image. A main block runs on the laptop."""
    lines = [_lines_of(each) for each, _ in _decorated(tree, (*_REMOTE, "local_entrypoint"))]
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and node.args]
    in_builds = {_last_name(call.args[0]) for call in calls if _last_name(call.func) == "run_function"}
    for statement in tree.body:
        if isinstance(statement, ast.If) or getattr(statement, "name", None) in in_builds:
            lines.append(_lines_of(statement))
        elif isinstance(statement, ast.With):
            match statement.items[0].context_expr:
                case ast.Call(func=ast.Attribute(attr="imports", value=owner)):
                    if values.followed(owner) is not image:
                        lines.append(_lines_of(statement))
    return lines


class _Image:
    """Follows one chain of calls, such as `Image.debian_slim().pip_install("trl")`."""

    def __init__(self, path: str, values: _Values) -> None:
        self._path, self._values = path, values
        # A local path starts at the folder that `modal run` is typed in.
        self._local = Files.local(os.path.dirname(path) or ".", is_rough=True)
        self._env: dict[str, str] = {}
        self._has_mounts = False  # files that are added only when a container starts
        self._start_from(Base("an image that pinsmith cannot follow", tables.likely_pythons()))

    def build(self, image: ast.expr | None) -> Build:
        calls = self._chain(image)
        if image is None:
            self._start_from_debian(tables.likely_pythons())
        for call in calls:
            self._follow(call)
        build = self._machine.builds(self._path)[0]
        build.base = replace(build.base, platform="modal")
        build.env = {name: value for name, value in self._env.items() if UNKNOWN not in value}
        build.python_place = self._place(calls[0]) if calls else Place(self._path, 1)
        build.python_edit = 'give the image Python "{python}"'
        return build

    def _chain(self, node: ast.expr | None) -> list[ast.Call]:
        calls: list[ast.Call] = []
        while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and len(calls) < MOST_CALLS:
            calls.insert(0, node)
            node = self._values.followed(node.func.value)
        return calls

    def _follow(self, call: ast.Call) -> None:
        name = _last_name(call.func)
        steps: dict[str, Callable[[ast.Call], None]] = {
            "debian_slim": self._debian_slim,
            "micromamba": self._micromamba,
            "from_registry": self._from_registry,
            "from_dockerfile": self._from_dockerfile,
            "apt_install": self._apt_install,
            "micromamba_install": self._micromamba_install,
            "pip_install": self._pip_install,
            "uv_pip_install": self._pip_install,
            "pip_install_from_requirements": self._pip_install_from_requirements,
            "pip_install_from_pyproject": self._pip_install_from_pyproject,
            "uv_sync": self._uv_sync,
            "poetry_install_from_file": self._poetry_install,
            "run_commands": self._run_commands,
            "env": self._set_variables,
            "workdir": self._workdir,
        }
        if name.startswith(("add_local_", "copy_local_")):
            self._add_local(call)
        elif name in steps or name in _NO_PACKAGES:
            self._refuse_after_mounts(call)
            steps.get(name, lambda _: None)(call)
        else:
            self._machine.lose_track(self._place(call), f"{name}(), which is not followed")

    # Arguments

    def _place(self, call: ast.Call) -> Place:
        return Place(self._values.file_of(call), call.func.end_lineno or call.lineno)

    def _argument(self, call: ast.Call, keyword: str, position: int | None = None) -> ast.expr | None:
        if position is not None and position < len(call.args):
            return call.args[position]
        return _keywords_of(call).get(keyword)

    def _text(self, call: ast.Call, keyword: str, position: int | None = None) -> str:
        return "".join(self._values.texts(self._argument(call, keyword, position))[:1])

    def _words(self, nodes: list[ast.expr]) -> list[Word]:
        return [word for node in nodes for word in self._values.words(node)]

    def _refuse(self, call: ast.Call, what: str, fix: str) -> None:
        why = "Modal refuses the image."
        finding = faults.error(faults.MODAL_SETTING, "modal", self._place(call), what, fix, why)
        self._machine.outcomes.append(finding)

    # Where it starts

    def _start_from(self, base: Base) -> None:
        base = replace(base, lacks=base.lacks - PYTHON_TOOLS, is_managed=False)
        self._machine = Machine.on(base, Files(self._local.context, is_rough=True))

    def _start_from_debian(self, pythons: tuple[str, ...]) -> None:
        recipe = tables.modal()
        base = tables.base_of(recipe.image.format(python=pythons[0]))
        known = {package.name for package in base.packages}
        more = tuple(Package(name, "") for name in recipe.packages if name not in known)
        base = replace(base, title="Modal's debian_slim", packages=base.packages + more, is_image=False)
        self._start_from(replace(base, pythons=pythons))
        self._machine.add_system_packages(recipe.system_packages)

    def _pythons(self, call: ast.Call, keyword: str, position: int | None = None) -> tuple[str, ...]:
        text = self._text(call, keyword, position)
        is_version = re.fullmatch(r"3\.([6-9]|\d\d)(\.\d+)?", text) and versions.version(text)
        return (text,) if is_version else ()

    def _refuse_number(self, call: ast.Call, keyword: str, position: int | None = None) -> None:
        node = self._argument(call, keyword, position)
        value = self._values.followed(node) if node else None
        if isinstance(value, ast.Constant) and isinstance(value.value, float):
            self._refuse(call, f"{keyword} is a number", "put it in quotes")

    def _debian_slim(self, call: ast.Call) -> None:
        """Without a version, it gets the Python that `modal run` is started with."""
        self._start_from_debian(self._pythons(call, "python_version", 0) or tables.likely_pythons())
        self._refuse_number(call, "python_version", 0)

    def _micromamba(self, call: ast.Call) -> None:
        pythons = self._pythons(call, "python_version", 0) or tables.likely_pythons()
        self._start_from(Base("Modal's micromamba", pythons, may_hold=ANY_PACKAGE))
        self._refuse_number(call, "python_version", 0)

    def _from_registry(self, call: ast.Call) -> None:
        image = self._text(call, "tag", 0) or UNKNOWN
        base = tables.base_of("an image that only a run can tell" if UNKNOWN in image else image)
        added = self._pythons(call, "add_python")
        if added:
            base = replace(base, pythons=added, is_image=False, has_python=True)
            base = replace(base, packages=base.packages or (Package("pip", ""),))
        self._start_from(base)
        self._refuse_number(call, "add_python")
        if "setup_dockerfile_commands" in _keywords_of(call):
            self._machine.lose_track(self._place(call), "setup_dockerfile_commands, which are not followed")

    def _from_dockerfile(self, call: ast.Call) -> None:
        file = self._local.look_for_input(self._text(call, "path", 0) or UNKNOWN)
        if not file.is_readable or _keywords_of(call).keys() & {"add_python", "context_dir"}:
            self._machine.lose_track(self._place(call), "a Dockerfile that is not followed")
            return
        arguments = self._values.table(_keywords_of(call).get("build_args"))
        stage = docker.Reader(file.here, self._local.context, arguments).read()
        self._machine, self._env = stage.machine, stage.env

    # Steps

    def _set_variables(self, call: ast.Call) -> None:
        self._env |= self._values.table(self._argument(call, "vars", 0))

    def _workdir(self, call: ast.Call) -> None:
        files = self._machine.files
        files.folder = files.absolute(self._text(call, "path", 0))

    def _add_local(self, call: ast.Call) -> None:
        name, start = _last_name(call.func), self._machine.start
        if name.startswith("add_local_") and not self._text(call, "copy"):
            self._has_mounts = True
        elif self._text(call, "copy") != UNKNOWN:
            self._refuse_after_mounts(call)
        if name == "add_local_python_source":
            start.modules.update(word.text.partition(".")[0] for word in self._words(call.args))
            return
        target = self._text(call, "remote_path", 1) or UNKNOWN
        start.possible_modules.add(posixpath.basename(target).removesuffix(".py"))
        file = self._local.look_for_input(self._text(call, "local_path", 0) or UNKNOWN)
        if file.is_readable:
            self._machine.files.put(file, os.path.basename(file.here), target)
        elif file.here:
            self._machine.files.add_tree(self._local, os.path.abspath(file.here), target)

    def _refuse_after_mounts(self, call: ast.Call) -> None:
        if self._has_mounts:
            what = f"{_last_name(call.func)}() comes after an add_local_*() without copy=True"
            self._refuse(call, what, "put the add_local_*() last, or give it copy=True")
            self._has_mounts = False  # it is reported once

    def _variables(self, call: ast.Call) -> dict[str, str]:
        """Return the variables of one step. A secret may be any of them."""
        variables = self._env | self._values.table(_keywords_of(call).get("env"))
        stated = _keywords_of(call).keys()
        if "secrets" in stated or ("env" in stated and variables == self._env):
            variables |= dict.fromkeys(["PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL"], UNKNOWN)
        return variables

    def _run(self, call: ast.Call, start: str, words: list[Word]) -> None:
        """Read the command that a step stands for."""
        place, options = self._place(call), []
        for keyword, option in _OPTIONS.items():
            options += [f"{option}={text}" for text in self._values.texts(_keywords_of(call).get(keyword))]
        if self._text(call, "pre"):
            options.append("--pre")
        options += self._text(call, "extra_options").split()
        if any(keyword.arg is None for keyword in call.keywords):
            options.append(f"--{UNKNOWN}")
        command = [*(Word(text, place) for text in start.split()), *words]
        command += [Word(text, place) for text in options]
        Shell(self._machine, self._variables(call) | _INTO_THE_IMAGE).run([ShellCommand(tuple(command))])

    def _copied_alone(self, path: str, folder: str) -> str:
        """Put a local file into an empty folder of the image, and return its path there."""
        files, file = self._machine.files, self._local.look_for_input(path)
        name = posixpath.basename(path).replace(UNKNOWN, "...")
        files.remove(folder)
        files.put(file if file.is_readable else Content(FileState.CHANGED), name, f"{folder}/")
        return f"{folder}/{name}"

    def _apt_install(self, call: ast.Call) -> None:
        self._run(call, "apt-get install", self._words(call.args))

    def _micromamba_install(self, call: ast.Call) -> None:
        words = self._words(call.args)
        if "spec_file" in _keywords_of(call):
            path = self._copied_alone(self._text(call, "spec_file"), _COPIES)
            words.append(Word(f"--file={path}", self._place(call)))
        self._run(call, "micromamba install", words)

    def _pip_install(self, call: ast.Call) -> None:
        words = sorted(self._words(call.args))  # as Modal does
        start = "uv pip install --system" if _last_name(call.func).startswith("uv") else "pip install"
        self._install(call, start, words, self._values.texts(_keywords_of(call).get("requirements")))

    def _pip_install_from_requirements(self, call: ast.Call) -> None:
        links = [Word(f"--find-links={word.text}", word.place) for word in self._words(call.args[1:])]
        self._install(call, "pip install", links, [self._text(call, "requirements_txt", 0) or UNKNOWN])

    def _install(self, call: ast.Call, start: str, words: list[Word], lists: list[str]) -> None:
        outcomes = self._machine.outcomes
        count = len(outcomes)
        for number, path in enumerate(lists):
            words.append(
                Word(f"--requirement={self._copied_alone(path, f'{_COPIES}/{number}')}", self._place(call))
            )
        self._run(call, start, words)
        for position, outcome in enumerate(outcomes[count:], count):
            if (
                isinstance(outcome, Finding)
                and outcome.id == faults.MISSING_FILE
                and outcome.file != self._place(call).file
            ):
                fix = "list those packages in this file, since Modal copies no other"
                outcomes[position] = replace(outcome, fix=fix)

    def _pip_install_from_pyproject(self, call: ast.Call) -> None:
        place, file = self._place(call), self._local.look_for_input(self._text(call, "pyproject_toml", 0))
        collector = Collector(self._machine, SYSTEM, place, self._variables(call))
        for keyword in ("index_url", "extra_index_url", "find_links"):
            for text in self._values.texts(_keywords_of(call).get(keyword)):
                collector.add_arguments([Argument(_OPTIONS[keyword][2:], Word(text, place))])
        extras = self._values.texts(self._argument(call, "optional_dependencies", 1))
        if file.is_readable:
            collector.add_project_file(file.here, tuple(extras))
            collector.pythons.clear()  # the project itself is not installed
        if not file.is_readable or UNKNOWN in extras or "secrets" in _keywords_of(call):
            collector.skip(place, "a project, or extras of it, that cannot be read")
        collector.finish()

    def _uv_sync(self, call: ast.Call) -> None:
        folder = self._text(call, "uv_project_dir", 0) or "."
        has_lock = self._copy_project(f"{folder}/pyproject.toml", f"{folder}/uv.lock")
        is_frozen = has_lock and ("frozen" not in _keywords_of(call) or self._text(call, "frozen") == "True")
        self._run(call, f"uv sync --project={_COPIES}" + " --frozen" * is_frozen, [])

    def _poetry_install(self, call: ast.Call) -> None:
        pyproject = self._text(call, "poetry_pyproject_toml", 0)
        lock = self._text(call, "poetry_lockfile", 1) or posixpath.join(
            posixpath.dirname(pyproject), "poetry.lock"
        )
        self._copy_project(pyproject, UNKNOWN if self._text(call, "ignore_lockfile") else lock)
        self._run(call, f"poetry install --directory={_COPIES}", [])

    def _copy_project(self, pyproject: str, lock: str) -> bool:
        """Return whether it has a lock."""
        self._copied_alone(pyproject, _COPIES)
        file = self._local.look_for_input(lock)
        if file.is_readable:
            self._machine.files.put(file, posixpath.basename(lock), f"{_COPIES}/")
        return file.is_readable

    def _run_commands(self, call: ast.Call) -> None:
        for word in self._words(call.args):
            Shell(self._machine, self._variables(call)).run_text(word.text, shell.rows_at(word.place))


# The values that are plain from a script's text: strings, lists of them, and names for those


def _keywords_of(call: ast.Call) -> dict[str, ast.expr]:
    """Return the keyword arguments of a call."""
    return {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}


def _last_name(node: ast.expr) -> str:
    """Return `c` for `a.b.c` and for `c`."""
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


class _Values:
    """Looks names up among top-level assignments, also in the project's modules that a script imports.

    What only a run can tell is UNKNOWN.
    """

    def __init__(self, path: str, tree: ast.Module) -> None:
        self.modules: dict[str, ast.Module] = {}
        self._files: dict[ast.AST, str] = {}
        self._assigned: dict[tuple[str, str], list[tuple[int, ast.expr]]] = defaultdict(
            list
        )  # by file and name
        self._steps = 0
        self._add_module(path, tree)

    def _add_module(self, path: str, tree: ast.Module) -> None:
        self.modules[path] = tree
        self._files |= dict.fromkeys(ast.walk(tree), path)
        for statement in tree.body:
            line = statement.end_lineno or statement.lineno
            for name, value in self._assignments(path, statement):
                self._assigned[path, name].append((line, value))
        for node in ast.walk(tree):  # one that a function imports may declare images too
            if isinstance(node, ast.ImportFrom):
                self._imported(path, node)

    def _assignments(self, path: str, statement: ast.stmt) -> Iterator[tuple[str, ast.expr]]:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                yield name, value
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                yield name, value
            case ast.ImportFrom(names=aliases):
                other = self._imported(path, statement)
                for alias in aliases:
                    for _, value in self._assigned[other, alias.name][-1:]:
                        yield alias.asname or alias.name, value
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                return
            case _:  # such as an assignment under an `if`
                for node in ast.walk(statement):
                    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                        unknown = ast.Constant(UNKNOWN, lineno=node.lineno)
                        self._files[unknown] = path
                        yield node.id, unknown

    def _imported(self, path: str, statement: ast.ImportFrom) -> str:
        """Read the project's modules that a statement imports. Return the file of the one after `from`."""
        folder = os.path.join(os.path.dirname(path), *[".."] * (statement.level - 1))
        parts = (statement.module or "").split(".")
        stems = [os.path.join(folder, *parts), os.path.join(folder, "..", *parts)]
        for alias in statement.names:
            self._read_module(os.path.join(stems[0], alias.name))
        return self._read_module(stems[0]) or self._read_module(stems[1])

    def _read_module(self, stem: str) -> str:
        path = os.path.normpath(stem) + ".py"
        if path not in self.modules and len(self.modules) < MOST_MODULES and os.path.isfile(path):
            with suppress(BadInput):  # it is reported with the other scripts
                tree = syntax_tree_or_none(kinds.read(path))
                if tree:
                    self._add_module(path, tree)
        return path if path in self.modules else ""

    def file_of(self, node: ast.expr) -> str:
        """Return the file that a node is written in."""
        return self._files[node]

    def followed(self, node: ast.expr) -> ast.expr:
        """Return what a name was last given above its line. Any other expression stays as it is."""
        while isinstance(node, ast.Name):
            assignments = self._assigned[self.file_of(node), node.id]
            position = bisect_left(assignments, node.lineno, key=lambda assignment: assignment[0])
            if position == 0:
                break
            node = assignments[position - 1][1]
        return node

    def texts(self, node: ast.expr | None) -> list[str]:
        """Return a string, or the strings of a list."""
        return [word.text for word in self.words(node)]

    def words(self, node: ast.expr | None) -> list[Word]:
        """As `texts`, each with the place that it is written at."""
        self._steps = 0
        return self._words([node], 0) if node else []

    def table(self, node: ast.expr | None) -> dict[str, str]:
        """Return a dict of strings."""
        value = self.followed(node) if node else None
        if not isinstance(value, ast.Dict):
            return {}
        pairs = zip(value.keys, value.values, strict=True)
        return {"".join(self.texts(key)): "".join(self.texts(item)) for key, item in pairs}

    def _words(self, nodes: list[ast.expr], depth: int) -> list[Word]:
        words = []
        for node in map(self.followed, nodes):
            place = Place(self.file_of(node), node.lineno)
            self._steps += 1
            if self._steps > MOST_STEPS or depth > _DEEPEST:
                return [Word(UNKNOWN, place)]
            match node:
                case ast.Constant(value=None | False):
                    continue
                case ast.Constant(value=value):
                    words.append(Word(str(value), place))
                case ast.Starred(value=inner) | ast.FormattedValue(value=inner):
                    words += self._words([inner], depth + 1)
                case ast.List(elts=items) | ast.Tuple(elts=items):
                    words += self._words(items, depth + 1)
                case ast.JoinedStr(values=parts):
                    text = "".join(word.text for word in self._words(parts, depth + 1))
                    words.append(Word(text if len(text) <= _LONGEST_TEXT else UNKNOWN, place))
                case _:
                    words.append(Word(UNKNOWN, place))
        return words
