"""The images that a Modal script declares, and the functions that run in each. The script is not run."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from pinsmith.base import versions
from pinsmith.builds import docker, installs, projects, tables
from pinsmith.builds.commands import Shell
from pinsmith.builds.files import Files
from pinsmith.builds.lines import Collector
from pinsmith.builds.machine import SYSTEM, Machine
from pinsmith.builds.model import Base, Build, Start
from pinsmith.builds.values import Values, keywords_of, last_name
from pinsmith.requirements import pip_arguments, setup_files, shell
from pinsmith.requirements.pip_arguments import POSITIONAL, Argument
from pinsmith.requirements.place import Place
from pinsmith.requirements.shell_words import UNKNOWN, Word

MOST_CALLS = 200  # in one image
_REMOTE = ("function", "cls")
_PIP_KEYWORDS = ("index_url", "extra_index_url", "find_links", "pre")
_NO_PACKAGES = ("workdir", "entrypoint", "cmd", "shell", "imports", "run_function")
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def builds_of(path: str, text: str) -> list[Build]:
    """Return a Build for each image that a function runs in. There is none for any other script."""
    tree = setup_files.parse(text)
    if tree is None or not any(_imports_modal(statement) for statement in tree.body):
        return []
    values = Values(tree)
    by_image: dict[ast.expr | None, list[tuple[_Definition, ast.Call]]] = {}
    for definition, decorator in _decorated(tree, _REMOTE):
        image = keywords_of(decorator).get("image") or _image_of_app(decorator, values)
        by_image.setdefault(image and values.followed(image), []).append((definition, decorator))

    everywhere = [_lines_of(each) for each, _ in _decorated(tree, (*_REMOTE, "local_entrypoint"))]
    builds = []
    for image, functions in by_image.items():
        build = _Image(path, values).build(image)
        own = [_lines_of(definition) for definition, _ in functions]
        foreign = [lines for lines in everywhere if lines not in own] + _guarded_imports(tree, image, values)
        modules = {*tables.builds().table("modal").texts("modules")}
        build.start = Start([path], running_lines=own, foreign_lines=foreign, modules=modules)
        gpus = {tuple(values.texts(keywords_of(decorator).get("gpu"))) for _, decorator in functions} - {()}
        if len(gpus) == 1:
            build.gpu = gpus.pop()[0].partition(":")[0].rstrip("!+")
        builds.append(build)
    return builds


def _imports_modal(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ImportFrom):
        return statement.module == "modal"
    return isinstance(statement, ast.Import) and any(alias.name == "modal" for alias in statement.names)


def _decorated(tree: ast.Module, names: tuple[str, ...]) -> Iterator[tuple[_Definition, ast.Call]]:
    for statement in tree.body:
        if isinstance(statement, _Definition):
            for decorator in statement.decorator_list:
                if isinstance(decorator, ast.Call) and last_name(decorator.func) in names:
                    yield statement, decorator


def _lines_of(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _image_of_app(decorator: ast.Call, values: Values) -> ast.expr | None:
    """None stands for Modal's default image. An app from another file may have any."""
    app = values.followed(getattr(decorator.func, "value", decorator))
    if isinstance(app, ast.Call) and last_name(app.func) in ("App", "Stub"):
        return keywords_of(app).get("image")
    return app


def _guarded_imports(tree: ast.Module, image: ast.expr | None, values: Values) -> list[range]:
    """`with other_image.imports():` lets its imports fail in this image. A main block runs on the laptop."""
    lines = []
    for statement in tree.body:
        if isinstance(statement, ast.If):
            lines.append(_lines_of(statement))
        elif isinstance(statement, ast.With):
            function = getattr(statement.items[0].context_expr, "func", None)
            is_imports = isinstance(function, ast.Attribute) and function.attr == "imports"
            if (
                is_imports
                and isinstance(function, ast.Attribute)
                and values.followed(function.value) is not image
            ):
                lines.append(_lines_of(statement))
    return lines


@dataclass
class _Image:
    """Follows one chain of calls, such as `Image.debian_slim().pip_install("trl")`."""

    path: str
    values: Values

    def __post_init__(self) -> None:
        self._folder = os.path.dirname(self.path) or "."
        self._env: dict[str, str] = {}
        self._machine = self._on(Base("an image that pinsmith cannot follow", tables.likely_pythons()))

    def build(self, image: ast.expr | None) -> Build:
        calls = self._chain(image)
        if image is None:
            self._debian_slim(None)
        for call in calls:
            self._follow(call)
        build = self._machine.builds(self.path)[0]
        build.base = replace(build.base, platform="modal")
        build.env = {name: value for name, value in self._env.items() if UNKNOWN not in value}
        build.python_place = self._place(calls[0]) if calls else Place(self.path, 1)
        build.python_edit = 'give the image Python "{python}"'
        return build

    def _chain(self, node: ast.expr | None) -> list[ast.Call]:
        calls: list[ast.Call] = []
        while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and len(calls) < MOST_CALLS:
            calls.insert(0, node)
            node = self.values.followed(node.func.value)
        return calls

    def _place(self, call: ast.Call) -> Place:
        return Place(self.path, call.func.end_lineno or call.lineno)

    def _on(self, base: Base) -> Machine:
        machine = Machine.on(base, Files.mounted(self._folder))
        machine.files.is_complete = False  # a path starts at the folder that `modal run` is typed in
        return machine

    def _follow(self, call: ast.Call) -> None:
        name = last_name(call.func)
        followers: dict[str, Callable[[ast.Call], None]] = {
            "debian_slim": self._debian_slim,
            "from_registry": self._from_registry,
            "from_dockerfile": self._from_dockerfile,
            "apt_install": lambda call: self._machine.add_system_packages(self._arguments(call)),
            "pip_install": self._pip_install,
            "uv_pip_install": self._pip_install,
            "pip_install_from_requirements": self._pip_install,
            "pip_install_from_pyproject": self._install_project,
            "uv_sync": self._install_project,
            "run_commands": self._run_commands,
            "env": lambda call: self._env.update(self.values.table(call.args[0] if call.args else None)),
        }
        if name in followers:
            followers[name](call)
        elif name not in _NO_PACKAGES and not name.startswith(("add_local_", "copy_local_")):
            self._machine.lose_track(self._place(call), f"{name}(), which is not followed")

    def _arguments(self, call: ast.Call) -> list[str]:
        return [text for argument in call.args for text in self.values.texts(argument)]

    def _python(self, node: ast.expr | None) -> tuple[str, ...]:
        texts = self.values.texts(node)
        return tuple(text for text in texts[:1] if text.startswith("3.") and versions.version(text))

    def _debian_slim(self, call: ast.Call | None) -> None:
        """Without a version, it gets the Python that `modal run` is started with."""
        recipe = tables.builds().table("modal")
        stated = call and (keywords_of(call).get("python_version") or next(iter(call.args), None))
        pythons = self._python(stated) or tables.likely_pythons()
        base = tables.base_of(recipe.text("image").format(python=pythons[0]))
        self._machine = self._on(replace(base, title="Modal's debian_slim", pythons=pythons, is_image=False))
        self._machine.add_system_packages(recipe.texts("system_packages"))

    def _from_registry(self, call: ast.Call) -> None:
        image = (self._arguments(call) or self.values.texts(keywords_of(call).get("tag")) or [UNKNOWN])[0]
        base = tables.base_of("an image that only a run can tell" if UNKNOWN in image else image)
        added = self._python(keywords_of(call).get("add_python"))
        base = replace(base, pythons=added or base.pythons, is_managed=False, is_image=not added)
        self._machine = self._on(base)
        if "setup_dockerfile_commands" in keywords_of(call):
            self._machine.lose_track(self._place(call), "setup_dockerfile_commands, which are not followed")

    def _from_dockerfile(self, call: ast.Call) -> None:
        here = self._machine.files.find((self._arguments(call) or [UNKNOWN])[0])
        if here and os.path.isfile(here):
            self._machine = docker.Reader(here, self._folder, {}).read().machine
        else:
            self._machine.lose_track(self._place(call), "a Dockerfile that is not among the project's files")

    def _pip_install(self, call: ast.Call) -> None:
        place, name, keywords = self._place(call), last_name(call.func), keywords_of(call)
        option = "requirement" if name.endswith("requirements") else POSITIONAL
        arguments = [
            Argument(option, Word(text, Place(self.path, line)))
            for node in call.args
            for text, line in self.values.located(node)
        ]
        for keyword in (*_PIP_KEYWORDS, "requirements"):
            option = keyword.replace("_", "-").replace("requirements", "requirement")
            arguments += [
                Argument(option, Word(text, place)) for text in self.values.texts(keywords.get(keyword))
            ]
        more = " ".join(self.values.texts(keywords.get("extra_options"))).split()
        arguments += pip_arguments.arguments_in(Word(text, place) for text in more)
        is_uv, collector = name.startswith("uv"), Collector(self._machine.files)
        install = installs.read(
            [*installs.from_variables(self._env, is_uv, place), *arguments], is_uv, place, collector
        )
        self._machine.add_install(SYSTEM, replace(install, variables=frozenset(self._env)), collector)

    def _install_project(self, call: ast.Call) -> None:
        collector, place = Collector(self._machine.files), self._place(call)
        path = (self._arguments(call) or ["."])[0].removesuffix("pyproject.toml") or "."
        folder = self._machine.files.find(path)
        if folder:
            projects.collect(folder, collector)
        if not collector.lines or call.keywords or len(call.args) > 1:
            collector.skip(place, "a project, or extras of it, that cannot be read")
        self._machine.add_install(SYSTEM, installs.of(collector, place, is_uv=True), collector)

    def _run_commands(self, call: ast.Call) -> None:
        for node in call.args:
            for text, line in self.values.located(node):
                self._run_text(text, Place(self.path, line))

    def _run_text(self, text: str, place: Place) -> None:
        variables, folder = dict(self._env), self._machine.files.folder
        Shell(self._machine, variables).run(shell.commands(text, lambda _: place, variables))
        self._machine.files.folder = folder
