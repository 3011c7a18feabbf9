"""`run --fix` of real breaks, beside a person who knows the pins: a failed run, uv, and a second run.

A job is a JSON file: its `code` fails with the exact pins in `packages`, and works with those in `fixed`.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from tools.bench.images import UV
from tools.bench.measure import ENV, Command, header, row

_OFFLINE = {"HF_HUB_OFFLINE": "1", "GRADIO_ANALYTICS_ENABLED": "False"}


@dataclass(frozen=True)
class Bench:
    """One job, with an image and a project that are made anew for each measurement."""

    job: dict[str, list[str]]
    folder: Path

    @property
    def python(self) -> Path:
        return self.folder / "image" / "bin" / "python"

    def seconds(self, *commands: Command) -> float | None:
        """Time the commands in a fresh image. Return None if the last one fails."""
        self._prepare()
        env = ENV | _OFFLINE | {"XDG_CACHE_HOME": str(self.folder / "cache"), "UV_CACHE_DIR": _uv_cache()}
        start = time.perf_counter()
        for command in commands:
            done = subprocess.run(
                command,
                cwd=self.folder / "project",
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        return time.perf_counter() - start if done.returncode == 0 else None

    def _prepare(self) -> None:
        subprocess.run([UV, "venv", "--quiet", "--clear", "--python=3.11", self.folder / "image"], check=True)
        install: Command = [UV, "pip", "install", "--quiet", f"--python={self.python}", "--no-deps"]
        subprocess.run([*install, *self.job["packages"]], check=True)
        shutil.rmtree(self.folder / "project", ignore_errors=True)
        (self.folder / "project").mkdir()
        (self.folder / "project" / "job.py").write_text(f"{self.job['code']}\n", encoding="utf-8")


def _uv_cache() -> str:
    return subprocess.run([UV, "cache", "dir"], capture_output=True, text=True, check=True).stdout.strip()


def run(pinsmith: Path, scratch: Path, paths: list[Path]) -> None:
    header("Job", "Knowing the pins", "`run --fix`", "Ratio", "The second time")
    ratios = []
    for path in paths:
        bench = Bench(json.loads(path.read_text(encoding="utf-8")), scratch / path.stem)
        job: Command = [bench.python, "job.py"]
        cure: Command = [UV, "pip", "install", f"--python={bench.python}", *bench.job["fixed"]]
        ours: Command = [pinsmith, "run", "--fix", "--no-rules", f"--python={bench.python}", "--", *job]

        bench.seconds(cure)  # puts the known pins into uv's cache; pinsmith's own is empty the first time
        by_hand, first, second = bench.seconds(job, cure, job), bench.seconds(ours), bench.seconds(ours)
        if by_hand and first and second:
            ratios.append(first / by_hand)
            row(path.stem, f"{by_hand:.1f} s", f"{first:.1f} s", f"{ratios[-1]:.2f}", f"{second:.1f} s")
        else:
            row(
                path.stem, "" if by_hand else "fails", "" if first else "fails", "", "" if second else "fails"
            )
        shutil.rmtree(bench.folder)
    if ratios:
        row("Median", "", "", f"{median(ratios):.2f}", "")
