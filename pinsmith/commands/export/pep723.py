"""The head of a script with inline metadata, as `uv run` and HF Jobs read it."""

from __future__ import annotations

from pinsmith.commands.export import notebook, stack
from pinsmith.commands.export.model import Export
from pinsmith.commands.export.stack import StackPin
from pinsmith.output.quoting import comment, string


def render(export: Export) -> list[str]:
    """Return the `# /// script` block, and then Python code that sets the variables."""
    pins = stack.pins(export)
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
        lines += ["import os", "", *notebook.setting_variables(export)]
    return lines


def _uv_settings(export: Export, pins: list[StackPin]) -> list[str]:
    pinned = {pin.name: pin.requirement for pin in pins}
    overrides = []
    for name in stack.overruled(export):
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
