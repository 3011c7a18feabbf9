"""The check of a healthy image."""

from __future__ import annotations

import re
from pathlib import Path

from pinsmith.knowledge import rules, toml
from tools.bench import images
from tools.bench.images import L4, UV
from tools.bench.measure import Command, header, once, row, side_by_side


def run(pinsmith: Path, scratch: Path) -> None:
    image = images.broken(scratch / "image")
    once([pinsmith, "install", f"--python={image}", *L4, "--no-verify", "--no-compile", "--no-backup"])
    check: Command = [pinsmith, "check", "--strict", f"--python={image}", *L4]
    rivals: dict[str, Command] = {
        "pip": [image / "bin" / "python", "-m", "pip", "check"],
        "uv": [UV, "pip", "check", f"--python={image}"],
    }
    count = len(rules.shipped())
    header(
        "Packages", "Rules", "`pinsmith check`", "Memory", "`pip check`", "`uv pip check`", "pinsmith / pip"
    )
    for size, factor, runs in ((125, 1, 21), (125, 10, 7), (750, 1, 11), (7500, 1, 3)):
        images.grow(image, size)
        more = [f"--rules={_more_rules(scratch / 'rules', factor - 1)}"] if factor > 1 else []
        # Both rivals exit 1, about the xformers that the profile omits.
        costs = side_by_side({"pinsmith": [*check, *more], **rivals}, runs, may_fail=list(rivals))
        ours, *others = (f"{cost.seconds * 1000:,.0f} ms" for cost in costs.values())
        ratio = costs["pinsmith"].seconds / costs["pip"].seconds
        packages = f"{len(images.versions(image)):,}"
        row(
            packages,
            f"{count * factor:,}",
            ours,
            f"{costs['pinsmith'].megabytes:.0f} MB",
            *others,
            f"{ratio:.2f}",
        )


def _more_rules(folder: Path, copies: int) -> Path:
    folder.mkdir()
    for path in Path(toml.SHIPPED, "rules").glob("*.toml"):
        for number in range(copies):
            text = re.sub(
                r'^id = "', f'id = "copy{number}-', path.read_text(encoding="utf-8"), flags=re.MULTILINE
            )
            (folder / f"{number}-{path.name}").write_text(text, encoding="utf-8")
    return folder
