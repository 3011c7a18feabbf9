"""The steps that the job itself gives: the project's imports, and the modules of packages that it names."""

from __future__ import annotations

from collections.abc import Sequence

from pinsmith.base.text import normalise
from pinsmith.checks.case import Case
from pinsmith.deep.own_code import source_folder
from pinsmith.deep.top_modules import top_modules
from pinsmith.image.snapshot import Package
from pinsmith.knowledge.job import Variable
from pinsmith.knowledge.requirement import OriginKind
from pinsmith.knowledge.step_table import IMPORT, AskedBy, Step

_BY_THE_USER = (OriginKind.COMMAND_LINE, OriginKind.FILE, OriginKind.RECORDED)


def of_project(case: Case) -> list[Step]:
    """Return a step for each third-party import of the project, in the order in which they run."""
    steps = []
    for statement in case.job.imports:
        code = f"import {statement.module}"
        if statement.names:
            code = f"from {statement.module} import {', '.join(statement.names)}"
        step = Step(
            code,
            IMPORT,
            _setting(statement.variables, case) + code,
            statement.module,
            asked_by=AskedBy.PROJECT,
            is_certain=statement.is_certain,
            place=statement.place,
        )
        steps.append(step)
    return steps


def _setting(variables: Sequence[Variable], case: Case) -> str:
    """Return code that sets the project's variables. Those that keep the steps offline and alone stay."""
    table = case.knowledge.step_table
    statements = []
    for variable in variables:
        if variable.name in table.env or variable.name in table.unset:
            continue
        if variable.is_default:
            statements.append(f'os.environ.setdefault("{variable.name}", "{variable.value}"); ')
        else:
            statements.append(f'os.environ["{variable.name}"] = "{variable.value}"; ')
    return "".join(["import os; ", *statements]) if statements else ""


def of_named_packages(case: Case) -> list[Step]:
    """Return a step for each top-level module of each package that the user asked for by name."""
    steps = []
    for package in named_packages(case):
        modules = top_modules(package, case.knowledge.step_table.stray_modules)
        for module in modules:
            code = f"import {module}"
            # A package whose own folder has no `__init__.py` loads nothing. Its users pick among its parts.
            is_one_of_many_parts = len(modules) > 1 and _is_part_of_own_folder(module, package)
            step = Step(
                code,
                IMPORT,
                code,
                module,
                when=(package.name,),
                asked_by=AskedBy.REQUIREMENT,
                is_certain=not is_one_of_many_parts,
            )
            steps.append(step)
    return steps


def named_packages(case: Case) -> list[Package]:
    """Return the installed packages that the user named. One from a local folder is the user's own code."""
    packages = []
    for requirement in case.asked:
        package = case.snapshot.packages.get(requirement.name)
        if package is None or requirement.origin.kind not in _BY_THE_USER:
            continue
        if not package.editable and source_folder(package) is None:
            packages.append(package)
    return packages


def _is_part_of_own_folder(module: str, package: Package) -> bool:
    folder, _, part = module.partition(".")
    return bool(part) and normalise(folder) == package.name
