"""Draw the README's picture: `python -m tools.screenshot` runs the real check at an 80-column terminal."""

import html
import os
import pty
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WORDS = ["check", "--from", "space-l4-broken.json", "--profile", "unsloth-l4", "--quiet"]
COLOURS = {
    "1;31": "#ff7b72",
    "1;33": "#e3b341",
    "36": "#79c0ff",
    "1;32": "#7ee787",
    "1": "#ffffff",
    "2": "#8b949e",
}
LINE_HEIGHT = 18


def main() -> None:
    chunks = []

    def keep(descriptor: int) -> bytes:
        chunks.append(os.read(descriptor, 4096))
        return chunks[-1]

    os.chdir(ROOT / "examples")
    os.environ.update(COLUMNS="80", TERM="xterm")
    pty.spawn([sys.executable, "-m", "pinsmith", *WORDS], keep)
    lines = [f"$ pinsmith {' '.join(WORDS)}", *b"".join(chunks).decode().splitlines()]
    text = re.sub(
        r"\x1b\[([\d;]+)m(.*?)\x1b\[0m",
        lambda match: "\n".join(
            f'<tspan fill="{COLOURS[match[1]]}">{part}</tspan>' for part in match[2].split("\n")
        ),
        html.escape("\n".join(lines)),
        flags=re.DOTALL,
    )
    rows = [
        f'<text x="14" y="{26 + number * LINE_HEIGHT}" xml:space="preserve">{line}</text>\n'
        for number, line in enumerate(text.split("\n"))
    ]
    size = f'width="660" height="{len(rows) * LINE_HEIGHT + 24}"'
    font = 'font-family="monospace" font-size="13" fill="#c9d1d9"'
    (ROOT / "docs" / "check.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>\n'
        f'<rect {size} rx="6" fill="#0d1117"/>\n{"".join(rows)}</svg>\n',
        encoding="utf-8",
    )


if __name__ == "__main__":
    main()
