"""The formats from which a platform builds a fresh environment: the whole job as pins."""

from __future__ import annotations

import re
from dataclasses import dataclass
from shlex import quote

from pinsmith.base.credentials import REFERENCE, with_references
from pinsmith.base.text import listed
from pinsmith.commands.export import scripts
from pinsmith.commands.export.model import Export
from pinsmith.image.snapshot import Package
from pinsmith.index.pins import Pin
from pinsmith.knowledge.rules import Fix
from pinsmith.knowledge.torch import TorchTable, is_official
from pinsmith.output.quotes import comment, string


@dataclass(frozen=True)
class StackPin:
    """One package of the job. Its URLs name variables in place of tokens."""

    name: str
    requirement: str
    reason: str
    index: str | None  # the pinned index that serves it


def _stack_pins(export: Export) -> list[StackPin]:
    """Return what the plan installs, and the packages that it keeps and the job needs."""
    planned = {pin.name: pin for pin in export.plan.pins}
    reasons = {change.name: change.reason for change in export.plan.changes}
    stack = []
    for name, package in export.plan.predicted.packages.items():
        if name in planned:
            pin = planned[name]
            index = with_references(pin.index) if pin.index else None
            stack.append(StackPin(name, with_references(str(pin)), reasons[name], index))
        elif name in export.after.closure and (package.url or package.parsed_version):
            pin = Pin(name, package.version, package.url)
            index = _index_of(package, export.case.knowledge.torch)
            stack.append(StackPin(name, with_references(str(pin)), "as the image has it", index))
    return stack


def _overruled(export: Export) -> list[str]:
    """Name the packages whose declared requirements the plan leaves unmet. A resolver must be told."""
    after = export.after
    unmet = {dependency.name for dependency in after.job_dependencies if not after.graph.is_met(dependency)}
    return sorted(unmet)


def _index_of(package: Package, table: TorchTable) -> str | None:
    """PyTorch's index, for an official build with a label. The default index has no such version."""
    if package.label and package.name in table.family and is_official(package) and not package.url:
        return table.index.replace("{build}", package.label)
    return None


def requirements_file(export: Export) -> list[str]:
    """Return the whole job as pins. What such a file cannot state goes in comments."""
    lines = export.header()
    for variable in export.variables.items():
        lines.append(comment(f"In the platform's settings, {Fix(env=(variable,))}"))
    overruled = _overruled(export)
    if overruled:
        lines += [
            comment(f"The plan overrules what other packages declare about {listed(overruled, 9)}."),
            comment("This file cannot say so: only with --no-deps does it install exactly this list."),
        ]

    pins = _stack_pins(export)
    for name, value in export.places:
        lines.append(f"--{name} {_option_value(value)}" if value else f"--{name}")
    for pin in pins:
        if pin.index:
            # One package's page, since a whole extra index would shadow the default one for uv.
            page = f"{pin.index.rstrip('/')}/{pin.name}/"
            lines.append(f"--find-links {_option_value(page)}")
    lines.append("")
    for pin in pins:
        lines.append(f"{pin.requirement}  {comment(pin.reason)}")
    return lines


def _option_value(text: str) -> str:
    """pip and uv fill in `${NAME}` themselves, so it needs no quotes."""
    literal = re.sub(REFERENCE, "x", text)
    return text if quote(literal) == literal else quote(text)


def script_header(export: Export) -> list[str]:
    """Return the `# /// script` block, and then Python code that sets the variables."""
    pins = _stack_pins(export)
    metadata = [f'requires-python = "=={export.python}.*"', "dependencies = ["]
    for pin in pins:
        metadata.append(f"    {string(pin.requirement)},  {comment(pin.reason)}")
    metadata.append("]")
    settings = _uv_settings(export, pins)
    if settings:
        metadata += ["", "[tool.uv]", *settings]
    metadata += _pinned_indexes(pins)

    lines = [*export.header(), "", "# /// script"]
    lines += [f"# {line}".rstrip() for line in metadata]
    lines += ["# ///", ""]
    if export.variables:
        lines += ["import os", "", *scripts.setting_variables(export)]
    return lines


def _uv_settings(export: Export, pins: list[StackPin]) -> list[str]:
    pinned = {pin.name: pin.requirement for pin in pins}
    overrides = []
    for name in _overruled(export):
        # uv skips a package whose override has a marker that never holds.
        overrides.append(pinned.get(name, f"{name}; sys_platform == 'never'"))
    extra_indexes = _values_of("extra-index-url", export)
    links = _values_of("find-links", export)
    default_index = dict(export.places).get("index-url")

    settings = []
    if overrides:
        settings.append(f"override-dependencies = {_array(overrides)}")
    if extra_indexes:
        settings.append(f"extra-index-url = {_array(extra_indexes)}")
    if links:
        settings.append(f"find-links = {_array(links)}")
    if extra_indexes:
        settings.append('index-strategy = "unsafe-best-match"  # as pip, and as the plan was made')
    if default_index:
        settings.append(f"index-url = {string(default_index)}")
    return settings


def _pinned_indexes(pins: list[StackPin]) -> list[str]:
    """The tables that send the torch family, and no other package, to its own index."""
    urls = sorted({pin.index for pin in pins if pin.index})
    if not urls:
        return []
    names = {url: f"torch-{number}" for number, url in enumerate(urls, 1)}
    lines = ["", "[tool.uv.sources]"]
    for pin in pins:
        if pin.index:
            lines.append(f'{pin.name} = {{ index = "{names[pin.index]}" }}')
    for url, name in names.items():
        lines += ["", "[[tool.uv.index]]", f'name = "{name}"', f"url = {string(url)}", "explicit = true"]
    return lines


def _values_of(option: str, export: Export) -> list[str]:
    return [value for name, value in export.places if name == option]


def _array(texts: list[str]) -> str:
    return "[" + ", ".join(string(text) for text in texts) + "]"
