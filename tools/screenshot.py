"""Draw the README's picture: `python -m tools.screenshot` makes a broken venv, and repairs it at a terminal.

It needs an index.
"""

import html
import itertools
import os
import pty
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[1]
PICTURE = ROOT / "docs" / "repair.svg"
BROKEN = ["flask==2.2.2", "werkzeug==3.0.0"]
APP = 'import flask\n\napp = flask.Flask("demo")\nprint("The app is ready.")\n'
WORDS = ["run", "--fix", "--no-rules", "--", "python", "app.py"]
COLOURS = {
    "1;31": "#ff7b72",
    "1;33": "#e3b341",
    "36": "#79c0ff",
    "1;32": "#7ee787",
    "1": "#ffffff",
    "2": "#8b949e",
}
PLAIN = "#c9d1d9"
CURSOR_UP = "\x1b[1A"
ERASE_LINE = "\x1b[2K"
COLUMNS = 100
CHARACTER_WIDTH = 8
LINE_HEIGHT = 18

Row = list[tuple[str, str]]  # each character, with its colour


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        output = _record(folder)
    shown = output.replace(f"{folder}/", "")
    if folder.name in shown:
        sys.exit("The output still names the temporary folder.")
    PICTURE.write_text(_svg(_screen(f"$ pinsmith {' '.join(WORDS)}\n{shown}")), encoding="utf-8")


def _record(folder: Path) -> str:
    """Make the venv, and return all that the repair writes to a terminal."""
    venv = folder / "venv"
    subprocess.run([find_uv_bin(), "venv", "--quiet", "--python", sys.executable, venv], check=True)
    install = [find_uv_bin(), "pip", "install", "--quiet", "--python", str(venv), str(ROOT), *BROKEN]
    subprocess.run(install, check=True)
    (folder / "app.py").write_text(APP, encoding="utf-8")

    os.chdir(folder)
    os.environ.pop("NO_COLOR", None)
    os.environ.update(
        COLUMNS=str(COLUMNS),
        TERM="xterm",
        VIRTUAL_ENV=str(venv),
        PATH=f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}",
        XDG_CACHE_HOME=str(folder / "cache"),  # so that no earlier repair is remembered
    )
    chunks = []

    def keep(descriptor: int) -> bytes:
        chunks.append(os.read(descriptor, 4096))
        return chunks[-1]

    if pty.spawn(["pinsmith", *WORDS], keep):
        sys.exit("The repair failed.")
    return b"".join(chunks).decode()


def _screen(output: str) -> list[Row]:
    """Return what a terminal shows in the end. A progress line is gone once another replaces it."""
    rows: list[Row] = [[]]
    colour = PLAIN
    for piece in re.findall(r"\x1b\[[\d;?]*[A-Za-z]|\r*\n|.", output.rstrip()):
        if piece.endswith("\n"):
            rows.append([])
        elif piece in ("\r", ERASE_LINE):
            rows[-1] = []
        elif piece == CURSOR_UP:
            rows.pop()
        elif piece.startswith("\x1b"):
            if piece.endswith("m"):
                colour = COLOURS.get(piece[2:-1], PLAIN)
        else:
            if len(rows[-1]) == COLUMNS:
                rows.append([])
            rows[-1].append((piece, colour))
    return rows


def _svg(rows: list[Row]) -> str:
    size = f'width="{COLUMNS * CHARACTER_WIDTH + 28}" height="{len(rows) * LINE_HEIGHT + 24}"'
    font = 'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="13"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>',
        f'<rect {size} rx="6" fill="#0d1117"/>',
    ]
    for number, row in enumerate(rows):
        spans = ""
        for colour, cells in itertools.groupby(row, key=lambda cell: cell[1]):
            text = "".join(character for character, _ in cells)
            spans += f'<tspan fill="{colour}">{html.escape(text)}</tspan>'
        lines.append(f'<text x="14" y="{26 + number * LINE_HEIGHT}" xml:space="preserve">{spans}</text>')
    return "\n".join([*lines, "</svg>", ""])


if __name__ == "__main__":
    main()
