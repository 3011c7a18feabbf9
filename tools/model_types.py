"""Add the model types of these transformers wheels to profiles/tables/models.toml.

python -m pip download --no-deps -d wheels transformers==5.28.0
python -m tools.model_types wheels/*.whl
"""

from __future__ import annotations

import re
import sys
import textwrap
import zipfile
from pathlib import Path

from pinsmith.base.versions import numbers
from pinsmith.knowledge import models
from pinsmith.source.module import Module


def main(wheels: list[str]) -> None:
    table = models.load()
    first, newest = dict(table.first), table.newest
    files = [module.replace(".", "/") + ".py" for module in table.modules]
    for wheel in wheels:
        release = re.sub(r"^(\d+\.\d+)\.0$", r"\1", Path(wheel).name.split("-")[1])
        with zipfile.ZipFile(wheel) as archive:
            sources = [archive.read(file).decode() for file in files if file in archive.namelist()]
        names = Module("registry", "\n".join(sources), is_package=False).keys_of(table.registry)
        if not names:
            sys.exit(f"{wheel} has no {table.registry} in {' or '.join(files)}")
        first |= {name: min(release, first.get(name, release), key=numbers) for name in names}
        newest = max(newest, release, key=numbers)
    head = Path(models.PATH).read_text(encoding="utf-8").partition("[first]")[0]
    rows = [head.replace(f'newest = "{table.newest}"', f'newest = "{newest}"') + "[first]"]
    for release in sorted(set(first.values()), key=numbers):
        words = " ".join(f'"{name}",' for name in sorted(first) if first[name] == release)
        lines = textwrap.wrap(words, 106, break_on_hyphens=False)
        rows += [f'"{release}" = [', *(f"    {line}" for line in lines), "]"]
    Path(models.PATH).write_text("\n".join(rows) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
