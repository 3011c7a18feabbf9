"""Add to the Goal what the project implies. None of it is recorded as the user's choice.

1. The lines of a requirements file that the user named are requirements.
2. The installed packages that the code certainly imports, or that its options load, are in the job.
3. A missing one is a requirement, if `Providers` has one for it. So is the floor of an option.
4. Other lines of the project's requirements are constraints, if the image meets them: a repair keeps them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pinsmith.checks.case import Case
from pinsmith.knowledge.goal import Goal
from pinsmith.knowledge.job import Job, JobImport, UseKind
from pinsmith.knowledge.requirement import Requirement
from pinsmith.project.facts import Project
from pinsmith.project.lints import imports, options
from pinsmith.project.lints.review import Review
from pinsmith.project.script import CERTAIN, Script
from pinsmith.requirements.model import RequirementSet


def of(case: Case, project: Project, requested: RequirementSet) -> tuple[Goal, list[str]]:
    """Return the Goal with the project in it, and notes. The index options of its files go to `requested`."""
    review = Review(case, project)
    job_imports = tuple(dict.fromkeys(_job_imports(review)))
    additions, notes = _for_missing_imports(review)
    for need in options.needs(review):
        if need.is_certain:
            additions += [*options.unmet(review, need), *options.floors(need)]
    lines = [_without_met_url(review, line.requirement) for line in review.binding_pins]
    implied = [each for each in dict.fromkeys([*lines, *additions]) if each not in case.goal.asked]
    _take_index_options(project, implied, requested)

    used = _used_packages(review, job_imports)
    scripts = project.scripts.values()
    job = Job(
        imports=job_imports,
        packages=frozenset(used),
        possible_packages=frozenset([*used, *(each.name for each in additions), *_maybe_wanted(review)]),
        names=frozenset(_taken_names(project)),
        patched=frozenset(name for script in scripts for name in script.patched),
        pip_words=frozenset(word for script in scripts for word in script.pip_words),
    )
    constraints = tuple(dict.fromkeys([*case.goal.constraints, *_constraints(review)]))
    return replace(case.goal, job=job, implied=tuple(implied), constraints=constraints), notes


def _job_imports(review: Review) -> Iterator[JobImport]:
    """The imports first. Then what is read from a lazy module, and what the options load."""
    project = review.project
    for statement, reach in review.running.steps:
        script = project.scripts[statement.place.file]
        is_certain = reach == CERTAIN
        if imports.is_absent(review, statement.module):
            if imports.is_local(review, script, statement):
                continue
            is_certain = is_certain and not imports.may_find_more(review, script)
        elif not _installed_for(review, statement.module):
            continue  # the standard library, or the user's own code on PYTHONPATH
        variables = review.running.variables[statement]
        yield JobImport(statement.module, statement.names, statement.place, is_certain, variables)
    for script in project.scripts.values():
        yield from _lazy_names(review, script)
    for need in options.needs(review):
        module = options.module_of(review, need)
        if module and (options.unmet(review, need) or not imports.is_absent(review, module)):
            yield JobImport(module, (), need.place, need.is_certain)


def _taken_names(project: Project) -> Iterator[str]:
    """Every branch and every function counts, since any of them may run."""
    for script in project.scripts.values():
        for site in script.sites:
            if site.use.kind is UseKind.NAME and "()" not in site.use.name:
                yield site.use.name
        for statement in script.imports:
            if not statement.names and "." in statement.module:
                yield statement.module


def _installed_for(review: Review, module: str) -> str | None:
    if imports.is_standard(module) or imports.is_absent(review, module):
        return None
    return review.providers.installed_for(module)


def _lazy_names(review: Review, script: Script) -> Iterator[JobImport]:
    """`transformers.Trainer` loads the trainer's modules, where `import transformers` does not."""
    local = {
        statement.top for statement in script.imports if (script.path, statement) in review.project.local
    }
    seen = {f"{statement.module}.{name}" for statement in script.imports for name in statement.names}
    seen |= script.assigned
    for site in script.sites:
        if site.reach != CERTAIN or site.use.kind is not UseKind.NAME:
            continue
        module, name, *_ = site.use.name.replace("()", "").split(".")
        if not name[0].isupper() or f"{module}.{name}" in seen or module in local:
            continue
        if review.running.files[script.path] == CERTAIN and _installed_for(review, module):
            seen.add(f"{module}.{name}")
            yield JobImport(module, (name,), site.place, is_certain=True)


def _used_packages(review: Review, job_imports: tuple[JobImport, ...]) -> set[str]:
    modules = [job_import.module for job_import in job_imports if job_import.is_certain]
    for program in review.project.programs:
        modules += program.libraries
    used = {_installed_for(review, module) or "" for module in modules}
    for library, packages in review.case.knowledge.options.runs_on.items():
        if library in used:
            used.update(packages)
    return used & review.case.snapshot.packages.keys()


def _for_missing_imports(review: Review) -> tuple[list[Requirement], list[str]]:
    """The requirements for the missing modules, and a note for each module that gets none."""
    requirements, notes = [], []
    seen = set()
    for statement, reach in review.running.steps:
        script = review.project.scripts[statement.place.file]
        if reach != CERTAIN or statement.top in seen or not imports.is_missing(review, script, statement):
            continue
        seen.add(statement.top)
        requirement = review.providers.requirement_for(statement.module, str(statement.place))
        if requirement:
            requirements.append(requirement)
        elif review.providers.allowed:  # a package's name may differ from its module's
            requirements += review.providers.allowed
        else:
            notes.append(
                f"No package is known for the module {statement.top} ({statement.place}). "
                "List its package in your requirements, or name it with --allow."
            )
    return requirements, notes


def _maybe_wanted(review: Review) -> Iterator[str]:
    """An optional import counts only if its package is installed."""
    for statement, reach in review.running.steps:
        package = review.providers.listed_for(statement.module)
        is_optional = reach.guarded or reach.branch
        if package and (not is_optional or package in review.case.snapshot.packages):
            yield package


def _without_met_url(review: Review, line: Requirement) -> Requirement:
    """Hold the installed version in place of a URL. A plan could not tell that a commit is of its branch."""
    if not line.parsed.url or not review.is_met(line):
        return line
    name = line.text.partition("@")[0].strip()
    installed = review.case.snapshot.packages.get(line.name)
    if installed and installed.parsed_version:
        return Requirement(f"{name}=={installed.version}", line.origin)
    return Requirement(name, line.origin)


def _constraints(review: Review) -> Iterator[Requirement]:
    """A line that the image does not meet is left out: nobody asked for that file to be installed."""
    asked = {requirement.name for requirement in review.case.goal.asked}
    for file in review.project.requirements_files:
        if file.is_binding:
            yield from review.applying(file.requirements.constraints)
    for file in review.project.nearby_files:
        for line in review.applying([*file.requirements.required, *file.requirements.constraints]):
            line = _without_met_url(review, line)
            if line.parsed.specifier and line.name not in asked and review.is_met(line):
                marker_free = line.name + str(line.parsed.specifier)
                yield Requirement(marker_free, line.origin)


def _take_index_options(project: Project, implied: list[Requirement], requested: RequirementSet) -> None:
    """A private package must come from the index that its file names, and not from a public one."""
    taken = set(implied)
    for file in (*project.requirements_files, *project.nearby_files):
        asked = file.requirements
        if taken.isdisjoint(asked.required):
            continue
        for option in asked.index_options:
            if option not in requested.index_options:
                requested.index_options.append(option)
        requested.index_origins |= asked.index_origins
        requested.editable |= asked.editable
