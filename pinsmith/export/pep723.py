"""The head of a script with inline metadata, as `uv run` and HF Jobs read it."""

from __future__ import annotations

from pinsmith.export import notebook, stack
from pinsmith.export.model import Export
from pinsmith.output.quoting import comment, string


def render(export: Export) -> list[str]:
    entries = stack.entries(export)
    block = [f'requires-python = "=={export.python}.*"', "dependencies = ["]
    block += [*(f"    {string(entry.requirement)},  {comment(entry.reason)}" for entry in entries), "]"]
    if settings := _settings(export, entries):
        block += ["", "[tool.uv]", *settings]
    indexes = {url: f"torch-{n}" for n, url in enumerate(sorted({e.index for e in entries if e.index}), 1)}
    if indexes:
        block += ["", "[tool.uv.sources]"]
        block += [f'{e.name} = {{ index = "{indexes[e.index]}" }}' for e in entries if e.index]
    for url, name in indexes.items():
        block += ["", "[[tool.uv.index]]", f'name = "{name}"', f"url = {string(url)}", "explicit = true"]
    lines = [*export.header(), "", "# /// script", *(f"# {line}".rstrip() for line in block), "# ///", ""]
    variables = notebook.setting_variables(export)
    return [*lines, "import os", "", *variables] if variables else lines


def _settings(export: Export, entries: list[stack.StackPin]) -> list[str]:
    pinned = {entry.name: entry.requirement for entry in entries}
    lists = {
        "override-dependencies": [
            pinned.get(name, f"{name}; sys_platform == 'never'") for name in stack.overruled(export)
        ],
        "extra-index-url": [value for name, value in export.places if name == "extra-index-url"],
        "find-links": [value for name, value in export.places if name == "find-links"],
    }
    settings = [f"{key} = [{', '.join(map(string, items))}]" for key, items in lists.items() if items]
    if lists["extra-index-url"]:
        settings.append('index-strategy = "unsafe-best-match"  # as pip, and as the plan was made')
    if default := dict(export.places).get("index-url"):
        settings.append(f"index-url = {string(default)}")
    return settings
